//! The last stage of a bill: prepayments pay what they can of net.

use num_traits::Zero;

use super::line::{Line, drawn_line};
use super::running::Bill;
use crate::reconcile::balances::{Purse, Purses};
use crate::values::{Amount, Instant, Rules, Span};

pub(super) fn draw_prepayments<'a>(mut bill: Bill<'a>, purses: &mut Purses, rules: Rules) -> Bill<'a> {
    for (prepayment, purse) in &mut purses.prepayments {
        let unpaid = payable_before(&bill, purse.valid.end) - bill.money.prepaid;
        let drawable = purse.drawable(bill.contract, prepayment, bill.period).min(purse.balance.closing());
        let drawn = unpaid.min(drawable);
        if drawn > Amount::ZERO {
            purse.balance.used = drawn;
            bill.money.prepaid += drawn;
            bill.lines.push(prepayment_line(purse, unpaid, drawable, rules));
        }
    }
    bill
}

/// The part of net that a prepayment may pay if it expires at `end`. Charges count by when they accrued, a
/// shortfall as its commitment ends, and one-off charges at the end of the period.
pub(super) fn payable_before(bill: &Bill, end: Instant) -> Amount {
    let net = bill.money.net();
    if end >= bill.window.end {
        return net;
    }
    let fallen_due = bill.shortfalls.iter().filter(|(committed_until, _)| *committed_until <= end);
    let shortfall: Amount = fallen_due.map(|(_, amount)| *amount).sum();
    let whole = bill.value_in(bill.window);
    if whole.is_zero() {
        return net.min(shortfall);
    }
    let currency = bill.contract.currency;
    let of_charges = currency.exact(net - bill.money.shortfall - bill.money.one_off);
    let accrued = currency.round(&(of_charges * bill.value_in(Span::new(Instant::EPOCH, end)) / whole));
    (accrued + shortfall).min(net)
}

/// The line for a draw that is already recorded in the purse's balance.
fn prepayment_line(purse: &Purse, unpaid: Amount, drawable: Amount, rules: Rules) -> Line {
    let balance = &purse.balance;
    let is_held_back = drawable < balance.closing() + balance.used;
    // A draft that is read as of an earlier position says what it said then.
    let pays = if rules < Rules::V4 { "Pays net" } else { "Pays what is left after credits" };
    let how = if is_held_back { &format!("{pays} as far as its schedule and refunds allow") } else { pays };

    let unpaid = balance.unit.print(unpaid);
    let drawable = balance.unit.print(drawable);
    let used = balance.unit.print(balance.used);
    drawn_line(purse, balance.used, how)
        .step(format!("{unpaid} of net is unpaid and {drawable} can be drawn. The lesser is {used}."))
}
