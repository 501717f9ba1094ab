//! Upholds or rejects a dispute, or says what that would do.

use gpuledger_api::clock;
use gpuledger_api::v1::{self, DisputeAction, DisputeState, DisputeStep};
use gpuledger_core::{Amount, Invalid};
use gpuledger_ledger::{Ledger, Snapshot, Write};

use super::credit::{credit_by_correction, credit_by_remedy};
use super::opening::read_amount;
use super::steps::{check_step, check_undecided, heading_of, is_retry, write_of};
use crate::approvals::Approvals;
use crate::failure::{Answer, Failure};
use crate::lookup::{Case, contract, snapshot};

/// What it would take to uphold a dispute, as the ledger stands.
struct Upholding {
    write: Write,
    effects: Vec<String>,
    cautions: Vec<String>,
    /// With what the period's other disputes were upheld for.
    total: Amount,
}

/// The answer has no dispute yet, since its credit note is still to be issued.
pub(crate) fn decide(
    ledger: &Ledger,
    approvals: &Approvals,
    request: v1::DecideDisputeRequest,
) -> Answer<v1::DecideDisputeResponse> {
    let is_rejection = request.state() == DisputeState::Rejected;
    let mut step = DisputeStep {
        action: if is_rejection { DisputeAction::Rejected } else { DisputeAction::Upheld }.into(),
        actor: request.actor.clone(),
        text: request.text.clone(),
        by_correction: request.by_correction,
        request_id: request.request_id.clone(),
        ..Default::default()
    };
    check_step(&step, "text")?;

    let turn = approvals.turn();
    let present = snapshot(ledger, None)?;
    let case = Case::find(ledger, &present, request.id)?;
    let given = read_amount(request.amount.clone(), case.currency)?;
    step.amount = given.map(|given| case.currency.print(given));
    if case.dispute.is_decided() && is_retry(&case.dispute, &step)? {
        return Ok(v1::DecideDisputeResponse::default());
    }
    check_can_decide(ledger, &present, &case, &step)?;

    let Some(amount) = upheld_amount(&case, &request, given)? else {
        let changes = Vec::from_iter(case.remedy(&present, None)?);
        if !request.validate_only {
            ledger.write(write_of(heading_of(&case.dispute), step, changes), clock::now())?;
        }
        let effects = Vec::from_iter(request.validate_only.then(|| "No amount changes.".to_owned()));
        return Ok(v1::DecideDisputeResponse { effects, ..Default::default() });
    };

    let Upholding { write, effects, cautions, total } = upholding(ledger, &present, &case, step, amount)?;
    let verdict = approvals.verdict_on_upholding(ledger, &write, (case.currency, total))?;
    if request.validate_only {
        return Ok(v1::DecideDisputeResponse {
            dispute: None,
            effects,
            cautions,
            approval_reasons: verdict.reasons,
        });
    }
    if !cautions.is_empty() && !request.accept_cautions {
        return Err(Failure::CannotDispute(format!(
            "nothing was decided. {} If that is meant, accept these cautions (--accept-cautions)",
            cautions.join(" ")
        )));
    }
    Approvals::write_or_propose(&turn, ledger, write, verdict)?;
    Ok(v1::DecideDisputeResponse::default())
}

fn upholding(
    ledger: &Ledger,
    present: &Snapshot,
    case: &Case,
    mut step: DisputeStep,
    amount: Amount,
) -> Answer<Upholding> {
    let cases = Case::all_of(ledger, present, &case.dispute.contract, &case.dispute.period)?;
    let corrected = case.corrected(ledger, present)?;
    let credit = if step.by_correction {
        credit_by_correction(ledger, present, case, corrected, amount)?
    } else {
        credit_by_remedy(ledger, present, case, corrected, amount)?
    };

    let mut effects = vec![credit.words];
    if credit.returned > Amount::ZERO {
        step.returned_amount = Some(case.currency.print(credit.returned));
        effects.push(format!(
            "{} of that goes back to the customer's balances.",
            case.in_words(credit.returned)
        ));
    }
    effects.push(credit.statement_words);
    step.earlier_statement_number = credit.earlier_statement_number;
    let cautions = [case.earlier_credits(&cases)?, credit.cautions].concat();

    let is_whole = amount == case.currency.read(&case.dispute.amount)?;
    step.set_action(if is_whole { DisputeAction::Upheld } else { DisputeAction::PartlyUpheld });
    step.amount = Some(case.currency.print(amount));
    step.cautions.clone_from(&cautions);
    let total = amount + cases.iter().map(Case::upheld).sum::<Answer<Amount>>()?;
    Ok(Upholding {
        write: write_of(heading_of(&case.dispute), step, credit.changes),
        effects,
        cautions,
        total,
    })
}

/// Refuses to approve the upholding of a dispute if it would no longer be what was proposed.
pub(crate) fn check_still_holds(ledger: &Ledger, proposal: &v1::Approval) -> Answer<()> {
    let Some(proposed) = &proposal.dispute else { return Ok(()) };
    let step = proposed.history.first().cloned().unwrap_or_default();
    let present = snapshot(ledger, None)?;
    let case = Case::find(ledger, &present, proposed.id)?;
    let amount = case.currency.read(step.amount())?;
    let problem = match upholding(ledger, &present, &case, step.clone(), amount) {
        Err(Failure::CannotDispute(problem)) => problem.split(';').next().unwrap_or_default().to_owned(),
        Err(failure) => return Err(failure),
        Ok(now) => match now.cautions.iter().find(|caution| !step.cautions.contains(caution)) {
            Some(caution) => format!("it has a new caution ({caution})"),
            None if Vec::from_iter(now.write.changes.iter().map(v1::FactChange::from))
                != proposal.changes =>
            {
                "the record that it would change is no longer the same".to_owned()
            }
            None => return Ok(()),
        },
    };
    Err(Failure::CannotApprove(format!(
        "the ledger has changed since this was proposed, and {problem}; reject it, and decide the dispute again"
    )))
}

fn check_can_decide(ledger: &Ledger, present: &Snapshot, case: &Case, step: &DisputeStep) -> Answer<()> {
    check_undecided(&case.dispute)?;
    if let Some(id) = case.dispute.approval_id {
        let reasons = ledger.admin_state(|admin| Some(admin.approvals.get(&id)?.reasons.clone()));
        return Err(if is_retry(&case.dispute, step)? {
            Failure::Waiting { id, reasons: reasons.unwrap_or_default() }
        } else {
            Failure::CannotDispute(format!(
                "a decision on it waits as approval {id}; approve or reject that first"
            ))
        });
    }
    // A claim is one fact for its whole period, so a decision now would also decide outages that are yet to come.
    let contract = contract(present, case.contract.as_str())?;
    let end = contract.period_span(case.period).end;
    if case.dispute.sla_claim && present.time < end {
        return Err(Failure::CannotDispute(format!(
            "uptime is measured over the whole of {}; decide the claim from {} on",
            case.period,
            contract.zone.describe(end)
        )));
    }
    Ok(())
}

/// `None` for a rejection.
fn upheld_amount(
    case: &Case,
    request: &v1::DecideDisputeRequest,
    given: Option<Amount>,
) -> Answer<Option<Amount>> {
    let asked = case.currency.read(&case.dispute.amount)?;
    let refuse = |field, problem: &str, remedy: &str| Err(Invalid::new(problem, remedy).at(field).into());
    match request.state() {
        DisputeState::Rejected if given.is_some() || request.by_correction => {
            refuse("amount", "a rejection credits nothing", "leave it out, or uphold the dispute in part")
        }
        DisputeState::Rejected => Ok(None),
        DisputeState::Upheld if request.by_correction && case.dispute.sla_claim => {
            refuse("by_correction", "a claim is paid by the SLA", "leave it out")
        }
        DisputeState::Upheld if asked == Amount::ZERO => {
            refuse("state", "as the facts stand, the period has earned no credit", "reject the claim")
        }
        DisputeState::Upheld if given > Some(asked) => refuse(
            "amount",
            "it is more than was asked for",
            &format!("give at most {}", case.dispute.amount),
        ),
        DisputeState::Upheld => Ok(Some(given.unwrap_or(asked))),
        _ => refuse("state", "it is no decision", "give upheld, with an amount for a part, or rejected"),
    }
}
