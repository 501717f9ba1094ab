//! What must hold of a statement before it is signed. A signed statement can never be changed, so a bug in the
//! rules must stop here. The checks read the printed figures, as a customer would.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::reconcile::{Balance, HourKind, PrintedHours};
use gpuledger_core::{Amount, Closed, Currency, FactId};

use crate::error::{Error, Result};

/// Each figure is rounded by itself, by up to half of its last digit, and an identity has up to seven figures.
const ROUNDING_SLACK_HOURS: &str = "0.000003";

/// `previous` is the contract's last closed statement.
pub(super) fn check_invariants(
    statement: &v1::Statement,
    figures: &Closed,
    previous: Option<&Closed>,
) -> Result<()> {
    let checked = check_money(statement, figures)
        .and_then(|()| check_hours(&figures.issued.hours))
        .and_then(|()| check_balances(statement, figures, previous));
    checked.map_err(|problem| {
        Error::Unsound(format!(
            "the statement of {} for {} was not signed, because {problem}; nothing was closed. \
             This is a bug in gpuledger: report it with the draft statement, and close other contracts with --contract",
            figures.contract, figures.period
        ))
    })
}

/// The error completes the sentence "it was not signed, because".
type Checked<T = ()> = std::result::Result<T, String>;

fn read(unit: Currency, printed: &str) -> Checked<Amount> {
    unit.read(printed).map_err(|_| format!("{printed:?} is not an amount"))
}

fn check_equal(unit: Currency, what: &str, found: Amount, expected: Amount) -> Checked {
    if found == expected {
        return Ok(());
    }
    Err(format!("{what} is {} where it should be {}", unit.print(found), unit.print(expected)))
}

fn check_money(statement: &v1::Statement, figures: &Closed) -> Checked {
    let currency = figures.currency;
    let money = &figures.issued.money;
    let printed_due = read(currency, statement.money.as_ref().map_or("", |money| &money.due))?;
    check_equal(currency, "the amount due", printed_due, money.due())?;

    let lines = statement.lines.iter().map(|line| read(currency, &line.amount)).sum::<Checked<Amount>>()?;
    check_equal(currency, "the sum of its lines", lines, printed_due)?;

    let corrections = figures.corrections.iter().map(|(_, change)| change.money.due()).sum();
    check_equal(currency, "the sum of its corrections", corrections, money.corrections)
}

fn check_hours(hours: &PrintedHours) -> Checked {
    use HourKind::*;
    let identities: [(HourKind, &[HourKind]); 5] = [
        (Reserved, &[ReservedUsed, ReservedUnused]),
        (Allocated, &[ReservedUsed, Overage]),
        (Billable, &[Reserved, Overage, Rounding]),
        (Billable, &[Active, Idle, Down, Unobserved, ReservedUnused, Rounding]),
        (Available, &[Billable, Spare]),
    ];
    let slack = read(Currency::GPU_HOURS, ROUNDING_SLACK_HOURS)?;
    for (whole, parts) in identities {
        let sum: Amount = parts.iter().map(|part| hours[*part]).sum();

        if sum < hours[whole] - slack || sum > hours[whole] + slack {
            let [sum, total] = [sum, hours[whole]].map(|hours| Currency::GPU_HOURS.print(hours));
            return Err(format!("its {whole:?} hours are {total}, while {parts:?} add up to {sum}"));
        }
    }
    Ok(())
}

fn check_balances(statement: &v1::Statement, figures: &Closed, previous: Option<&Closed>) -> Checked {
    for (printed, balance) in statement.balances.iter().zip(&figures.balances) {
        let what = format!("the closing balance of {}", balance.id);
        check_equal(balance.unit, &what, read(balance.unit, &printed.closing)?, balance.closing())?;
    }
    let openings: BTreeMap<_, Amount> =
        figures.balances.iter().map(|balance| (identity(balance), balance.opening)).collect();
    for before in previous.iter().flat_map(|closed| &closed.balances) {
        let opening = openings.get(&identity(before)).copied().unwrap_or_default();
        check_equal(
            before.unit,
            &format!("the opening balance of {}", before.id),
            opening,
            before.closing(),
        )?;
    }
    Ok(())
}

/// What makes two periods' balances the same one.
fn identity(balance: &Balance) -> (&str, &FactId, bool) {
    (balance.kind.as_str(), &balance.id, balance.unit == Currency::GPU_HOURS)
}
