//! The first stage of a bill: the charges, rounded into lines, and the gross that they add up to.

use super::hour_lines::charge_lines;
use super::item_lines::item_lines;
use super::running::{Bill, MoneyField};
use crate::figures::Money;
use crate::reconcile::context::Context;
use crate::reconcile::holdings::Holdings;
use crate::reconcile::pricing::{Charges, item_charges, period_charges, priced};
use crate::reconcile::sla::SwapDoubts;
use crate::values::Period;
use crate::values::exact::{self, Exact};

/// The bill of a period that the contract does not bill.
pub(crate) fn empty_bill<'a>(holdings: &Holdings<'a>, period: Period) -> Bill<'a> {
    Bill {
        contract: holdings.contract,
        period,
        window: holdings.window(period),
        charges: Vec::new(),
        items: Vec::new(),
        lines: Vec::new(),
        money: Money::default(),
        money_by_model: Vec::new(),
        balances: Vec::new(),
        claim: None,
        shortfalls: Vec::new(),
        swap_doubts: SwapDoubts::default(),
    }
}

/// Starts a bill from the period's charges.
pub(super) fn gross_bill<'a>(context: &Context, holdings: &'a Holdings<'a>, period: Period) -> Bill<'a> {
    let book = context.book;
    let contract = holdings.contract;
    let mut bill = Bill {
        charges: period_charges(context, holdings, period),
        items: item_charges(context, holdings, period),
        ..empty_bill(holdings, period)
    };
    let window = bill.window;

    for charges in &bill.charges {
        let lines = charge_lines(book, contract, charges);
        let undelivered = charges.tranche_value(|tranche| &tranche.undelivered, window);
        let money = Money {
            gross: lines.iter().map(|line| line.amount).sum(),
            undelivered: contract.currency.round(&undelivered),
            ..Money::default()
        };
        bill.money += money;
        bill.money_by_model.push(money);
        bill.lines.extend(lines);
    }

    for line in bill.items.iter().flat_map(|charges| item_lines(contract, charges)) {
        let amount = line.amount;
        bill.money += Money { gross: amount, items: amount, items_net: amount, ..Money::default() };
        bill.lines.push(line);
    }

    let discount = |charges: &Charges| charges.list_value() - charges.value_in(window);
    let support_cost = |charges: &Charges| priced(charges.billable_in(window), contract.support_cost);
    set_rounded(&mut bill, |money| &mut money.discount, discount);
    set_rounded(&mut bill, |money| &mut money.spare_list_value, Charges::spare_list_value);
    set_rounded(&mut bill, |money| &mut money.support_cost, support_cost);
    bill
}

/// Sets an amount that has no line. The models' values are rounded as a running total, so that they
/// add up to the rounded whole.
fn set_rounded<'a>(bill: &mut Bill<'a>, field: MoneyField, value: impl Fn(&Charges<'a>) -> Exact) {
    let mut running = exact::zero();
    for (charges, money) in bill.charges.iter().zip(&mut bill.money_by_model) {
        running += value(charges);
        let total = bill.contract.currency.round(&running);
        *field(money) = total - *field(&mut bill.money);
        *field(&mut bill.money) = total;
    }
}
