//! The stage that adds one-off charges.

use super::line::{Line, LineKind};
use super::running::Bill;
use crate::book::{Book, only};
use crate::facts::{Charge, Contract, FactName};

pub(super) fn add_one_off_charges<'a>(mut bill: Bill<'a>, book: &Book) -> Bill<'a> {
    let contract = bill.contract;
    for (name, charge) in only!(Charge, book.grants(&contract.id)) {
        if contract.nearest_period(charge.period) == Some(bill.period) {
            let line = one_off_line(contract, name, charge);
            bill.money.one_off += line.amount;
            bill.lines.push(line);
        }
    }
    bill
}

fn one_off_line(contract: &Contract, name: &FactName, charge: &Charge) -> Line {
    let why = if charge.reason.is_empty() { charge.id.as_str() } else { &charge.reason };
    let clause = format!("A one-off charge for {}. It is in no ratio.", charge.period);
    let amount = contract.currency.amount(charge.amount);
    Line::new(LineKind::Charge, &[charge.id.as_str()], amount, format!("Charge: {why}"), clause)
        .resting_on([name.clone()])
}
