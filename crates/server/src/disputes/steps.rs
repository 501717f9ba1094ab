//! What every step of a dispute must pass, how it is stored, and the steps that change no money.

use gpuledger_api::fields::missing;
use gpuledger_api::v1::{self, DisputeAction, DisputeStep};
use gpuledger_api::{ATTACHED_DIFFERENCES_MAX, clock};
use gpuledger_core::facts::{Change, Fact, FactName};
use gpuledger_core::{Invalid, quote};
use gpuledger_ledger::{Ledger, Snapshot, Write};
use prost::Message;

use crate::approvals::Approvals;
use crate::failure::{Answer, Failure};
use crate::labels::{check_label, check_remark};
use crate::lookup::{Case, reference_to, snapshot};

// Disputes stay in memory, and customers write them. These bound what one can take.
const MESSAGES_MAX: usize = 100;
const ATTACHMENTS_MAX: usize = 5;
const ATTACHMENT_BYTES_MAX: usize = 200_000;

/// Checks a step by itself. `field` is the request's name for its text.
pub(super) fn check_step(step: &DisputeStep, field: &str) -> Result<(), Invalid> {
    check_label("request_id", &step.request_id)?;
    check_remark(field, &step.text)?;
    if step.text.trim().is_empty() {
        return Err(missing(field));
    }
    if step.actor.trim().is_empty() {
        return Err(Invalid::new("a dispute records who wrote", "name that person").at("actor"));
    }
    let is_too_large = |evidence: &v1::Comparison| {
        evidence.differences.len() > ATTACHED_DIFFERENCES_MAX || evidence.encoded_len() > ATTACHMENT_BYTES_MAX
    };
    if step.evidence.as_ref().is_some_and(is_too_large) {
        let remedy =
            format!("give at most {ATTACHED_DIFFERENCES_MAX} differences, in {ATTACHMENT_BYTES_MAX} bytes");
        return Err(Invalid::new("it is too large", remedy).at("evidence"));
    }
    Ok(())
}

/// Refuses a comparison that is of another statement than those of the dispute's contract and period.
pub(super) fn check_evidence(snapshot: &Snapshot, dispute: &v1::Dispute, step: &DisputeStep) -> Answer<()> {
    let Some(evidence) = &step.evidence else { return Ok(()) };
    let is_its_own = snapshot.closed_statement(evidence.statement_number)?.is_some_and(|statement| {
        let sha256 = statement.attestation.unwrap_or_default().sha256;
        statement.contract == dispute.contract
            && statement.period == dispute.period
            && sha256 == evidence.statement_sha256
    });
    if is_its_own {
        return Ok(());
    }
    let remedy = format!("compare your logs with the bundle of {} for {}", dispute.contract, dispute.period);
    Err(Invalid::new("it is a comparison with another statement", remedy).at("evidence").into())
}

/// An upholding is stored with its amount, and at first perhaps as a proposal.
fn is_repeat(earlier: &DisputeStep, step: &DisputeStep) -> bool {
    let does_the_same = match (step.action(), &step.amount) {
        (DisputeAction::Upheld, None) => {
            matches!(earlier.action(), DisputeAction::Upheld | DisputeAction::Proposed)
        }
        (DisputeAction::Upheld, given) => earlier.amount == *given,
        (action, _) => earlier.action() == action,
    };
    does_the_same
        && earlier.text == step.text
        && earlier.by_customer == step.by_customer
        && earlier.by_correction == step.by_correction
}

/// Whether `step` has been stored already, under its request id. It is an error if that id was for another.
pub(super) fn is_retry(dispute: &v1::Dispute, step: &DisputeStep) -> Answer<bool> {
    let mut history = dispute.history.iter();
    match history.rfind(|earlier| !step.request_id.is_empty() && earlier.request_id == step.request_id) {
        None => Ok(false),
        Some(earlier) if is_repeat(earlier, step) => Ok(true),
        Some(_) => {
            let problem = format!("{} was used for another step", quote(&step.request_id));
            Err(Invalid::new(problem, "give each its own").at("request_id").into())
        }
    }
}

pub(super) fn check_undecided(dispute: &v1::Dispute) -> Answer<()> {
    if !dispute.is_decided() {
        return Ok(());
    }
    Err(Failure::CannotDispute(format!(
        "dispute {} is over; open a new one if more is to be said",
        dispute.id
    )))
}

/// The next version of the fact `name`, which stands whatever came before. Without `fact`, it withdraws it.
pub(super) fn next_version(
    snapshot: &Snapshot,
    name: FactName,
    fact: Option<Fact>,
    id: i64,
) -> Answer<Change> {
    let revision = snapshot.versions(&name)?.last().map_or(0, |last| last.change.revision.saturating_add(1));
    Ok(Change {
        name,
        void: fact.is_none(),
        fact,
        revision,
        reason: String::new(),
        reference: reference_to(id),
    })
}

/// The write that stores `step`, with the `changes` that it makes. `heading` has at least the dispute's id.
pub(super) fn write_of(heading: v1::Dispute, step: DisputeStep, changes: Vec<Change>) -> Write {
    let actor = step.actor.clone();
    Write {
        changes,
        actor,
        dispute: Some(v1::Dispute { history: vec![step], ..heading }),
        ..Write::default()
    }
}

/// What a later step repeats of its dispute.
pub(super) fn heading_of(dispute: &v1::Dispute) -> v1::Dispute {
    v1::Dispute { id: dispute.id, contract: dispute.contract.clone(), ..Default::default() }
}

/// Adds a message, which may withdraw the dispute.
pub(crate) fn reply(
    ledger: &Ledger,
    approvals: &Approvals,
    request: v1::ReplyToDisputeRequest,
    by_customer: bool,
) -> Answer<v1::Dispute> {
    let v1::ReplyToDisputeRequest { id, text, evidence, withdraw, request_id, validate_only, actor } =
        request;
    let action = if withdraw { DisputeAction::Withdrawn } else { DisputeAction::Replied };
    let step = DisputeStep {
        action: action.into(),
        actor,
        by_customer,
        text,
        evidence,
        request_id,
        ..Default::default()
    };
    check_step(&step, "text")?;

    let _turn = approvals.turn();
    let present = snapshot(ledger, None)?;
    let case = Case::find(ledger, &present, id)?;
    if is_retry(&case.dispute, &step)? {
        return Ok(case.dispute);
    }
    check_undecided(&case.dispute)?;
    check_evidence(&present, &case.dispute, &step)?;
    check_room(&case.dispute, &step)?;

    let mut changes = Vec::new();
    if withdraw && case.dispute.sla_claim {
        changes.push(next_version(&present, case.fact_name(&present)?, None, id)?);
    }
    if !validate_only {
        ledger.write(write_of(heading_of(&case.dispute), step, changes), clock::now())?;
    }
    Ok(Case::find(ledger, &snapshot(ledger, None)?, id)?.dispute)
}

fn check_room(dispute: &v1::Dispute, step: &DisputeStep) -> Answer<()> {
    let attachment_count =
        dispute.history.iter().chain([step]).filter(|each| each.evidence.is_some()).count();
    let problem = match step.action() {
        DisputeAction::Withdrawn if dispute.approval_id.is_some() => {
            "the provider is reviewing a decision on it; write a message instead".to_owned()
        }
        DisputeAction::Replied if dispute.history.len() >= MESSAGES_MAX => {
            format!("a dispute takes {MESSAGES_MAX} messages; it can still be decided or withdrawn")
        }
        _ if attachment_count > ATTACHMENTS_MAX => {
            format!("a dispute takes {ATTACHMENTS_MAX} comparisons; send the message without one")
        }
        _ => return Ok(()),
    };
    Err(Failure::CannotDispute(problem))
}
