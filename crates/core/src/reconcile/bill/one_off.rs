//! The stage that adds one-off charges.

use super::line::{Line, LineKind};
use super::running::Bill;
use crate::book::{Book, only};
use crate::facts::{Charge, Contract, FactName};
use crate::values::Rules;

pub(super) fn add_one_off_charges<'a>(mut bill: Bill<'a>, book: &Book) -> Bill<'a> {
    let contract = bill.contract;
    for (name, charge) in only!(Charge, book.grants(&contract.id)) {
        if contract.nearest_period(charge.period) == Some(bill.period) {
            let line = one_off_line(contract, name, charge, book.rules());
            bill.money.one_off += line.amount;
            bill.lines.push(line);
        }
    }
    bill
}

fn one_off_line(contract: &Contract, name: &FactName, charge: &Charge, rules: Rules) -> Line {
    let why = if charge.reason.is_empty() { charge.id.as_str() } else { &charge.reason };
    let mut clause = format!("A one-off charge for {}.", charge.period);
    // A draft that is read as of an earlier position says what it said then.
    if rules < Rules::V4 {
        clause += " It is in no ratio.";
    }
    let amount = contract.currency.amount(charge.amount);
    Line::new(LineKind::Charge, &[charge.id.as_str()], amount, format!("Charge: {why}"), clause)
        .resting_on([name.clone()])
}
