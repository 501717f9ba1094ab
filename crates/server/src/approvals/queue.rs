//! Writes that wait for a second person.

use gpuledger_api::clock;
use gpuledger_api::v1::{self, Approval, ApprovalState};
use gpuledger_core::reports::{Problem, ProblemKind, Report};
use gpuledger_core::{Amount, Currency, Invalid};
use gpuledger_ledger::{AdminRecord, Ledger, Write, Written};
use parking_lot::{Mutex, MutexGuard};
use prost::Message;

use super::limits::{ApprovalLimit, ApprovalScope, Limits};
use super::lowerings::Verdict;
use super::proposal::{proposal_of, proposed_write, reviewed};
use super::waivers::close_with_approved_waiver;
use crate::failure::{Answer, Failure};
use crate::labels::check_remark;

const UNNAMED_REPORTER: &str = "reporter";

// These three bound the memory used.
const PENDING_MAX: usize = 1000;
const PROPOSAL_BYTES_MAX: usize = 1 << 20;
const REASONS_MAX: usize = 20;

/// The approval limits, and the way in for every write that they may hold back.
pub(crate) struct Approvals {
    pub(super) limits: Limits,
    /// This lock is held from a check to its write, or two small concessions at once could make a large one.
    turn: Mutex<()>,
}

impl Approvals {
    pub(crate) fn new(limits: Vec<ApprovalLimit>, scope: ApprovalScope) -> Self {
        Self { limits: Limits::new(limits, scope), turn: Mutex::new(()) }
    }

    /// Stores `write`. If it needs a second person, proposes it instead and fails with [`Failure::Waiting`].
    pub(super) fn write(&self, ledger: &Ledger, write: Write) -> Answer<Written> {
        if !self.limits.must_value(ledger, &write)? {
            return Ok(ledger.write(write, clock::now())?);
        }
        let turn = self.turn();
        let verdict = self.limits.verdict_on(ledger, &write)?;
        Self::write_or_propose(&turn, ledger, write, verdict)
    }

    /// Keeps out every other write that is valued, and every decision, for as long as it is held.
    pub(crate) fn turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }

    /// What is to become of a `write` that upholds a dispute. `amount` is for all the disputes of its period, so that a
    /// large one cannot be upheld in parts.
    pub(crate) fn verdict_on_upholding(
        &self,
        ledger: &Ledger,
        write: &Write,
        (currency, amount): (Currency, Amount),
    ) -> Answer<Verdict> {
        let mut verdict = self.limits.verdict_on(ledger, write)?;
        if verdict.reasons.is_empty() {
            verdict.reasons.extend(self.limits.judge(
                "the period's disputes are upheld for",
                currency,
                amount,
            ));
        }
        Ok(verdict)
    }

    /// The turn must have been held since before `verdict` was reached.
    pub(crate) fn write_or_propose(
        _turn: &MutexGuard<()>,
        ledger: &Ledger,
        mut write: Write,
        Verdict { mut reasons, lowerings }: Verdict,
    ) -> Answer<Written> {
        if reasons.is_empty() {
            write.note = (!lowerings.lowerings.is_empty()).then_some(AdminRecord::Lowerings(lowerings));
            return Ok(ledger.write(write, clock::now())?);
        }

        reasons.truncate(REASONS_MAX);
        let proposal = Approval { reasons, ..proposal_of(&write) };
        if !write.files.is_empty()
            || !write.sightings.is_empty()
            || proposal.encoded_len() > PROPOSAL_BYTES_MAX
        {
            return Err(Failure::CannotApprove(format!(
                "nothing was stored, because {}; send those changes on their own, without samples and in at most {PROPOSAL_BYTES_MAX} bytes, so that a second person can approve them",
                proposal.reasons.join(", and ")
            )));
        }
        Err(propose(ledger, &write.actor, proposal))
    }

    /// Stores messages about use. One that would lower a bill is valued by itself, so that it holds up no other.
    pub(crate) fn report(&self, ledger: &Ledger, reports: Vec<Report>, actor: &str) -> Answer<Written> {
        let write_of = |reports| Write { reports, actor: actor.to_owned(), ..Write::default() };
        let batch = Write { holds_back_lowerings: self.limits.cover_all(), ..write_of(reports) };
        let mut written = ledger.write(batch, clock::now())?;
        for report in std::mem::take(&mut written.held_back) {
            let id = report.id().clone();
            // A proposal needs a proposer, and a stop must not be lost for the lack of one.
            let actor = if actor.trim().is_empty() { UNNAMED_REPORTER } else { actor };
            match self.write(ledger, Write { actor: actor.to_owned(), ..write_of(vec![report]) }) {
                Ok(Written { position, problems, .. }) => {
                    written.position = position;
                    written.problems.extend(problems);
                }
                Err(
                    failure @ (Failure::Waiting { .. } | Failure::CannotApprove(_) | Failure::Argument(_)),
                ) => {
                    let is_waiting = matches!(failure, Failure::Waiting { .. });
                    let kind = if is_waiting { ProblemKind::AwaitingApproval } else { ProblemKind::Conflict };
                    written.problems.push(Problem::new(
                        &id,
                        kind,
                        format!("It changes what {id} is billed: {failure}."),
                    ));
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(written)
    }

    /// Approves or rejects a proposal. Repeating a decision changes nothing. `check` may refuse an approval.
    pub(crate) fn decide(
        &self,
        ledger: &Ledger,
        request: v1::DecideApprovalRequest,
        check: impl FnOnce(&Approval) -> Answer<()>,
    ) -> Answer<v1::DecideApprovalResponse> {
        check_remark("note", &request.note)?;
        let _turn = self.turn.lock();
        let proposal = find(ledger, request.id)?;
        let state = request.state();

        if !matches!(state, ApprovalState::Approved | ApprovalState::Rejected) {
            return Err(Invalid::new("it is no decision", "give approved or rejected").at("state").into());
        }
        if request.actor.trim().is_empty() {
            return Err(Invalid::new("a decision records who made it", "name that person")
                .at("actor")
                .into());
        }
        if proposal.state() == state {
            return Ok(v1::DecideApprovalResponse { approval: Some(proposal) });
        }
        if proposal.state() != ApprovalState::Pending {
            return Err(Failure::CannotApprove(format!(
                "{} has already decided {} the other way; make a new write instead",
                proposal.decided_by, proposal.id
            )));
        }

        let Approval { descriptions, effects, lowerings, .. } = reviewed(ledger, proposal.clone())?;
        let decision = AdminRecord::Approval(Approval {
            descriptions,
            effects,
            lowerings,
            id: request.id,
            state: request.state,
            note: request.note,
            decided_by: request.actor.clone(),
            ..Approval::default()
        });
        if state == ApprovalState::Rejected {
            ledger.write_admin((&request.actor, clock::now()), |_| Answer::Ok(Some(decision)))?;
        } else if request.actor.trim().to_lowercase() == proposal.proposed_by.trim().to_lowercase() {
            return Err(Failure::Denied(
                "whoever proposed it may not approve it; ask a second person".to_owned(),
            ));
        } else {
            check(&proposal)?;
            carry_out(ledger, proposal, decision)?;
        }
        Ok(v1::DecideApprovalResponse { approval: Some(find(ledger, request.id)?) })
    }
}

/// Makes the approved write or close. The decision is stored with it, so that neither is there
/// without the other.
fn carry_out(ledger: &Ledger, proposal: Approval, decision: AdminRecord) -> Answer<()> {
    if let Some(waiver) = &proposal.waiver {
        return close_with_approved_waiver(ledger, waiver, &proposal.proposed_by, decision);
    }
    let write = Write { note: Some(decision), ..proposed_write(&proposal)? };
    ledger.write(write, clock::now())?;
    Ok(())
}

fn find(ledger: &Ledger, id: i64) -> Answer<Approval> {
    let approval = ledger.admin_state(|admin| admin.approvals.get(&id).cloned());
    approval.ok_or_else(|| Failure::NotFound(format!("there is no approval {id}; list them for their ids")))
}

/// Records `proposal` unless it is already waiting, and returns the failure to answer its maker with.
pub(super) fn propose(ledger: &Ledger, actor: &str, mut proposal: Approval) -> Failure {
    if actor.trim().is_empty() {
        let problem = format!("{}, so a second person must approve it", proposal.reasons.join(", and "));
        return Invalid::new(problem, "name the first").at("actor").into();
    }

    let recorded = ledger.write_admin((actor, clock::now()), |admin| {
        let mut pending =
            admin.approvals.values().filter(|approval| approval.state() == ApprovalState::Pending);
        let pending_count = pending.clone().count();
        let is_same = |other: &&Approval| {
            other.changes == proposal.changes
                && other.waiver == proposal.waiver
                && other.dispute == proposal.dispute
                && other.reported_allocation == proposal.reported_allocation
                && other.reported_item == proposal.reported_item
                && other.request_id == proposal.request_id
        };
        if let Some(same) = pending.find(is_same) {
            proposal.id = same.id;
            return Ok(None);
        }
        if pending_count >= PENDING_MAX {
            return Err(Failure::CannotApprove(format!(
                "{PENDING_MAX} writes already wait for approval; decide some"
            )));
        }

        proposal.id = admin.approvals.len() as i64 + 1;
        proposal.set_state(ApprovalState::Pending);
        Ok(Some(AdminRecord::Approval(proposal.clone())))
    });
    match recorded {
        Ok(()) => Failure::Waiting { id: proposal.id, reasons: proposal.reasons },
        Err(failure) => failure,
    }
}
