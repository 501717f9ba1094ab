//! What a promise to spend adds to a period.

use super::bill::Bill;
use super::lines::{Line, LineKind, rounded};
use super::wallet::Purse;
use crate::exact::{self, Exact};
use crate::facts::Commitment;
use crate::{Amount, describe_duration};

impl Bill<'_> {
    /// Counts the period's spend against the commitment, and returns its top-up and its true-up.
    pub(super) fn shortfall_lines(&self, commitment: &Commitment, purse: &mut Purse) -> Vec<Line> {
        let Some(part) = purse.valid.overlap(self.window) else { return Vec::new() };
        let (currency, id, balance) = (self.contract.currency, commitment.id.as_str(), &mut purse.balance);
        // Undelivered hours count as spent, or the commitment would bill them after all.
        let spend = if part == self.window {
            self.money.gross + self.money.undelivered
        } else {
            let values = self
                .charges
                .iter()
                .map(|it| it.value_in(part) + it.tranche_value(|it| &it.undelivered, part));
            currency.round(&values.sum::<Exact>())
        };
        let (month, monthly) =
            (self.contract.period_span(self.period), commitment.monthly_minimum.unwrap_or_default());
        let minimum =
            exact::from_decimal(monthly) * exact::fraction(part.length().into(), month.length().into());
        let top_up = (currency.round(&minimum) - spend).max(Amount::ZERO);
        let left = balance.closing();
        balance.used = left.min(spend + top_up);
        let true_up = if purse.valid.end <= self.window.end { balance.closing() } else { Amount::ZERO };
        balance.used += true_up;

        let print = |amount: Amount| currency.print(amount);
        let (monthly, total) =
            (currency.print_rate(monthly), currency.print_rate(commitment.amount.unwrap_or_default()));
        let [part_length, month_length] = [part, month].map(|span| describe_duration(span.length()));
        let clause = format!("At least {monthly} is spent in a whole period.");
        let topping =
            Line::new(LineKind::MonthlyMinimum, &[id], top_up, format!("Monthly minimum: {id}"), clause)
                .step(format!(
                    "{monthly} × {part_length} ÷ {month_length} = {}.",
                    rounded(currency, &minimum)
                ))
                .step(format!("Less the {} spent or not delivered = {}.", print(spend), print(top_up)));
        let clause = format!("At least {total} is spent from {} to {}.", purse.valid.start, purse.valid.end);
        let truing =
            Line::new(LineKind::TrueUp, &[id], true_up, format!("True-up: {id}"), clause).step(format!(
                "{} was left to spend, less this period's {} = {}.",
                print(left),
                print(spend + top_up),
                print(true_up)
            ));
        let lines = [topping, truing].into_iter().filter(|line| line.amount > Amount::ZERO);
        lines.map(|line| line.resting_on([purse.fact.clone()])).collect()
    }
}
