//! The changes that wait for a second person, and those that were decided.

use gpuledger_api::v1::{self, ApprovalState};
use maud::html;
use tonic::Status;

use crate::forms::decide_approval_form;
use crate::layout::parts::{Tone, badge, card, details, link};
use crate::layout::proposals::{proposal, proposal_money, proposal_title};
use crate::layout::words::{from_now, instant_of, readable, time};
use crate::layout::{Column, Frame, List};
use crate::pages::links;
use crate::web::{Shown, Visit, address, all_pages, find_approval};

type Row = v1::Approval;

fn state(approval: &Row) -> (Tone, &'static str) {
    match approval.state() {
        ApprovalState::Approved => (Tone::Good, "Approved"),
        ApprovalState::Rejected => (Tone::Plain, "Rejected"),
        ApprovalState::Pending | ApprovalState::Unspecified => (Tone::Warning, "Waiting"),
    }
}

async fn listed(visit: &Visit, show_decided: bool) -> Result<Vec<Row>, Status> {
    let mut api = visit.api();
    Ok(all_pages!(
        api.list_approvals(v1::ListApprovalsRequest { show_decided, brief: true, ..Default::default() })
            .approvals
    ))
}

pub(crate) async fn waiting_approvals(visit: &Visit) -> Result<Vec<Row>, Status> {
    listed(visit, false).await
}

pub(crate) async fn approvals(visit: &Visit) -> Shown {
    let mut rows = listed(visit, true).await?;
    rows.sort_by_key(
        |row| if row.state() == ApprovalState::Pending { (false, row.id) } else { (true, -row.id) },
    );
    let heading =
        |row: &Row| link(&links::approval(row.id), &proposal_title(row), &format!("Approval {}", row.id));
    let columns = vec![
        Column::plain("Proposal", heading).ordered(|row| row.id),
        Column::text("State", |row| state(row).1.to_owned()).shown(|row| badge(state(row))),
        Column::text("Proposed by", |row: &Row| row.proposed_by.clone()),
        Column::text("When", |row: &Row| from_now(row.propose_time))
            .ordered(|row| instant_of(row.propose_time).map_or(0, |it| it.millis())),
        Column::text("Decided by", |row: &Row| row.decided_by.clone()),
    ];
    let list = List::new(["approval", "approvals"], columns)
        .search(|row| format!("{} {} {}", proposal_title(row), row.reasons.join(" "), row.proposed_by))
        .filter(("state", "State"), |row| state(row).1.to_owned(), str::to_owned);
    Frame::new("approvals", "Approvals")
        .lead("A change above the server's limit waits here for a second person, and is on no statement until then.")
        .show(visit, &html! { section.card { (list.show(visit, &rows, "No change has needed approval.")) } })
}

pub(crate) async fn approval(visit: &Visit) -> Shown {
    let approval = find_approval(visit, visit.number("id")).await?;
    let by = |name: &str, stamp| {
        if name.is_empty() { String::new() } else { format!("{name}, {} UTC", time(stamp, "UTC")) }
    };
    let is_waiting = approval.state() == ApprovalState::Pending;
    let is_own = visit.actor().trim().to_lowercase() == approval.proposed_by.trim().to_lowercase();
    let content = html! {
        (details([
            ("Proposed by", by(&approval.proposed_by, approval.propose_time)),
            ("Decided by", by(&approval.decided_by, approval.decide_time)),
            ("Their note", approval.note.clone()),
        ]))
        (card("The change", &proposal(&approval)))
        (card("Its effect on money", &html! {
            (proposal_money(&approval))
            @if approval.waiver.is_none() { p.note { "It needs a second person because " (readable(&approval.reasons.join(", and "))) "." } }
        }))
        @if is_waiting {
            @if is_own { p.notice { "You proposed this, so another operator or admin must approve it." } }
            @else if !visit.is_operator() { p.notice { "An operator or an admin decides it." } }
            @if visit.is_operator() { (card("Decide", &decide_approval_form(visit))) }
        }
    };
    let actions = html! {
        @if let Some(dispute) = &approval.dispute { a.button href=(links::dispute(dispute.id)) { "The dispute" } }
        @if let Some(waiver) = &approval.waiver { a.button href=(links::statement(&waiver.contract, &waiver.period)) { "The statement" } }
    };
    Frame::new("approvals", format!("Approval {}", approval.id))
        .badge(badge(state(&approval)))
        .lead(format!("{}.", proposal_title(&approval)))
        .under("Approvals", address("approvals", &[]))
        .actions(actions)
        .show(visit, &content)
}
