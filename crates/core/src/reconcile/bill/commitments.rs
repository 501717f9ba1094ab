//! The stage that bills what a promise to spend has fallen short by.

use super::line::{Line, LineKind, rounded};
use super::running::Bill;
use crate::facts::Commitment;
use crate::reconcile::balances::{Purse, Wallet};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, describe_duration};

pub(super) fn add_shortfalls<'a>(mut bill: Bill<'a>, wallet: &mut Wallet) -> Bill<'a> {
    for (commitment, purse) in &mut wallet.commitments {
        for line in shortfall_lines(&bill, commitment, purse) {
            bill.money.shortfall += line.amount;
            bill.lines.push(line);
        }
    }
    bill
}

/// Counts the period's spend against the commitment, and returns its top-up and its true-up.
fn shortfall_lines(bill: &Bill, commitment: &Commitment, purse: &mut Purse) -> Vec<Line> {
    let Some(part) = purse.valid.overlap(bill.window) else { return Vec::new() };
    let (currency, id, balance) = (bill.contract.currency, commitment.id.as_str(), &mut purse.balance);
    // Undelivered hours count as spent, or the commitment would bill them after all.
    let spend = if part == bill.window {
        bill.money.gross + bill.money.undelivered
    } else {
        let values =
            bill.charges.iter().map(|it| it.value_in(part) + it.tranche_value(|it| &it.undelivered, part));
        currency.round(&values.sum::<Exact>())
    };
    let (month, monthly) =
        (bill.contract.period_span(bill.period), commitment.monthly_minimum.unwrap_or_default());
    let minimum = exact::from_decimal(monthly) * exact::fraction(part.length().into(), month.length().into());
    let top_up = (currency.round(&minimum) - spend).max(Amount::ZERO);
    let left = balance.closing();
    balance.used = left.min(spend + top_up);
    let true_up = if purse.valid.end <= bill.window.end { balance.closing() } else { Amount::ZERO };
    balance.used += true_up;

    let print = |amount: Amount| currency.print(amount);
    let (monthly, total) =
        (currency.print_rate(monthly), currency.print_rate(commitment.amount.unwrap_or_default()));
    let [part_length, month_length] = [part, month].map(|span| describe_duration(span.length()));
    let clause = format!("At least {monthly} is spent in a whole period.");
    let topping =
        Line::new(LineKind::MonthlyMinimum, &[id], top_up, format!("Monthly minimum: {id}"), clause)
            .step(format!("{monthly} × {part_length} ÷ {month_length} = {}.", rounded(currency, &minimum)))
            .step(format!("Less the {} spent or not delivered = {}.", print(spend), print(top_up)));
    let clause = format!("At least {total} is spent from {} to {}.", purse.valid.start, purse.valid.end);
    let truing = Line::new(LineKind::TrueUp, &[id], true_up, format!("True-up: {id}"), clause).step(format!(
        "{} was left to spend, less this period's {} = {}.",
        print(left),
        print(spend + top_up),
        print(true_up)
    ));
    let lines = [topping, truing].into_iter().filter(|line| line.amount > Amount::ZERO);
    lines.map(|line| line.resting_on([purse.fact.clone()])).collect()
}
