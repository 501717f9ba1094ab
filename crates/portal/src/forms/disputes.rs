//! Opening a dispute, writing in one, and deciding it.

use gpuledger_api::v1::{self, DisputeState};
use gpuledger_render::dispute_subject;
use gpuledger_render::sheet::counted;
use maud::{Markup, html};
use tonic::Status;

use super::steps::{Blank, EVIDENCE, Effect, Form, evidence, form, request_id, sentences, trial_actor};
use crate::layout::Frame;
use crate::layout::inputs::{Field, Input, hidden, passed_on};
use crate::layout::parts::{details, message};
use crate::layout::words::{money, month, name_of, readable, time};
use crate::web::{Visit, address};

const AMOUNT: Field = Field::required("amount", "Amount that you ask for", Input::Decimal);
const REASON: Field = Field::required("reason", "Reason", Input::Message);
const MESSAGE: Field = Field::required("message", "Message", Input::Message);
const WITHDRAW: Field = Field::optional("withdraw", "Withdraw the dispute with this message", Input::Check);
const DECISION: Field = Field::required(
    "decision",
    "Decision",
    Input::Choice(&[("whole", "Uphold in whole"), ("part", "Uphold in part"), ("reject", "Reject")]),
);
const PART: Field =
    Field::optional("part", "Amount upheld", Input::Decimal).hint("Only to uphold it in part.");
const ANSWER: Field = Field::required("answer", "Answer to the customer", Input::Message);
const BY_CORRECTION: Field = Field::optional("by_correction", "I have corrected the records", Input::Check)
    .hint("The correction is then the credit, and no concession is added.");

fn page_of(dispute: Option<v1::Dispute>, done: &str) -> String {
    address("dispute", &[("id", &dispute.unwrap_or_default().id.to_string()), ("done", done)])
}

fn attachment(evidence: Option<&v1::Comparison>) -> (&'static str, String) {
    let count = |found: &v1::Comparison| {
        (found.differences.len() as i64).saturating_add(found.unlisted_difference_count)
    };
    (
        "Attached",
        evidence
            .map(|found| format!("A comparison with {}", counted(count(found), "difference")))
            .unwrap_or_default(),
    )
}

/// The field for a file, which keeps what an earlier step read from one.
fn evidence_field(visit: &Visit) -> Markup {
    html! {
        (EVIDENCE.show(visit, ""))
        (passed_on(visit, &["evidence"]))
        @if !visit.asked("evidence").is_empty() { p.note.wide { "The file that you chose before is still attached." } }
    }
}

pub(super) struct Open;

impl Open {
    async fn send(visit: &Visit, validate_only: bool) -> Result<Option<v1::Dispute>, Status> {
        let request = v1::OpenDisputeRequest {
            contract: visit.asked("contract").to_owned(),
            period: visit.asked("period").to_owned(),
            statement_number: visit.number("number"),
            sla_claim: !visit.asked("claim").is_empty(),
            line_id: visit.asked("line").to_owned(),
            amount: Some(visit.asked(AMOUNT.name).to_owned()).filter(|amount| !amount.is_empty()),
            reason: visit.asked(REASON.name).to_owned(),
            evidence: evidence(visit)?,
            request_id: request_id(visit),
            validate_only,
            actor: if validate_only { trial_actor(visit) } else { visit.actor() },
        };
        Ok(visit.api().open_dispute(request).await?.into_inner().dispute)
    }
}

impl Form for Open {
    fn is_offered(visit: &Visit) -> bool {
        visit.may_dispute()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let asked = match visit.number("number") {
            0 => visit.statement(),
            number => v1::GetStatementRequest { number, ..Default::default() },
        };
        let statement = visit.api().get_statement(asked).await?.into_inner().statement.unwrap_or_default();
        let line = statement.lines.iter().find(|line| line.id == visit.asked("line"));
        let is_claim = !visit.asked("claim").is_empty();
        let (title, lead) = match line {
            _ if is_claim => {
                ("Claim the downtime credit", "The provider checks the claim against the outages on record.")
            }
            Some(_) => (
                "Query a line",
                "Say what is wrong with it. The provider answers here, and credits what it upholds.",
            ),
            None => (
                "Query the statement",
                "Say what is wrong. The provider answers here, and credits what it upholds.",
            ),
        };
        let currency = &statement.currency_code;
        let context = details([
            ("Customer", name_of(&statement.customer, &statement.contract).to_owned()),
            ("Month", month(&statement.period)),
            ("Line", line.map(|line| line.description.clone()).unwrap_or_default()),
            ("Its amount", line.map(|line| money(&line.amount, currency)).unwrap_or_default()),
            ("Currency", if line.is_none() && !is_claim { currency.clone() } else { String::new() }),
        ]);
        let charged = line.map_or("", |line| &line.amount);
        let fields = html! {
            (passed_on(visit, &["contract", "period", "number", "line", "claim"]))
            @if !is_claim { (AMOUNT.show(visit, if charged.starts_with('-') { "" } else { charged })) }
            (REASON.show(visit, ""))
            @if statement.number.is_some() { (evidence_field(visit)) }
        };
        let frame = Frame::new("disputes", title).lead(lead).under("Disputes", address("disputes", &[]));
        Ok(Blank { frame, context, fields })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let dispute = Self::send(visit, true).await?.unwrap_or_default();
        let amount = money(&dispute.amount, &dispute.currency_code);
        let change = html! {
            (details([
                ("About", dispute_subject(&dispute).to_owned()),
                ("Month", month(&dispute.period)),
                ("Asked for", amount.clone()),
                attachment(evidence(visit)?.as_ref()),
            ]))
            blockquote { (message(visit.asked(REASON.name))) }
        };
        let money = html! { p { "What is due stays as it is for now. If the provider upholds this in whole, " (amount) " is credited." } };
        let button = if dispute.sla_claim { "Make the claim" } else { "Open the dispute" };
        Ok(Effect { change, money, button: button.to_owned(), ..Effect::default() })
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        Ok(page_of(Self::send(visit, false).await?, "opened"))
    }
}

/// The dispute that the form is about, and the frame of a page under it.
async fn dispute_and_frame(visit: &Visit, title: &str) -> Result<(v1::Dispute, Frame), Status> {
    let request = v1::GetDisputeRequest { id: visit.number("id") };
    let dispute = visit.api().get_dispute(request).await?.into_inner().dispute.unwrap_or_default();
    let frame = Frame::new("disputes", title)
        .under("Disputes", address("disputes", &[]))
        .under(format!("Dispute {}", dispute.id), address("dispute", &[("id", &dispute.id.to_string())]));
    Ok((dispute, frame))
}

fn context_of(dispute: &v1::Dispute) -> Markup {
    details([
        ("Customer", name_of(&dispute.customer, &dispute.contract).to_owned()),
        ("About", format!("{}, {}", dispute_subject(dispute), month(&dispute.period))),
        ("Asked for", money(&dispute.amount, &dispute.currency_code)),
        ("Opened", time(dispute.history.first().and_then(|step| step.time), &dispute.time_zone)),
    ])
}

pub(super) struct Reply;

pub(crate) fn reply_form(visit: &Visit, dispute: &v1::Dispute) -> Markup {
    form(visit, "disputes/reply", &Reply::fields(visit, dispute))
}

impl Reply {
    fn fields(visit: &Visit, dispute: &v1::Dispute) -> Markup {
        html! {
            (hidden("id", &dispute.id.to_string()))
            (MESSAGE.show(visit, ""))
            @if !visit.is_staff() { (evidence_field(visit)) (WITHDRAW.show(visit, "")) }
        }
    }

    async fn send(visit: &Visit, validate_only: bool) -> Result<Option<v1::Dispute>, Status> {
        let request = v1::ReplyToDisputeRequest {
            id: visit.number("id"),
            text: visit.asked(MESSAGE.name).to_owned(),
            evidence: evidence(visit)?,
            withdraw: !visit.asked(WITHDRAW.name).is_empty(),
            request_id: request_id(visit),
            validate_only,
            actor: if validate_only { trial_actor(visit) } else { visit.actor() },
        };
        Ok(visit.api().reply_to_dispute(request).await?.into_inner().dispute)
    }
}

impl Form for Reply {
    fn is_offered(visit: &Visit) -> bool {
        visit.may_dispute()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let (dispute, frame) = dispute_and_frame(visit, "Write a message").await?;
        Ok(Blank { frame, context: context_of(&dispute), fields: Self::fields(visit, &dispute) })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let dispute = Self::send(visit, true).await?.unwrap_or_default();
        let change = html! {
            blockquote { (message(visit.asked(MESSAGE.name))) }
            (details([attachment(evidence(visit)?.as_ref())]))
        };
        let (money, button) = if visit.asked(WITHDRAW.name).is_empty() {
            ("A message changes no amount. Both sides see it.".to_owned(), "Send the message")
        } else {
            (
                format!(
                    "This gives up the {} that was asked for.",
                    money(&dispute.amount, &dispute.currency_code)
                ),
                "Withdraw the dispute",
            )
        };
        Ok(Effect { change, money: html! { p { (money) } }, button: button.to_owned(), ..Effect::default() })
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        Ok(page_of(Self::send(visit, false).await?, "sent"))
    }
}

pub(super) struct Decide;

pub(crate) fn decide_dispute_form(visit: &Visit, dispute: &v1::Dispute) -> Markup {
    form(visit, "disputes/decide", &Decide::fields(visit, dispute))
}

impl Decide {
    fn fields(visit: &Visit, dispute: &v1::Dispute) -> Markup {
        html! {
            (hidden("id", &dispute.id.to_string()))
            (DECISION.show(visit, ""))
            (PART.show(visit, ""))
            (ANSWER.show(visit, ""))
            @if !dispute.sla_claim { (BY_CORRECTION.show(visit, "")) }
        }
    }

    async fn send(visit: &Visit, validate_only: bool) -> Result<v1::DecideDisputeResponse, Status> {
        let (state, amount) = match (visit.asked(DECISION.name), visit.asked(PART.name)) {
            ("whole", "") => (DisputeState::Upheld, None),
            ("reject", "") => (DisputeState::Rejected, None),
            ("part", amount) if !amount.is_empty() => (DisputeState::Upheld, Some(amount.to_owned())),
            _ => {
                return Err(Status::invalid_argument(
                    "an amount goes with upholding in part, and with no other decision",
                ));
            }
        };
        let request = v1::DecideDisputeRequest {
            id: visit.number("id"),
            state: state.into(),
            amount,
            text: visit.asked(ANSWER.name).to_owned(),
            by_correction: !visit.asked(BY_CORRECTION.name).is_empty(),
            // The review shows them, and its seal covers them.
            accept_cautions: true,
            request_id: request_id(visit),
            validate_only,
            actor: if validate_only { trial_actor(visit) } else { visit.actor() },
        };
        Ok(visit.api().decide_dispute(request).await?.into_inner())
    }
}

impl Form for Decide {
    const IS_SEALED: bool = true;

    fn is_offered(visit: &Visit) -> bool {
        visit.is_writer()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let (dispute, frame) = dispute_and_frame(visit, "Decide the dispute").await?;
        Ok(Blank { frame, context: context_of(&dispute), fields: Self::fields(visit, &dispute) })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let v1::DecideDisputeResponse { dispute, effects, cautions, approval_reasons } =
            Self::send(visit, true).await?;
        let button = match visit.asked(DECISION.name) {
            "reject" => "Reject the dispute",
            "part" => "Uphold it in part",
            _ => "Uphold it",
        };
        let change = html! {
            (context_of(&dispute.unwrap_or_default()))
            blockquote { (message(visit.asked(ANSWER.name))) }
        };
        Ok(Effect {
            change,
            money: html! { (sentences(&effects)) @for caution in &cautions { p.notice { (readable(caution)) } } },
            approval_reasons,
            button: button.to_owned(),
            seal: [effects, cautions].concat().join(" "),
        })
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        Ok(page_of(Self::send(visit, false).await?.dispute, "decided"))
    }
}
