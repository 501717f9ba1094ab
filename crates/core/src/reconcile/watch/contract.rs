//! One look at a contract: the lines that it has crossed since the last, and when to look again.

use super::balances::{EXPIRY_NOTICE, watch_balance, watch_expiry, watch_spending};
use super::happening::{Look, Marks};
use super::sla::watch_sla;
use crate::book::Book;
use crate::facts::{Contract, Fact};
use crate::reconcile::close::next_to_close;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::views::funds_and_holdings;
use crate::values::{Amount, Instant};

/// `marks` are those of the last look. `invoiced` is asked for what the contract's closed statements had due.
pub(crate) fn look_at<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    invoiced: impl FnOnce() -> Amount,
    marks: &Marks,
) -> Result<Look> {
    let mut look = Look::default();
    if !has_lines_to_cross(context.book, contract) || next_to_close(context, contract).is_none() {
        return Ok(look);
    }

    let (funds, holdings) = funds_and_holdings(context, contract, invoiced())?;
    watch_balance(context, contract, &funds, marks, &mut look);
    watch_expiry(context, contract, &funds, marks, &mut look);
    watch_spending(context, contract, &funds, marks, &mut look);
    watch_sla(context, &holdings, marks, &mut look)?;

    look.is_accruing = funds.burn_per_hour > Amount::ZERO || may_accrue(context, contract);
    let month_end = contract.period_span(contract.period_at(context.now)).end;
    let turns = (look.is_accruing || has_monthly_grants(context.book, contract)).then_some(month_end);
    for date in dates_of(context, contract).into_iter().chain(turns).filter(|date| *date > context.now) {
        look.look_again_by(date);
    }
    Ok(look)
}

fn has_lines_to_cross(book: &Book, contract: &Contract) -> bool {
    contract.has_wallet
        || contract.low_balance.or(contract.spending_limit).is_some()
        || contract.slas().next().is_some()
        || book.has_had_grant(&contract.id)
}

/// Whether charges can accrue now, though none does in this millisecond.
fn may_accrue(context: &Context, contract: &Contract) -> bool {
    let now = context.now;
    let mut rows = context.book.allocations_of(&contract.id, now);
    contract.term.contains(now)
        && (!contract.commitments.is_empty()
            || rows.any(|(_, row)| row.span.contains(now))
            || context.book.item_uses(&contract.id, now).any(|(_, used)| used.span().contains(now)))
}

/// Whether a new period can change the contract's money with nothing running.
fn has_monthly_grants(book: &Book, contract: &Contract) -> bool {
    contract.billing_start.is_some()
        || book.grants(&contract.id).any(|grant| match &grant.fact {
            Fact::Prepayment(paid) => {
                paid.per_period.is_some() || !paid.schedule.is_empty() || !paid.refunds.is_empty()
            }
            Fact::Credit(_) => false,
            _ => true,
        })
}

/// The instants at which the contract's money or its pace may jump. Some have passed.
fn dates_of(context: &Context, contract: &Contract) -> Vec<Instant> {
    let book = context.book;
    let rows = book.allocations_of(&contract.id, context.now).map(|(_, row)| row.span);
    let items = book.item_uses(&contract.id, context.now).map(|(_, used)| used.span());
    let reserved = contract.reservations.iter().map(|reservation| contract.span_of(reservation));
    let committed =
        contract.commitments.iter().map(|promise| contract.within_term(promise.start, promise.end));
    let spans = rows.chain(items).chain(reserved).chain(committed).chain([contract.term]);

    let mut dates = Vec::from_iter(spans.flat_map(|span| [span.start, span.end]));
    dates.extend(contract.prices.iter().filter_map(|price| price.start));
    for grant in book.grants(&contract.id) {
        let (start, end) = match &grant.fact {
            Fact::Credit(credit) => (credit.start, credit.end),
            Fact::Prepayment(paid) => (paid.start, paid.end),
            _ => continue,
        };
        dates.extend([start, end, end.map(|end| end + -EXPIRY_NOTICE)].into_iter().flatten());
    }
    dates
}
