//! Upholds or rejects a dispute, or says what that would do.

use gpuledger_api::clock;
use gpuledger_api::v1::{self, DisputeAction, DisputeState, DisputeStep};
use gpuledger_core::reconcile::{Money, Readiness};
use gpuledger_core::{Amount, Invalid};
use gpuledger_ledger::{Ledger, Snapshot};
use gpuledger_render::sheet::grouped;

use super::opening::read_amount;
use super::steps::{check_step, check_undecided, heading_of, is_retry, write_of};
use super::view::Case;
use crate::approvals::Approvals;
use crate::failure::{Answer, Failure};
use crate::lookup::{contract, snapshot};

/// The answer has no dispute yet, since its credit note is still to be issued.
pub(crate) fn decide(
    ledger: &Ledger,
    approvals: &Approvals,
    request: v1::DecideDisputeRequest,
) -> Answer<v1::DecideDisputeResponse> {
    let mut step = DisputeStep {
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
    if case.dispute.is_decided() && is_retry(&case.dispute, &step)? {
        return Ok(v1::DecideDisputeResponse::default());
    }
    check_can_decide(ledger, &present, &case, &step)?;

    let Some(amount) = upheld_amount(&case, &request)? else {
        step.set_action(DisputeAction::Rejected);
        let changes = Vec::from_iter(case.remedy(&present, None)?);
        if !request.validate_only {
            ledger.write(write_of(heading_of(&case.dispute), step, changes), clock::now())?;
        }
        let effects = Vec::from_iter(request.validate_only.then(|| "No amount changes.".to_owned()));
        return Ok(v1::DecideDisputeResponse { effects, ..Default::default() });
    };
    let is_whole = amount == case.currency.read(&case.dispute.amount)?;
    step.set_action(if is_whole { DisputeAction::Upheld } else { DisputeAction::PartlyUpheld });
    step.amount = Some(case.currency.print(amount));

    let corrected =
        if case.dispute.sla_claim { Amount::ZERO } else { case.corrected_since_opening(ledger, &present)? };
    if request.by_correction && corrected < amount {
        return Err(Failure::CannotDispute(format!(
            "corrected facts have lowered {} by {} since the dispute was opened; uphold no more than that, or correct the facts first",
            case.period,
            case.currency.print(corrected)
        )));
    }
    let remedy = if request.by_correction { None } else { case.remedy(&present, Some(amount))? };
    let write = write_of(heading_of(&case.dispute), step, Vec::from_iter(remedy));
    let (_, [before, after]) = ledger.preview(&write, present.time)?;
    let money = [case.money_in(&before)?, case.money_in(&after)?];
    if !request.by_correction {
        case.check_credits(amount, money[0], money[1])?;
    }

    let verdict = approvals.verdict_on_upholding(ledger, &write, (case.currency, amount))?;
    if request.validate_only {
        let mut effects = credit_in_words(&case, amount, (corrected, request.by_correction), money);
        effects.push(statement_in_words(&case, &after)?);
        return Ok(v1::DecideDisputeResponse { dispute: None, effects, approval_reasons: verdict.reasons });
    }
    Approvals::write_or_propose(&turn, ledger, write, verdict)?;
    Ok(v1::DecideDisputeResponse::default())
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
fn upheld_amount(case: &Case, request: &v1::DecideDisputeRequest) -> Answer<Option<Amount>> {
    let asked = case.currency.read(&case.dispute.amount)?;
    let given = read_amount(request.amount.clone(), case.currency)?;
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

fn credit_in_words(
    case: &Case,
    amount: Amount,
    (corrected, is_by_correction): (Amount, bool),
    [before, after]: [Money; 2],
) -> Vec<String> {
    let print = |amount| format!("{} {}", grouped(&case.currency.print(amount)), case.currency);
    let period = case.period;
    if is_by_correction {
        return vec![format!(
            "Corrected facts have lowered {period} by {} already, and nothing is added.",
            print(corrected)
        )];
    }

    let mut effects = vec![format!("The customer is credited {} for {period}.", print(amount))];
    let to_balances = amount - (before.due() - after.due());
    if to_balances > Amount::ZERO {
        effects.push(format!(
            "{} of that goes back to the credit or prepayment that paid for it.",
            print(to_balances)
        ));
    }
    if corrected > Amount::ZERO {
        effects.push(format!(
            "This comes on top of {}, by which corrected facts have lowered {period} since the dispute was opened.",
            print(corrected)
        ));
    }
    effects
}

/// Which statement will carry the credit, given the ledger `after` the decision.
fn statement_in_words(case: &Case, after: &Snapshot) -> Answer<String> {
    if after.book.closed_periods(&case.contract).iter().all(|closed| closed.period < case.period) {
        return Ok(format!("It comes off the statement for {}, which is still a draft.", case.period));
    }
    let reconciler = after.reconciler();
    let Readiness::Ready(note, ..) =
        reconciler.readiness_to_correct(contract(after, case.contract.as_str())?)?
    else {
        return Ok("No correction waits, so no credit note is issued.".to_owned());
    };
    let due = note.total.money.due();
    let amount = grouped(&case.currency.print(due.max(-due)));
    let side = if due > Amount::ZERO { "due from" } else { "owed to" };
    Ok(format!(
        "A statement of all the contract's waiting corrections is issued, with {amount} {} {side} the customer.",
        case.currency
    ))
}
