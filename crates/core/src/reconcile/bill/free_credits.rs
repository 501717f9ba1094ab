//! The stage that burns free credits against the charges that are left.

use num_traits::{Signed, Zero};

use super::line::{Line, drawn_line, rounded, unrounded};
use super::running::Bill;
use crate::facts::Credit;
use crate::reconcile::balances::{Purse, Purses, Uncovered};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Model, Zone};

pub(super) fn burn_free_credits<'a>(mut bill: Bill<'a>, purses: &mut Purses) -> Bill<'a> {
    for (line, weights) in free_credit_lines(&bill, purses) {
        bill.deduct(line, |money| &mut money.free_credits, &weights);
    }
    bill
}

/// Draws on each credit in turn. Returns a line for each credit that covered anything, with the value
/// that it covered of each model, and then of the items.
fn free_credit_lines(bill: &Bill, purses: &mut Purses) -> Vec<(Line, Vec<Exact>)> {
    if purses.credits.is_empty() {
        return Vec::new();
    }
    let currency = bill.contract.currency;
    let left = bill.money.net();
    let charged = bill.value_in(bill.window);
    if charged.is_zero() || left <= Amount::ZERO {
        return Vec::new();
    }

    // Nothing is credited twice: the credits see the charges shrunk by what is already taken off.
    let value_scale = currency.exact(left) / &charged;
    // Hours shrink too, but against the rounded gross, so the scale is exactly 1 where nothing was taken off.
    let hours_scale = currency.exact(left) / currency.exact(bill.money.gross);

    let mut uncovered = Uncovered::new(&bill.charges, &bill.items, bill.window);
    // The credits are rounded as a running total, so that together they never exceed what is left.
    let mut running = exact::zero();
    let mut rounded_so_far = Amount::ZERO;
    let mut lines = Vec::new();
    for (credit, purse) in &mut purses.credits {
        let unit = purse.balance.unit;
        let scale = if credit.is_in_hours { &hours_scale } else { &value_scale };
        // `uncovered` holds the charges unscaled, so the balance is scaled the other way.
        let limit = unit.exact(purse.balance.closing()) / scale;
        let taken = uncovered.take(credit, purse.valid, limit);
        let weights: Vec<Exact> = taken.iter().map(|of_model| of_model.accrual.value.clone()).collect();
        let value: Exact = weights.iter().sum();
        let hours: Exact = taken.iter().map(|of_model| &of_model.accrual.hours).sum();
        if !hours.is_positive() && !value.is_positive() {
            continue;
        }

        let scaled_value = &value * &value_scale;
        running += &scaled_value;
        let amount = currency.round(&running) - rounded_so_far;
        purse.balance.used = if credit.is_in_hours { unit.round(&(&hours * &hours_scale)) } else { amount };

        let and_items = if weights.last().is_some_and(Signed::is_positive) { " and other items" } else { "" };
        let mut line = credit_line(credit, purse, amount, &bill.contract.zone)
            .step(format!(
                "It covers {} GPU-hours{and_items}, charged {}.",
                unrounded(&hours),
                unrounded(&value)
            ))
            .step(format!(
                "× {} left after other credits ÷ {} of all charges = {}.",
                currency.print(left),
                unrounded(&charged),
                unrounded(&scaled_value)
            ))
            .step(format!(
                "With the grants before it, {}; less their {} = {}.",
                rounded(currency, &running),
                currency.print(rounded_so_far),
                currency.print(amount)
            ));
        for (charges, of_model) in bill.charges.iter().zip(taken) {
            if let Some(span) = of_model.span {
                line.covered.push((charges.model.clone(), span, of_model.accrual.hours));
            }
        }
        if credit.is_in_hours {
            line.hours = Some(hours);
        }

        rounded_so_far += amount;
        lines.push((line, weights));
    }
    lines
}

fn credit_line(credit: &Credit, purse: &Purse, amount: Amount, zone: &Zone) -> Line {
    let models: Vec<&str> = credit.models.iter().map(Model::as_str).collect();
    let what = if credit.overage_only { "charges for use on demand" } else { "charges" };
    let on = if models.is_empty() { String::new() } else { format!(" on {}", models.join(", ")) };
    let until =
        purse.valid.end.bounded().map_or(String::new(), |end| format!(" until {}", zone.describe(end)));
    drawn_line(
        purse,
        amount,
        &format!("Covers the earliest {what}{on} from {}{until}", zone.describe(purse.valid.start)),
    )
}
