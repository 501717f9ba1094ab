//! The two ways in which an upheld dispute is credited: by a fact that the decision writes, or by corrections
//! that were made before it.

use gpuledger_core::Amount;
use gpuledger_core::facts::Change;
use gpuledger_core::reconcile::Readiness;
use gpuledger_ledger::{AsOf, Ledger, Snapshot, Write};

use crate::failure::{Answer, Failure};
use crate::lookup::{Case, Fall, charged, contract};

pub(super) struct Credit {
    pub(super) changes: Vec<Change>,
    /// What the customer gets.
    pub(super) words: String,
    /// Which statement carries it.
    pub(super) statement_words: String,
    /// The part that goes back to a balance.
    pub(super) returned: Amount,
    pub(super) cautions: Vec<String>,
    /// The statement that carries it, if that is issued already.
    pub(super) earlier_statement_number: Option<i64>,
}

pub(super) fn credit_by_remedy(
    ledger: &Ledger,
    present: &Snapshot,
    case: &Case,
    corrected: Fall,
    amount: Amount,
) -> Answer<Credit> {
    let period = case.period;
    let write = Write { changes: Vec::from_iter(case.remedy(present, Some(amount))?), ..Write::default() };
    let (_, sides) = ledger.preview(&write, present.time)?;
    let [before, after] = [case.money_in(&sides[0])?, case.money_in(&sides[1])?];
    case.check_credits(amount, before, after)?;

    let mut cautions = Vec::new();
    let returned = amount - (before.due() - after.due());
    if returned > Amount::ZERO {
        let to_free_credit = before.free_credits - after.free_credits;
        cautions = case.doubtful_returns(amount, sides.each_ref(), to_free_credit)?;
    }
    if corrected.most > Amount::ZERO {
        cautions.push(format!(
            "It comes on top of {}, by which corrections have lowered {period} already. If they settle it, \
             uphold it by correction.",
            case.in_words(corrected.most)
        ));
    }
    Ok(Credit {
        changes: write.changes,
        words: format!("The customer is credited {} for {period}.", case.in_words(amount)),
        statement_words: statement_in_words(case, &sides[1], waiting_note(case, &sides[1])?),
        returned,
        cautions,
        earlier_statement_number: None,
    })
}

pub(super) fn credit_by_correction(
    ledger: &Ledger,
    present: &Snapshot,
    case: &Case,
    corrected: Fall,
    amount: Amount,
) -> Answer<Credit> {
    let period = case.period;
    if corrected.most < amount {
        return Err(Failure::CannotDispute(format!(
            "corrections have lowered {period} by {} since the customer saw it; uphold no more than that, or correct the facts first",
            case.currency.print(corrected.most.max(Amount::ZERO))
        )));
    }

    let mut cautions = Vec::new();
    if corrected.net < amount {
        cautions.push(format!(
            "Records have been added to {period} too, and with them it is only {} lower than the customer saw it.",
            case.in_words(corrected.net.max(Amount::ZERO))
        ));
    }
    let as_seen = AsOf { position: Some(case.seen_at(present)), time: Some(present.time) };
    let seen = ledger.snapshot(as_seen, present.time)?;
    let [before, after] = [case.money_in(&seen)?, case.money_in(present)?];
    let fall = charged(before) - charged(after);
    let returned = (fall - (before.due() - after.due())).min(amount);
    if returned > Amount::ZERO {
        cautions.extend(case.doubtful_returns(fall, [&seen, present], Amount::ZERO)?);
    }

    let note = waiting_note(case, present)?;
    let is_waiting = note.is_some_and(|note| note.corrects_period);
    let last_carrier = case.statements_after(present, 0).last().transpose()?;
    Ok(Credit {
        changes: Vec::new(),
        words: format!("Corrections have lowered {period} already, and nothing is added."),
        statement_words: statement_in_words(case, present, note),
        returned,
        cautions,
        earlier_statement_number: last_carrier.filter(|_| !is_waiting),
    })
}

/// The statement of corrections that the contract would be issued.
#[derive(Clone, Copy)]
struct WaitingNote {
    due: Amount,
    /// Whether it corrects the dispute's period.
    corrects_period: bool,
}

/// `None` if no correction waits, or if the dispute's period is still a draft.
fn waiting_note(case: &Case, snapshot: &Snapshot) -> Answer<Option<WaitingNote>> {
    if !case.is_closed(snapshot) {
        return Ok(None);
    }
    let reconciler = snapshot.reconciler();
    let Readiness::Ready(note, ..) =
        reconciler.readiness_to_correct(contract(snapshot, case.contract.as_str())?)?
    else {
        return Ok(None);
    };
    let corrects_period = note.corrections.iter().any(|each| each.period == case.period);
    Ok(Some(WaitingNote { due: note.total.money.due(), corrects_period }))
}

fn statement_in_words(case: &Case, snapshot: &Snapshot, note: Option<WaitingNote>) -> String {
    match note {
        Some(WaitingNote { due, .. }) => format!(
            "A statement of all the contract's waiting corrections is issued, with {} {} the customer.",
            case.in_words(due.max(-due)),
            if due > Amount::ZERO { "due from" } else { "owed to" }
        ),
        None if case.is_closed(snapshot) => "No correction waits, so no credit note is issued.".to_owned(),
        None => format!("It comes off the statement for {}, which is still a draft.", case.period),
    }
}
