//! The last stage of a bill under a wallet: it pays all of net, and goes into debt if it must.

use super::line::{Line, LineKind};
use super::prepayments::payable_before;
use super::running::Bill;
use crate::facts::Prepayment;
use crate::reconcile::balances::Purse;
use crate::values::Amount;

/// `rest` is what the wallet has beside its `top_ups`.
pub(super) fn draw_wallet<'a>(
    mut bill: Bill<'a>,
    top_ups: &mut [(&Prepayment, Purse)],
    rest: &mut Purse,
) -> Bill<'a> {
    let net = bill.money.net();
    let debt = (-rest.balance.closing()).max(Amount::ZERO);
    let before: Amount =
        top_ups.iter().map(|(_, purse)| purse).chain([&*rest]).map(|purse| purse.balance.closing()).sum();

    let mut paid = Amount::ZERO;
    let mut facts = vec![rest.fact.clone()];
    // What is left of a top-up that has expired is there only to be refunded.
    for (_, purse) in top_ups.iter_mut().filter(|(_, purse)| purse.valid.end > bill.window.start) {
        let unpaid = debt + payable_before(&bill, purse.valid.end) - paid;
        purse.balance.used = unpaid.clamp(Amount::ZERO, purse.balance.closing());
        paid += purse.balance.used;
        if purse.balance.used > Amount::ZERO {
            facts.push(purse.fact.clone());
        }
    }
    rest.balance.used = net - paid;

    let has_ended = bill.contract.term.end <= bill.window.end;
    let called_in = if has_ended { (-rest.balance.closing()).max(Amount::ZERO) } else { Amount::ZERO };
    rest.balance.used = rest.balance.used - called_in;
    bill.money.prepaid = net - called_in;

    if net != Amount::ZERO || called_in != Amount::ZERO {
        let print = |amount: Amount| bill.contract.currency.print(amount);
        let mut clause =
            format!("The wallet had {}, and pays the bill even if it goes below zero.", print(before));
        let mut step = format!("Net is {}.", print(net));
        if called_in > Amount::ZERO {
            clause += &format!(" The term has ended, so its debt of {} is due.", print(called_in));
            step += &format!(" Less the debt of {} = {}.", print(called_in), print(bill.money.prepaid));
        }
        let is_debt = called_in > Amount::ZERO && bill.money.prepaid < Amount::ZERO;
        let description = if is_debt { "Debt of the wallet" } else { "Paid from the wallet" }.to_owned();
        let line = Line::new(
            LineKind::Prepayment,
            &[rest.balance.id.as_str()],
            -bill.money.prepaid,
            description,
            clause,
        );
        bill.lines.push(line.step(step).resting_on(facts));
    }
    bill
}
