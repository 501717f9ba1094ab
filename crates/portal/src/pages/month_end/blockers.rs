//! What keeps one contract from closing, each with the forms that mend it.

use gpuledger_api::v1::{self, CloseOutcome};
use maud::{Markup, html};
use tonic::Status;

use super::close::{State, dry_run};
use super::remedies::{Trouble, remedies};
use crate::layout::parts::{Tile, Tone, age, badge, tiles};
use crate::layout::words::{figure, month, name_of, readable};
use crate::layout::{Frame, kind_in_words};
use crate::pages::links;
use crate::pages::records::{latest_versions, record_rows};
use crate::web::{Shown, Visit, address, find_contract};

/// A page shows no more findings than this. Mending those brings the next.
const FINDINGS_MAX: usize = 10;

/// `result` is that of the contract which the finding is of, if it is of one.
pub(super) async fn finding_card(
    visit: &Visit,
    finding: &v1::Finding,
    (period, result): (&str, Option<&v1::CloseResult>),
    tone: Tone,
) -> Result<Markup, Status> {
    let records = latest_versions(visit, &finding.facts).await?;
    let trouble = Trouble {
        kind: &finding.kind,
        period,
        contract: result.map_or("", |result| &result.contract),
        currency_code: result.map_or("", |result| &result.currency_code),
        subjects: &finding.subjects,
        times: [None; 2],
        audit_id: finding.audit_id(),
        records: &records,
    };
    // A loose end of no contract is repeated for each as a summary, which names no remedy.
    let is_summary = finding.remedy.is_empty();
    let id = [("id", finding.audit_id())];
    Ok(html! {
        section class={ "card finding " (tone.class()) } {
            h2 { (kind_in_words(&finding.kind)) }
            @if is_summary {
                p { "It belongs to no contract, and holds them all up. " a href=(address("close", &[("period", period)])) { "The close has it in full." } }
            } @else {
                p { (readable(&finding.message)) }
                p.note { (readable(&finding.remedy)) }
                @if !records.is_empty() { (record_rows(visit, &records)) }
                div.actions {
                    (remedies(visit, &trouble))
                    @if finding.audit_id.is_some() && finding.kind != "awaiting_approval" {
                        a.button href=(address("finding", &id)) { "See the evidence" }
                        @if visit.is_operator() {
                            a.button href=(address("findings/acknowledge", &[id[0], ("back", &visit.here(&[]))])) { "Acknowledge" }
                        }
                    }
                }
            }
        }
    })
}

pub(crate) async fn blockers(visit: &Visit) -> Shown {
    let period = visit.period_or_last()?;
    let contract = visit.asked("contract");
    let summary = find_contract(visit, contract).await?;
    // The whole month's dry run is usually at hand, and after a change this contract's own is the quicker.
    let only = if visit.asked("fresh").is_empty() { "" } else { contract };
    let found = dry_run(visit, period, only).get().await?;
    let period_text = period.to_string();
    let none = v1::CloseResult { outcome: CloseOutcome::NoStatement.into(), ..Default::default() };
    let result = found.value.results.iter().find(|result| result.contract == contract).unwrap_or(&none);
    let state = State::of(result);

    let blocking = result.blockers.iter().map(|finding| (finding, Tone::Bad));
    let all = Vec::from_iter(blocking.chain(result.warnings.iter().map(|finding| (finding, Tone::Warning))));
    let mut cards = Vec::new();
    for (finding, tone) in all.iter().take(FINDINGS_MAX) {
        cards.push(finding_card(visit, finding, (&period_text, Some(result)), *tone).await?);
    }
    let content = html! {
        (age(visit, &found))
        @if let Some(due) = &result.due {
            (tiles([Tile::new("Due", figure(due), &result.currency_code, if state == State::Closed { "As it was issued." } else { "As the draft stands." })]))
        }
        @for card in &cards { (card) }
        @if all.len() > FINDINGS_MAX { p.note { "There are " (all.len() - FINDINGS_MAX) " more. They show as you mend these." } }
        @if state == State::Ready { p.notice.good { "Nothing blocks it." } }
        @if state == State::NoStatement { p.empty { "The contract has no statement for " (month(period)) "." } }
    };

    let own =
        [("contract", contract), ("period", period_text.as_str()), ("skip_empty", visit.asked("skip_empty"))];
    let can_waive = matches!(state, State::Blocked | State::HeldBack) && result.due.is_some();
    let actions = html! {
        @if visit.is_writer() && matches!(state, State::Ready | State::Warned) {
            a.button.primary href=(address("close/issue", &own)) { "Close this contract" }
        }
        @if result.due.is_some() { a.button href=(links::statement(contract, &period_text)) { "The statement" } }
        @if visit.is_writer() { a.button href=(links::new_record(visit, "concessions", &own[..2])) { "Propose a concession" } }
        @if visit.is_writer() && state == State::Closed {
            a.button href=(address("close/issue", &[own[0], ("corrections", "1")])) { "Issue waiting corrections" }
        }
        @if visit.is_operator() && can_waive {
            a.button href=(address("close/issue", &[&own[..], &[("waive", "1")]].concat())) { "Close it with a waiver" }
        }
    };
    Frame::new("close", name_of(&summary.customer, contract))
        .badge(badge(state.words()))
        .month(period)
        .under("Close", address("close", &own[1..]))
        .actions(actions)
        .show(visit, &content)
}
