//! The close of a period.

use gpuledger_api::fields::{parsed, stamp};
use gpuledger_api::{clock, statement_message, v1};
use gpuledger_core::reconcile::{Finding, Readiness};
use gpuledger_core::{Invalid, Period};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::facts::check_label;
use crate::failure::Answer;
use crate::paging::snapshot;
use crate::reports::optional_contract;

const REASON_BYTES_MAX: usize = 4000;

pub(crate) fn close(ledger: &Ledger, request: v1::ClosePeriodRequest) -> Answer<v1::ClosePeriodResponse> {
    let period: Period = parsed("period", &request.period)?;
    check_label("actor", &request.actor)?;
    if !request.waiver_reason.is_empty() {
        check_waiver(&request)?;
    }
    let results = if request.validate_only {
        prepare(&snapshot(ledger, None)?, &request, period, None)?.1
    } else {
        ledger.close(&request.actor, clock::now, |snapshot, number| {
            prepare(snapshot, &request, period, Some(number))
        })?
    };
    Ok(v1::ClosePeriodResponse { results })
}

fn check_waiver(request: &v1::ClosePeriodRequest) -> Result<(), Invalid> {
    if request.waiver_reason.trim().is_empty() || request.waiver_reason.len() > REASON_BYTES_MAX {
        Err(Invalid::new("a waiver needs a reason", format!("say why, in at most {REASON_BYTES_MAX} bytes"))
            .at("waiver_reason"))
    } else if request.contract.is_empty() {
        Err(Invalid::new("a waiver is for one contract", "name it").at("contract"))
    } else if request.actor.trim().is_empty() {
        Err(Invalid::new("a waiver records who gave it", "name that person").at("actor"))
    } else {
        Ok(())
    }
}

fn messages(findings: &[Finding]) -> Vec<v1::Finding> {
    findings.iter().map(Into::into).collect()
}

/// The statements to freeze, numbered from `first_number`, and what to say of every contract.
fn prepare(
    snapshot: &Snapshot,
    request: &v1::ClosePeriodRequest,
    period: Period,
    first_number: Option<i64>,
) -> Answer<(Vec<v1::Statement>, Vec<v1::CloseResult>)> {
    let (only, reconciler) = (optional_contract(snapshot, &request.contract)?, snapshot.reconciler());
    let (mut statements, mut results) = (Vec::new(), Vec::new());
    for contract in snapshot.book.billed_contracts().filter(|it| only.is_none_or(|only| only.id == it.id)) {
        let mut result = v1::CloseResult {
            contract: contract.id.to_string(),
            period: period.to_string(),
            currency_code: contract.currency.to_string(),
            ..Default::default()
        };
        let outcome = match reconciler.readiness(contract, period)? {
            Readiness::NoStatement(warnings) if only.is_none() && warnings.is_empty() => continue,
            Readiness::NoStatement(warnings) => {
                result.warnings = messages(&warnings);
                v1::CloseOutcome::NoStatement
            }
            Readiness::AlreadyClosed(closed) => {
                (result.number, result.due) =
                    (Some(closed.number), Some(closed.currency.print(closed.issued.money.due())));
                v1::CloseOutcome::AlreadyClosed
            }
            Readiness::TooEarly(blockers) => {
                result.blockers = messages(&blockers);
                v1::CloseOutcome::Blocked
            }
            Readiness::Ready(draft, warnings) => {
                let draft = statement_message(&draft, snapshot.position);
                result.due = draft.money.as_ref().map(|money| money.due.clone());
                result.blockers =
                    draft.findings.iter().filter(|finding| finding.blocks_close).cloned().collect();
                result.warnings = messages(&warnings);
                if result.blockers.is_empty() || !request.waiver_reason.is_empty() {
                    result.number = first_number.map(|first| first + statements.len() as i64);
                    statements.push(frozen(draft, &result, request, snapshot));
                    v1::CloseOutcome::Closed
                } else {
                    v1::CloseOutcome::Blocked
                }
            }
        };
        results.push(v1::CloseResult { outcome: outcome.into(), ..result });
    }
    Ok((statements, results))
}

fn frozen(
    draft: v1::Statement,
    result: &v1::CloseResult,
    request: &v1::ClosePeriodRequest,
    snapshot: &Snapshot,
) -> v1::Statement {
    let waiver = (!result.blockers.is_empty()).then(|| v1::Waiver {
        actor: request.actor.clone(),
        reason: request.waiver_reason.clone(),
        finding_kinds: result.blockers.iter().map(|finding| finding.kind.clone()).collect(),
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
