//! The close of a period.

use gpuledger_api::fields::{parsed, stamp};
use gpuledger_api::{clock, statement_message, v1};
use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::{Finding, Readiness, Reconciler};
use gpuledger_core::{Invalid, Period, Recorder, Rules};
use gpuledger_ledger::{Closing, Grounds, Ledger, Note, Snapshot};
use prost::Message;
use rayon::prelude::*;

use crate::approvals::propose;
use crate::facts::check_remark;
use crate::failure::{Answer, Failure};
use crate::loose_ends::LooseEnds;
use crate::paging::snapshot;
use crate::reports::{contract, optional_contract};
use crate::stakes::Limits;

/// More would not fit in an answer.
const RESULTS_WARNED_MAX: usize = 1000;

pub(crate) fn close(
    ledger: &Ledger,
    limits: &Limits,
    request: v1::ClosePeriodRequest,
) -> Answer<v1::ClosePeriodResponse> {
    let period: Period = parsed("period", &request.period)?;
    if !request.waiver_reason.is_empty() {
        check_waiver(&request)?;
    }
    if request.validate_only {
        let mut snapshot = snapshot(ledger, None)?;
        // A close would first upgrade a ledger of an earlier format.
        snapshot.book = snapshot.book.under(Rules::CURRENT);
        return Ok(prepare(ledger, &snapshot, &request, period, None)?.1);
    }
    let outcome = ledger.close((&request.actor, None), clock::now, |snapshot, number| {
        let (closings, answer) = prepare(ledger, snapshot, &request, period, Some(number))?;
        let proposal = closings
            .first()
            .map(|it| proposal(snapshot, limits, &it.statement, request.strict))
            .transpose()?;
        Answer::Ok(proposal.flatten().map_or((closings, Ok(answer)), |it| (Vec::new(), Err(it))))
    })?;
    outcome.map_err(|proposal| propose(ledger, &request.actor, proposal))
}

/// What to ask a second person, if the statement has a waiver that needs one.
fn proposal(
    snapshot: &Snapshot,
    limits: &Limits,
    statement: &v1::Statement,
    strict: bool,
) -> Answer<Option<v1::Approval>> {
    let Some(v1::Waiver { reason, finding_kinds, .. }) = statement.waiver.clone() else { return Ok(None) };
    let stake = limits.of_waiver(contract(snapshot, &statement.contract)?, statement)?;
    let (contract, period) = (statement.contract.clone(), statement.period.clone());
    let waiver = Some(v1::ProposedWaiver { contract, period, reason, finding_kinds, strict });
    Ok(stake.map(|stake| v1::Approval { reasons: vec![stake], waiver, ..Default::default() }))
}

/// Closes with a waiver that `actor` proposed and a second person has approved.
pub(crate) fn approved(
    ledger: &Ledger,
    waiver: &v1::ProposedWaiver,
    actor: &str,
    decision: Note,
) -> Answer<()> {
    let request = v1::ClosePeriodRequest {
        period: waiver.period.clone(),
        contract: waiver.contract.clone(),
        waiver_reason: waiver.reason.clone(),
        actor: actor.to_owned(),
        strict: waiver.strict,
        ..Default::default()
    };
    ledger.close((actor, Some(decision)), clock::now, |snapshot, number| {
        let (closings, answer) =
            prepare(ledger, snapshot, &request, parsed("period", &request.period)?, Some(number))?;
        let mut blockers = answer.results.iter().flat_map(|result| &result.blockers);
        let problem = match blockers.find(|finding| !waiver.finding_kinds.contains(&finding.kind)) {
            Some(finding) => format!("the close is now blocked by {} too", finding.kind),
            None if closings.is_empty() => "the period no longer waits to be closed".to_owned(),
            None => return Ok((closings, ())),
        };
        Err(Failure::CannotApprove(format!("{problem}; reject this waiver")))
    })
}

fn check_waiver(request: &v1::ClosePeriodRequest) -> Result<(), Invalid> {
    check_remark("waiver_reason", &request.waiver_reason)?;
    if request.waiver_reason.trim().is_empty() {
        Err(Invalid::new("a waiver needs a reason", "say why").at("waiver_reason"))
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
    ledger: &Ledger,
    snapshot: &Snapshot,
    request: &v1::ClosePeriodRequest,
    period: Period,
    first_number: Option<i64>,
) -> Answer<(Vec<Closing>, v1::ClosePeriodResponse)> {
    let only = optional_contract(snapshot, &request.contract)?;
    let contracts: Vec<&Contract> =
        snapshot.book.billed_contracts().filter(|it| only.is_none_or(|only| only.id == it.id)).collect();
    let assess = |contract| assess(snapshot, request, (contract, period), first_number.is_some());
    let (loose_ends, assessed) = rayon::join(
        || LooseEnds::find(ledger, snapshot, period, request.strict),
        || contracts.into_par_iter().map(assess).collect::<Answer<Vec<_>>>(),
    );
    let mut loose_ends = loose_ends?;
    let in_short = loose_ends.in_short();
    let (mut closings, mut results) = (Vec::new(), Vec::new());
    for (mut result, closing) in assessed? {
        if result.outcome() != v1::CloseOutcome::AlreadyClosed {
            let has_statement = result.due.is_some();
            let is_repeated = has_statement && (request.strict || results.len() < RESULTS_WARNED_MAX);
            let own = loose_ends.take_own(&result.contract);
            let findings = own.into_iter().chain(in_short.iter().filter(|_| is_repeated).cloned());
            add_loose_ends(&mut result, findings.collect(), request);
        }
        if let Some(Closing { statement, inputs }) =
            closing.filter(|_| result.outcome() == v1::CloseOutcome::Closed)
        {
            result.number = first_number.map(|first| first + closings.len() as i64);
            closings.push(Closing { statement: frozen(statement, &result, request, snapshot), inputs });
        }
        if only.is_some() || result.outcome() != v1::CloseOutcome::NoStatement || !result.warnings.is_empty()
        {
            results.push(result);
        }
    }
    Ok((closings, v1::ClosePeriodResponse { results, loose_ends: loose_ends.of_no_contract }))
}

fn add_loose_ends(
    result: &mut v1::CloseResult,
    findings: Vec<v1::Finding>,
    request: &v1::ClosePeriodRequest,
) {
    if !request.strict {
        result.warnings.extend(findings);
    } else if !findings.is_empty() {
        result.blockers.extend(findings);
        if request.waiver_reason.is_empty() {
            result.set_outcome(v1::CloseOutcome::Blocked);
        }
    }
}

/// With the draft and its inputs, if it can close and `is_meant` to.
fn assess(
    snapshot: &Snapshot,
    request: &v1::ClosePeriodRequest,
    (contract, period): (&Contract, Period),
    is_meant: bool,
) -> Answer<(v1::CloseResult, Option<Closing>)> {
    let mut result = v1::CloseResult {
        contract: contract.id.to_string(),
        period: period.to_string(),
        currency_code: contract.currency.to_string(),
        ..Default::default()
    };
    // Each contract starts afresh, so that its evidence is all that it consulted and no more.
    let (recorder, mut closing) = (Recorder::new(snapshot), None);
    let outcome = match Reconciler::new(&snapshot.book, &recorder, snapshot.time)
        .readiness(contract, period)?
    {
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
        Readiness::Ready(draft, warnings, basis) => {
            let may_replace = snapshot.lost_numbers_since(contract.period_span(period).end);
            let statement = v1::Statement { may_replace, ..statement_message(&draft, snapshot.position) };
            result.due = statement.money.as_ref().map(|money| money.due.clone());
            let mut blockers: Vec<Finding> =
                draft.findings.iter().filter(|it| it.kind.blocks_close()).cloned().collect();
            if !blockers.is_empty() {
                // Not through the recorder, since the statement does not rest on what this reads.
                snapshot.reconciler().name_facts(contract, draft.window, &mut blockers)?;
            }
            result.blockers = messages(&blockers);
            result.warnings = messages(&warnings);
            let can_close = result.blockers.is_empty() || !request.waiver_reason.is_empty();
            if can_close && is_meant {
                let grounds = Grounds { contract: contract.id.clone(), basis, consulted: recorder.take() };
                closing = Some(Closing { statement, inputs: snapshot.inputs(grounds)?.encode_to_vec() });
            }
            if can_close { v1::CloseOutcome::Closed } else { v1::CloseOutcome::Blocked }
        }
    };
    Ok((v1::CloseResult { outcome: outcome.into(), ..result }, closing))
}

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
