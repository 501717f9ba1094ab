//! The stages of a bill, in the order of the rules. Samples play no part in them, unless an SLA counts
//! unobserved time as down.

use super::commitments::add_shortfalls;
use super::concessions::apply_concessions;
use super::free_credits::burn_free_credits;
use super::gross::gross_bill;
use super::one_off::add_one_off_charges;
use super::prepayments::draw_prepayments;
use super::running::Bill;
use super::service_credits::{Exposures, credit_delays, credit_downtime};
use crate::reconcile::balances::Wallet;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, ResumePoint};
use crate::reconcile::pricing::period_charges;
use crate::values::Period;

/// Bills one period. `wallet` must be as the period before left it, and is updated for the next.
fn bill_period<'a, 'b>(
    context: &Context<'a>,
    holdings: &'b Holdings<'b>,
    period: Period,
    wallet: &mut Wallet,
    exposures: &mut Exposures<'a>,
) -> Result<Bill<'b>> {
    let book = context.book;
    let contract = holdings.contract;
    wallet.open(contract, period);

    let charges = period_charges(context, holdings, period);
    let bill = gross_bill(book, holdings, period, charges);
    let bill = credit_downtime(bill, context, holdings, exposures)?;
    let bill = credit_delays(bill, book);
    let bill = apply_concessions(bill, book);
    let bill = burn_free_credits(bill, wallet);
    // These two come after the free credits, which cover neither.
    let bill = add_shortfalls(bill, wallet);
    let bill = add_one_off_charges(bill, book);
    let bill = draw_prepayments(bill, wallet);

    let balances = wallet.close(contract.period_span(period).end.min(context.now));
    Ok(Bill { balances, ..bill })
}

/// The bills of the periods from `first` through `last` that the contract bills.
pub(crate) fn bills_of<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    first: Period,
    last: Period,
) -> Result<Vec<Bill<'b>>> {
    let mut wallet = Wallet::new(context.book, holdings.contract);
    bills_with_wallet(context, &mut wallet, holdings, (first, last))
}

/// Like [`bills_of`], for a caller that wants the balances too. `wallet` must be new, and is left as the
/// last period leaves it.
pub(crate) fn bills_with_wallet<'b>(
    context: &Context,
    wallet: &mut Wallet,
    holdings: &'b Holdings<'b>,
    (first, last): (Period, Period),
) -> Result<Vec<Bill<'b>>> {
    let contract = holdings.contract;
    // Only balances carry over between periods, so earlier ones are billed only if there are balances.
    let start = match &holdings.resume_point {
        _ if wallet.is_empty() => first.max(contract.first_period()),
        Some(ResumePoint { resumption, openings }) => {
            wallet.resume(contract, resumption.period, openings);
            resumption.period
        }
        None => contract.first_period(),
    };

    let mut exposures = Exposures::default();
    let mut bills = Vec::new();
    for period in start.through(last).take_while(|period| contract.bills(*period)) {
        context.telemetry.check_wanted()?;
        let bill = bill_period(context, holdings, period, wallet, &mut exposures)?;
        if period >= first {
            bills.push(bill);
        }
    }
    Ok(bills)
}
