//! The statements of one close, with their evidence.

use gpuledger_api::fields::stamp;
use gpuledger_api::{statement_message, v1};
use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::{Finding, Readiness};
use gpuledger_core::{Issued, Period, Telemetry};
use gpuledger_ledger::{Closing, EvidenceBuilder, Ledger, Snapshot};
use gpuledger_report::movement::{Comparison, Totals};
use prost::Message;
use rayon::prelude::*;

use super::loose_ends::LooseEnds;
use crate::failure::Answer;
use crate::lookup::optional_contract;

/// Only this many results warn of the loose ends of no contract. More would not fit in an answer.
const RESULTS_WARNED_MAX: usize = 1000;

fn messages(findings: &[Finding]) -> Vec<v1::Finding> {
    findings.iter().map(Into::into).collect()
}

/// Returns the statements to freeze, numbered from `first_number`, and what to say of every contract.
/// Without a `first_number` this is a dry run, which returns no statements.
pub(crate) fn prepare_close(
    ledger: &Ledger,
    snapshot: &Snapshot,
    request: &v1::ClosePeriodRequest,
    period: Period,
    first_number: Option<i64>,
) -> Answer<(Vec<Closing>, v1::ClosePeriodResponse)> {
    let only = optional_contract(snapshot, &request.contract)?;
    let contracts = only.map_or_else(|| snapshot.book.billed_among(None), |only| vec![only]);
    let is_real = first_number.is_some();
    let assess = |contract| {
        let own = if is_real { snapshot.for_evidence() } else { snapshot.clone() };
        assess(&own, request, contract, period, is_real)
    };
    let (loose_ends, assessed) = rayon::join(
        || LooseEnds::find(ledger, snapshot, request, period),
        || contracts.into_par_iter().map(assess).collect::<Answer<Vec<_>>>(),
    );
    let mut loose_ends = loose_ends?;
    let summaries = loose_ends.summaries();

    let assessed = assessed?;
    let mut closings = Vec::with_capacity(assessed.len());
    let mut results = Vec::with_capacity(assessed.len());
    let mut totals = Totals::default();
    for Assessed { mut result, closing, comparison } in assessed {
        if result.outcome() != v1::CloseOutcome::AlreadyClosed {
            let has_statement = result.due.is_some();
            let mut findings = loose_ends.take_own(&result.contract);
            if has_statement && (request.strict || results.len() < RESULTS_WARNED_MAX) {
                findings.extend_from_slice(&summaries);
            }
            add_loose_ends(&mut result, findings, request);
        }
        // A loose end may have blocked a draft that was otherwise ready.
        if let Some(Closing { statement, inputs }) = closing.map(|boxed| *boxed)
            && result.outcome() == v1::CloseOutcome::Closed
        {
            result.number = first_number.map(|first| first + closings.len() as i64);
            closings.push(Closing { statement: frozen(statement, &result, request, snapshot), inputs });
        }
        if !request.corrections && result.outcome() != v1::CloseOutcome::Blocked {
            totals.add(&result.contract, result.currency_code.parse()?, &comparison);
        }
        if only.is_some() || result.outcome() != v1::CloseOutcome::NoStatement || !result.warnings.is_empty()
        {
            results.push(result);
        }
    }
    Ok((
        closings,
        v1::ClosePeriodResponse {
            approval_reasons: Vec::new(),
            results,
            loose_ends: loose_ends.of_no_contract,
            totals: totals.messages(period),
        },
    ))
}

/// Adds loose ends as warnings or, in a strict close, as blockers.
fn add_loose_ends(
    result: &mut v1::CloseResult,
    findings: Vec<v1::Finding>,
    request: &v1::ClosePeriodRequest,
) {
    if !request.strict || request.corrections {
        result.warnings.extend(findings);
    } else if !findings.is_empty() {
        result.blockers.extend(findings);
        if request.waiver_reason.is_empty() {
            result.set_outcome(v1::CloseOutcome::Blocked);
        }
    }
}

struct Assessed {
    result: v1::CloseResult,
    /// The draft and its list of inputs, if it can close and the close is real.
    closing: Option<Box<Closing>>,
    comparison: Box<Comparison>,
}

/// Says whether one contract's period can close, leaving loose ends aside.
fn assess(
    snapshot: &Snapshot,
    request: &v1::ClosePeriodRequest,
    contract: &Contract,
    period: Period,
    is_real: bool,
) -> Answer<Assessed> {
    snapshot.check_wanted()?;
    let mut result = v1::CloseResult {
        contract: contract.id.to_string(),
        period: period.to_string(),
        currency_code: contract.currency.to_string(),
        ..Default::default()
    };

    let evidence = EvidenceBuilder::new(snapshot);
    let mut closing = None;
    let reconciler = evidence.reconciler();
    let readiness = if request.corrections {
        reconciler.readiness_to_correct(contract)?
    } else if request.skip_empty {
        reconciler.readiness_unless_empty(contract, period)?
    } else {
        reconciler.readiness(contract, period)?
    };
    let mut issued = None;
    let outcome = match readiness {
        Readiness::Empty => v1::CloseOutcome::Skipped,
        Readiness::NoStatement(warnings) => {
            result.warnings = messages(&warnings);
            v1::CloseOutcome::NoStatement
        }
        Readiness::AlreadyClosed(closed) => {
            result.number = Some(closed.number);
            issued = Some(closed.issued.clone());
            result.due = Some(closed.currency.print(closed.issued.money.due()));
            v1::CloseOutcome::AlreadyClosed
        }
        Readiness::TooEarly(blockers) => {
            result.blockers = messages(&blockers);
            v1::CloseOutcome::Blocked
        }
        Readiness::Ready(draft, warnings, facts_used) => {
            result.period = draft.period.to_string();
            issued = Some(Issued { money: draft.total.money, ..draft.printed() });
            let may_replace = snapshot.lost_numbers_since(contract.period_span(draft.period).end);
            let statement = v1::Statement { may_replace, ..statement_message(&draft, snapshot.position) };
            result.due = statement.money.as_ref().map(|money| money.due.clone());

            let mut blockers: Vec<Finding> =
                draft.findings.iter().filter(|finding| finding.kind.blocks_close()).cloned().collect();
            if !blockers.is_empty() {
                // This reconciler records no evidence, since the statement does not rest on what it reads.
                snapshot.reconciler().name_facts(contract, draft.window, &mut blockers)?;
            }
            result.blockers = messages(&blockers);
            result.warnings = messages(&warnings);

            let can_close = result.blockers.is_empty() || !request.waiver_reason.is_empty();
            if can_close && is_real {
                let inputs = evidence.finish(&contract.id, facts_used)?.encode_to_vec();
                closing = Some(Box::new(Closing { statement, inputs }));
            }
            if can_close { v1::CloseOutcome::Closed } else { v1::CloseOutcome::Blocked }
        }
    };
    let previous = snapshot.book.closed_period(&contract.id, period.previous());
    let previous =
        previous.filter(|closed| closed.currency == contract.currency).map(|closed| &closed.issued);
    let comparison = Box::new(Comparison::new(contract.currency, previous, issued.as_ref()));
    Ok(Assessed { result: v1::CloseResult { outcome: outcome.into(), ..result }, closing, comparison })
}

/// The draft as a closed statement. If it has blockers, they were waived, and it records the waiver.
fn frozen(
    draft: v1::Statement,
    result: &v1::CloseResult,
    request: &v1::ClosePeriodRequest,
    snapshot: &Snapshot,
) -> v1::Statement {
    let mut finding_kinds: Vec<String> = Vec::new();
    for finding in &result.blockers {
        if !finding_kinds.contains(&finding.kind) {
            finding_kinds.push(finding.kind.clone());
        }
    }
    let waiver = (!result.blockers.is_empty()).then(|| v1::Waiver {
        actor: request.actor.clone(),
        reason: request.waiver_reason.clone(),
        finding_kinds,
    });
    v1::Statement {
        state: v1::StatementState::Closed.into(),
        number: result.number,
        close_time: stamp(snapshot.time),
        closed_by: Some(request.actor.clone()),
        waiver,
        ..draft
    }
}
