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
        let what = format!("the opening balance of {}", before.id);
        check_equal(before.unit, &what, opening, before.closing())?;
    }
    Ok(())
}

/// What makes two periods' balances the same one.
fn identity(balance: &Balance) -> (&str, &FactId, bool) {
    (balance.kind.as_str(), &balance.id, balance.unit == Currency::GPU_HOURS)
}

#[cfg(test)]
mod tests {
    use gpuledger_api::fields::stamp;
    use gpuledger_api::statement_message;
    use gpuledger_testkit::worlds::{World, beginning};

    use super::*;

    fn statements(world: &World) -> Vec<v1::Statement> {
        let mut all = Vec::new();
        world.each_statement(&world.series, |draft| {
            all.push(v1::Statement {
                number: Some(1),
                close_time: stamp(beginning()),
                ..statement_message(draft, 1)
            });
        });
        all
    }

    fn check(statement: &v1::Statement, previous: Option<&v1::Statement>) -> Result<()> {
        let figures = |statement: &v1::Statement| Closed::try_from(statement.clone()).unwrap();
        check_invariants(statement, &figures(statement), previous.map(figures).as_ref())
    }

    fn assert_refused(statement: &v1::Statement, previous: Option<&v1::Statement>, words: &str) {
        let message = check(statement, previous).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }

    /// Puts a digit in front, which changes any amount.
    fn spoil(amount: &mut String) {
        amount.insert(usize::from(amount.starts_with('-')), '1');
    }

    #[test]
    fn honest_statements_pass() {
        for world in (0..100).map(World::new) {
            let all = statements(&world);
            for (index, statement) in all.iter().enumerate() {
                let previous = all[..index].last().filter(|before| before.contract == statement.contract);
                check(statement, previous).unwrap();
            }
        }
    }

    #[test]
    fn each_broken_invariant_is_named() {
        let mut all = (0..100).flat_map(|seed| statements(&World::new(seed)));
        let is_left =
            |balance: &v1::Balance| balance.closing != balance.opening && !balance.closing.starts_with('0');
        let has_lines_and_balance = |statement: &v1::Statement| {
            !statement.lines.is_empty() && statement.balances.first().is_some_and(is_left)
        };
        let honest = all.find(has_lines_and_balance).unwrap();
        let spoiled = |change: fn(&mut v1::Statement)| {
            let mut statement = honest.clone();
            change(&mut statement);
            statement
        };
        assert_refused(&spoiled(|copy| spoil(&mut copy.lines[0].amount)), None, "the sum of its lines");
        assert_refused(
            &spoiled(|copy| spoil(&mut copy.money.as_mut().unwrap().gross)),
            None,
            "the amount due",
        );
        assert_refused(
            &spoiled(|copy| copy.corrections.push(correction_of(copy))),
            None,
            "the sum of its corrections",
        );
        assert_refused(
            &spoiled(|copy| spoil(&mut copy.hours.as_mut().unwrap().idle)),
            None,
            "Billable hours",
        );
        assert_refused(&spoiled(|copy| spoil(&mut copy.balances[0].used)), None, "the closing balance");
        assert_refused(&honest, Some(&honest), "the opening balance");
    }

    /// A correction that none of the statement's totals include.
    fn correction_of(statement: &v1::Statement) -> v1::Correction {
        let mut money = statement.money.clone().unwrap();
        spoil(&mut money.gross);
        v1::Correction {
            period: statement.period.clone(),
            hours: statement.hours.clone(),
            money: Some(money),
            ..Default::default()
        }
    }
}
