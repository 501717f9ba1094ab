//! The last stage of a bill: prepayments pay what they can of net.

use super::line::{Line, drawn_line};
use super::running::Bill;
use crate::reconcile::balances::{Purse, Wallet};
use crate::values::Amount;

pub(super) fn draw_prepayments<'a>(mut bill: Bill<'a>, wallet: &mut Wallet) -> Bill<'a> {
    for (prepayment, purse) in &mut wallet.prepayments {
        let unpaid = bill.money.net() - bill.money.prepaid;
        let drawable = purse.drawable(bill.contract, prepayment, bill.period).min(purse.balance.closing());
        let drawn = unpaid.min(drawable);
        if drawn > Amount::ZERO {
            purse.balance.used = drawn;
            bill.money.prepaid += drawn;
            bill.lines.push(prepayment_line(purse, unpaid, drawable));
        }
    }
    bill
}

/// The line for a draw that is already recorded in the purse's balance.
fn prepayment_line(purse: &Purse, unpaid: Amount, drawable: Amount) -> Line {
    let balance = &purse.balance;
    let is_held_back = drawable < balance.closing() + balance.used;
    let how = if is_held_back { "Pays net as far as its schedule and refunds allow" } else { "Pays net" };

    let unpaid = balance.unit.print(unpaid);
    let drawable = balance.unit.print(drawable);
    let used = balance.unit.print(balance.used);
    drawn_line(purse, balance.used, how)
        .step(format!("{unpaid} of net is unpaid and {drawable} can be drawn. The lesser is {used}."))
}
