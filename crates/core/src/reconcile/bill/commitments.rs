//! The stage that bills shortfalls: what a contract promised to spend and did not.

use super::line::{Line, LineKind, rounded};
use super::running::Bill;
use crate::facts::Commitment;
use crate::reconcile::balances::{Purse, Purses};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Span, describe_duration};

pub(super) fn add_shortfalls<'a>(mut bill: Bill<'a>, purses: &mut Purses) -> Bill<'a> {
    for (commitment, purse) in &mut purses.commitments {
        for line in shortfall_lines(&bill, commitment, purse) {
            bill.money.shortfall += line.amount;
            bill.shortfalls.push((purse.valid.end.min(bill.window.end), line.amount));
            bill.lines.push(line);
        }
    }
    bill
}

/// Counts the period's spend against the commitment's balance. Returns the lines for its top-up and its
/// true-up, leaving out any that is 0.
fn shortfall_lines(bill: &Bill, commitment: &Commitment, purse: &mut Purse) -> Vec<Line> {
    let Some(committed) = purse.valid.overlap(bill.window) else { return Vec::new() };
    let currency = bill.contract.currency;
    let spend = spend_in(bill, committed);

    // The top-up raises the spend to the monthly minimum, which is prorated by the committed time.
    let month = bill.contract.period_span(bill.period);
    let monthly = commitment.monthly_minimum.unwrap_or_default();
    let minimum =
        exact::from_decimal(monthly) * exact::fraction(committed.length().into(), month.length().into());
    let top_up = (currency.round(&minimum) - spend).max(Amount::ZERO);

    // The true-up bills whatever is left to spend once the commitment has ended.
    let balance = &mut purse.balance;
    let left = balance.closing();
    balance.used = left.min(spend + top_up);
    let has_ended = purse.valid.end <= bill.window.end;
    let true_up = if has_ended { balance.closing() } else { Amount::ZERO };
    balance.used += true_up;

    let id = commitment.id.as_str();
    let print = |amount: Amount| currency.print(amount);
    let mut lines = Vec::new();
    if top_up > Amount::ZERO {
        let monthly = currency.print_rate(monthly);
        let committed_length = describe_duration(committed.length());
        let month_length = describe_duration(month.length());
        let clause = format!("At least {monthly} is spent in a whole period.");
        let line =
            Line::new(LineKind::MonthlyMinimum, &[id], top_up, format!("Monthly minimum: {id}"), clause)
                .step(format!(
                    "{monthly} × {committed_length} ÷ {month_length} = {}.",
                    rounded(currency, &minimum)
                ))
                .step(format!("Less the {} spent or not delivered = {}.", print(spend), print(top_up)));
        lines.push(line.resting_on([purse.fact.clone()]));
    }
    if true_up > Amount::ZERO {
        let total = currency.print_rate(commitment.amount.unwrap_or_default());
        let [start, end] = [purse.valid.start, purse.valid.end].map(|time| bill.contract.zone.describe(time));
        let clause = format!("At least {total} is spent from {start} to {end}.");
        let step = format!(
            "{} was left to spend, less this period's {} = {}.",
            print(left),
            print(spend + top_up),
            print(true_up)
        );
        let line = Line::new(LineKind::TrueUp, &[id], true_up, format!("True-up: {id}"), clause).step(step);
        lines.push(line.resting_on([purse.fact.clone()]));
    }
    lines
}

/// What counts as spent in `committed`, which is all or part of the bill's window. Undelivered hours
/// count, or the commitment would bill them after all.
fn spend_in(bill: &Bill, committed: Span) -> Amount {
    if committed == bill.window {
        return bill.money.gross + bill.money.undelivered;
    }
    let undelivered =
        bill.charges.iter().map(|charges| charges.tranche_value(|tranche| &tranche.undelivered, committed));
    bill.contract.currency.round(&(bill.value_in(committed) + undelivered.sum::<Exact>()))
}
