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
use super::wallet::draw_wallet;
use crate::reconcile::balances::Purses;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, ResumePoint};
use crate::values::Period;

/// Bills one period. `purses` must be as the period before left them, and are updated for the next.
fn bill_period<'a, 'b>(
    context: &Context<'a>,
    holdings: &'b Holdings<'b>,
    period: Period,
    purses: &mut Purses,
    exposures: &mut Exposures<'a>,
) -> Result<Bill<'b>> {
    let book = context.book;
    let contract = holdings.contract;
    purses.open(contract, period);

    let bill = gross_bill(context, holdings, period);
    let bill = credit_downtime(bill, context, holdings, exposures)?;
    let bill = credit_delays(bill, book);
    let bill = apply_concessions(bill, book);
    let bill = burn_free_credits(bill, purses);
    // These two come after the free credits, which cover neither.
    let bill = add_shortfalls(bill, purses);
    let bill = add_one_off_charges(bill, book);
    let bill = match &mut purses.wallet {
        Some(wallet) => draw_wallet(bill, &mut purses.prepayments, wallet),
        None => draw_prepayments(bill, purses, book.rules()),
    };

    let balances = purses.close(contract.period_span(period).end.min(context.billed_until));
    Ok(Bill { balances, ..bill })
}

/// The bills of the periods from `first` through `last` that the contract bills.
pub(crate) fn bills_of<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    first: Period,
    last: Period,
) -> Result<Vec<Bill<'b>>> {
    let mut purses = Purses::new(context.book, holdings.contract);
    bills_with_purses(context, &mut purses, holdings, (first, last))
}

/// Like [`bills_of`], for a caller that wants the balances too. `purses` must be new, and are left as the
/// last period leaves them.
pub(crate) fn bills_with_purses<'b>(
    context: &Context,
    purses: &mut Purses,
    holdings: &'b Holdings<'b>,
    (first, last): (Period, Period),
) -> Result<Vec<Bill<'b>>> {
    let contract = holdings.contract;
    // Only balances carry over between periods, so earlier ones are billed only if there are balances.
    let start = match &holdings.resume_point {
        _ if purses.is_empty() => first.max(contract.first_period()),
        Some(ResumePoint { resumption, openings }) => {
            purses.resume(contract, resumption.period, openings);
            resumption.period
        }
        None => contract.first_period(),
    };

    let mut exposures = Exposures::default();
    let mut bills = Vec::new();
    for period in start.through(last).take_while(|period| contract.bills(*period)) {
        context.telemetry.check_wanted()?;
        let bill = bill_period(context, holdings, period, purses, &mut exposures)?;
        if period >= first {
            bills.push(bill);
        }
    }
    Ok(bills)
}
