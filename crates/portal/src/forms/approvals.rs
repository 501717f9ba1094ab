//! Deciding a change that waits for a second person, and acknowledging a finding.

use gpuledger_api::v1::{self, ApprovalState};
use maud::{Markup, html};
use tonic::{Code, Status};

use super::steps::{Blank, Effect, Form, back_or, form, sentences};
use crate::layout::inputs::{Field, Input, hidden, passed_on};
use crate::layout::parts::{details, message};
use crate::layout::proposals::{proposal, proposal_money, proposal_title};
use crate::layout::{Frame, kind_in_words};
use crate::web::{Visit, address, find_approval};

const DECISION: Field =
    Field::required("decision", "Decision", Input::Choice(&[("approve", "Approve"), ("reject", "Reject")]));
const NOTE: Field = Field::optional("note", "Note", Input::Message)
    .hint("It is kept with the decision. No customer sees it.");
const WHY: Field = Field::required("note", "What you found", Input::Message)
    .hint("It is kept with the finding, under your name.");

pub(super) struct Decide;

pub(crate) fn decide_approval_form(visit: &Visit) -> Markup {
    form(visit, "approvals/decide", &Decide::fields(visit))
}

impl Decide {
    fn fields(visit: &Visit) -> Markup {
        html! { (passed_on(visit, &["id"])) (DECISION.show(visit, "")) (NOTE.show(visit, "")) }
    }

    fn state(visit: &Visit) -> ApprovalState {
        match visit.asked(DECISION.name) {
            "approve" => ApprovalState::Approved,
            "reject" => ApprovalState::Rejected,
            _ => ApprovalState::Unspecified,
        }
    }
}

impl Form for Decide {
    fn is_offered(visit: &Visit) -> bool {
        visit.is_operator()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let id = visit.asked("id");
        let frame = Frame::new("approvals", "Decide the approval")
            .under("Approvals", address("approvals", &[]))
            .under(format!("Approval {id}"), address("approval", &[("id", id)]));
        Ok(Blank { frame, context: html! {}, fields: Self::fields(visit) })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let approval = find_approval(visit, visit.number("id")).await?;
        let change = html! {
            (details([("Proposal", proposal_title(&approval)), ("From", approval.proposed_by.clone())]))
            (proposal(&approval))
        };
        let (money, button) = if Self::state(visit) == ApprovalState::Approved {
            (proposal_money(&approval), "Approve and carry it out")
        } else {
            (sentences(&["A rejected change is not made, so no amount changes.".to_owned()]), "Reject it")
        };
        Ok(Effect { change, money, button: button.to_owned(), ..Effect::default() })
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        let request = v1::DecideApprovalRequest {
            id: visit.number("id"),
            state: Self::state(visit).into(),
            note: visit.asked(NOTE.name).to_owned(),
            actor: visit.actor(),
        };
        visit.api().decide_approval(request).await?;
        Ok(address("approval", &[("id", visit.asked("id")), ("done", "decided")]))
    }
}

pub(super) struct Acknowledge;

pub(crate) fn acknowledge_form(visit: &Visit, finding_id: &str) -> Markup {
    form(visit, "findings/acknowledge", &html! { (hidden("id", finding_id)) (WHY.show(visit, "")) })
}

impl Acknowledge {
    fn finding(visit: &Visit) -> Markup {
        // A finding's id has its period, and then its kind.
        details([("Finding", kind_in_words(visit.asked("id").split('/').nth(1).unwrap_or_default()))])
    }
}

impl Form for Acknowledge {
    fn is_offered(visit: &Visit) -> bool {
        visit.is_operator()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let frame = Frame::new("findings", "Acknowledge a finding")
            .lead("Do this if you have looked into it, and the bills are right as they are.")
            .under("The finding", address("finding", &[("id", visit.asked("id"))]));
        Ok(Blank {
            frame,
            context: Self::finding(visit),
            fields: html! { (passed_on(visit, &["id"])) (WHY.show(visit, "")) },
        })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let change = html! { (Self::finding(visit)) blockquote { (message(visit.asked(WHY.name))) } };
        let money = html! {
            p { "No amount changes. The finding no longer holds up the close, so whatever it has left unbilled stays unbilled." }
            p { "It comes back if it grows." }
        };
        Ok(Effect { change, money, button: "Acknowledge it".to_owned(), ..Effect::default() })
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        let request = v1::AcknowledgeFindingRequest {
            finding_id: visit.asked("id").to_owned(),
            note: visit.asked(WHY.name).to_owned(),
            audit: None,
            actor: visit.actor(),
        };
        visit.api().acknowledge_finding(request).await.map_err(|status| match status.code() {
            Code::NotFound => {
                Status::failed_precondition("that finding is gone, so there is nothing to acknowledge")
            }
            _ => status,
        })?;
        Ok(back_or(visit, address("finding", &[("id", visit.asked("id"))]), "acknowledged"))
    }
}
