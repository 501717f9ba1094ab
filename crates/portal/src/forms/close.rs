//! Closing a month, for all contracts or for one, and issuing a credit note. The portal's closes are strict.

use std::collections::BTreeMap;

use gpuledger_api::v1::{self, CloseOutcome};
use gpuledger_core::exact::Exact;
use gpuledger_render::sheet::{counted, number};
use maud::html;
use sha2::{Digest, Sha256};
use tonic::Status;

use super::steps::{Blank, Effect, Form, back_or, trial_actor};
use crate::layout::inputs::{Field, Input, passed_on};
use crate::layout::parts::{Tile, details, message, tiles};
use crate::layout::words::{figure, month, printed, readable};
use crate::layout::{Frame, kind_in_words};
use crate::web::{Visit, address};

const SKIP_EMPTY: Field =
    Field::optional("skip_empty", "Issue no statement that would be empty", Input::Check)
        .hint("Once you have done this, do it every month.");
const TRUST_CLOCK: Field = Field::optional("trust_clock", "The server's clock is right", Input::Check)
    .hint("Only needed if a close says that the clock may be wrong.");
const WAIVER: Field = Field::required("waiver_reason", "Why it may close all the same", Input::Message)
    .hint("It is printed on the statement, with your name.");

pub(super) struct Issue;

impl Issue {
    fn is_credit_note(visit: &Visit) -> bool {
        !visit.asked("corrections").is_empty()
    }

    async fn send(visit: &Visit, validate_only: bool) -> Result<v1::ClosePeriodResponse, Status> {
        let request = v1::ClosePeriodRequest {
            period: visit.asked("period").to_owned(),
            contract: visit.asked("contract").to_owned(),
            waiver_reason: visit.asked(WAIVER.name).to_owned(),
            validate_only,
            actor: if validate_only { trial_actor(visit) } else { visit.actor() },
            strict: true,
            trust_clock: !visit.asked(TRUST_CLOCK.name).is_empty(),
            corrections: Self::is_credit_note(visit),
            skip_empty: !visit.asked(SKIP_EMPTY.name).is_empty(),
        };
        Ok(visit.api().close_period(request).await?.into_inner())
    }

    fn origin(visit: &Visit) -> String {
        let [contract, period, skip_empty] =
            ["contract", "period", SKIP_EMPTY.name].map(|field| visit.asked(field));
        if Self::is_credit_note(visit) {
            address("statements", &[("contract", contract)])
        } else {
            address("close", &[("period", period), (SKIP_EMPTY.name, skip_empty)])
        }
    }
}

impl Form for Issue {
    const IS_SEALED: bool = true;

    fn is_offered(visit: &Visit) -> bool {
        visit.is_writer()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let contract = visit.asked("contract");
        let whose = if contract.is_empty() { String::new() } else { format!(" for {contract}") };
        let title = if Self::is_credit_note(visit) {
            format!("Issue the waiting corrections{whose}")
        } else {
            format!("Close {}{whose}", month(visit.asked("period")))
        };
        let fields = html! {
            (passed_on(visit, &["period", "contract", "corrections", "waive"]))
            @if !visit.asked("waive").is_empty() { (WAIVER.show(visit, "")) }
            @if !Self::is_credit_note(visit) { (SKIP_EMPTY.show(visit, "")) }
            @if visit.is_operator() { (TRUST_CLOCK.show(visit, "")) }
        };
        let frame = Frame::new("close", title)
            .lead("A closed statement is numbered, signed and never changes. What comes later is billed as a correction.")
            .under("Back", Self::origin(visit));
        Ok(Blank { frame, context: html! {}, fields })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let v1::ClosePeriodResponse { results, approval_reasons, .. } = Self::send(visit, true).await?;
        let with = |outcome| results.iter().filter(move |result| result.outcome() == outcome);
        let mut dues: BTreeMap<&str, (usize, Exact)> = BTreeMap::new();
        let mut seal = Sha256::new();
        for result in with(CloseOutcome::Closed) {
            let (count, due) = dues.entry(&result.currency_code).or_default();
            *count += 1;
            *due += number(result.due());
            let waived = Vec::from_iter(result.blockers.iter().map(|finding| &finding.kind));
            seal.update(format!("{:?}", (&result.contract, &result.due, waived)));
        }
        let issued_count = with(CloseOutcome::Closed).count();
        let tally = |count: usize, noun| if count == 0 { String::new() } else { counted(count, noun) };

        let change = html! {
            (details([
                ("To be issued", counted(issued_count, "statement")),
                ("Of them with warnings", tally(with(CloseOutcome::Closed).filter(|it| !it.warnings.is_empty()).count(), "statement")),
                ("Not ready, and left open", tally(with(CloseOutcome::Blocked).count(), "contract")),
                ("Empty, and left out", tally(with(CloseOutcome::Skipped).count(), "contract")),
                ("Closed before", tally(with(CloseOutcome::AlreadyClosed).count(), "contract")),
            ]))
            @for waived in with(CloseOutcome::Closed).flat_map(|result| &result.blockers) {
                p.notice { b { "Waived: " (kind_in_words(&waived.kind)) ". " } (readable(&waived.message)) }
            }
            @if !visit.asked(WAIVER.name).is_empty() { blockquote { (message(visit.asked(WAIVER.name))) } }
        };
        let tile = |(currency, (count, due)): (&str, (usize, Exact))| {
            Tile::new(
                "Due",
                figure(&printed(&due, currency)),
                currency,
                format!("On {}.", counted(count, "statement")),
            )
        };
        if issued_count == 0 {
            return Ok(Effect {
                change,
                money: html! { p { "There is nothing to issue." } },
                ..Effect::default()
            });
        }
        Ok(Effect {
            change,
            money: tiles(dues.into_iter().map(tile)),
            approval_reasons,
            button: format!("Issue {}", counted(issued_count, "statement")),
            seal: hex::encode(seal.finalize()),
        })
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        let results = Self::send(visit, false).await?.results;
        if results.iter().all(|result| result.outcome() == CloseOutcome::Blocked) {
            return Err(Status::failed_precondition("no contract is ready to close; mend what blocks them"));
        }
        Ok(back_or(visit, Self::origin(visit), "closed"))
    }
}
