//! Closes whose waiver may need a second person.

use gpuledger_api::fields::parsed;
use gpuledger_api::{clock, v1};
use gpuledger_core::Period;
use gpuledger_ledger::{AdminRecord, Ledger, Snapshot};

use super::limits::Limits;
use super::queue::{Approvals, propose};
use crate::closing::prepare_close;
use crate::failure::{Answer, Failure};
use crate::lookup::contract;

impl Approvals {
    /// Closes the period. If its waiver needs a second person, proposes that instead and fails with
    /// [`Failure::Waiting`]. Neither happens unless `check` passes what would be closed.
    pub(crate) fn close(
        &self,
        ledger: &Ledger,
        request: &v1::ClosePeriodRequest,
        period: Period,
        check: impl Fn(&Snapshot, &v1::ClosePeriodResponse) -> Answer<()>,
    ) -> Answer<v1::ClosePeriodResponse> {
        let outcome = ledger.close((&request.actor, None), clock::now, |snapshot, number| {
            let (closings, response) = prepare_close(ledger, snapshot, request, period, Some(number))?;
            check(snapshot, &response)?;
            // A waiver is for one contract, so only a first statement can have one.
            let proposal = match closings.first() {
                Some(closing) => proposal(snapshot, &self.limits, &closing.statement, request)?,
                None => None,
            };
            // With a proposal, nothing is closed.
            Answer::Ok(match proposal {
                Some(proposal) => (Vec::new(), Err(proposal)),
                None => (closings, Ok(response)),
            })
        })?;
        outcome.map_err(|proposal| propose(ledger, &request.actor, proposal))
    }

    /// Why the close would wait for a second person. It stores nothing.
    pub(crate) fn reasons_for_close(
        &self,
        ledger: &Ledger,
        snapshot: &Snapshot,
        request: &v1::ClosePeriodRequest,
        period: Period,
    ) -> Answer<Vec<String>> {
        if request.waiver_reason.is_empty() {
            return Ok(Vec::new());
        }
        // Only a numbered close gives its statement.
        let (closings, _) = prepare_close(ledger, snapshot, request, period, Some(1))?;
        let Some(closing) = closings.first() else { return Ok(Vec::new()) };
        let proposed = proposal(snapshot, &self.limits, &closing.statement, request)?;
        Ok(proposed.map(|proposed| proposed.reasons).unwrap_or_default())
    }
}

/// What to ask a second person, if the statement has a waiver that needs one.
fn proposal(
    snapshot: &Snapshot,
    limits: &Limits,
    statement: &v1::Statement,
    request: &v1::ClosePeriodRequest,
) -> Answer<Option<v1::Approval>> {
    let Some(v1::Waiver { reason, finding_kinds, .. }) = statement.waiver.clone() else { return Ok(None) };
    let contract = contract(snapshot, &statement.contract)?;
    let Some(why_it_waits) = limits.reason_for_waiver(contract, statement)? else { return Ok(None) };
    let waiver = v1::ProposedWaiver {
        contract: statement.contract.clone(),
        period: statement.period.clone(),
        reason,
        finding_kinds,
        strict: request.strict,
        skip_empty: request.skip_empty,
    };
    Ok(Some(v1::Approval { reasons: vec![why_it_waits], waiver: Some(waiver), ..Default::default() }))
}

/// Closes with a waiver that `actor` proposed and a second person has approved.
pub(super) fn close_with_approved_waiver(
    ledger: &Ledger,
    waiver: &v1::ProposedWaiver,
    actor: &str,
    decision: AdminRecord,
) -> Answer<()> {
    let request = v1::ClosePeriodRequest {
        period: waiver.period.clone(),
        contract: waiver.contract.clone(),
        waiver_reason: waiver.reason.clone(),
        actor: actor.to_owned(),
        strict: waiver.strict,
        skip_empty: waiver.skip_empty,
        ..Default::default()
    };
    ledger.close((actor, Some(decision)), clock::now, |snapshot, number| {
        let period = parsed("period", &request.period)?;
        let (closings, answer) = prepare_close(ledger, snapshot, &request, period, Some(number))?;
        // The approval covers only the kinds of finding that the second person saw.
        let mut blockers = answer.results.iter().flat_map(|result| &result.blockers);
        let problem = match blockers.find(|finding| !waiver.finding_kinds.contains(&finding.kind)) {
            Some(finding) => format!("the close is now blocked by {} too", finding.kind),
            None if closings.is_empty() => "the period no longer waits to be closed".to_owned(),
            None => return Ok((closings, ())),
        };
        Err(Failure::CannotApprove(format!("{problem}; reject this waiver")))
    })
}
