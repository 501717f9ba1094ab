//! One figure for all that a contract owes and has promised to pay, less what it has to pay with. Only the
//! difference between two of them means anything.

use crate::book::Book;
use crate::facts::{Contract, Credit, Fact, Fee, Kind, Reservation};
use crate::reconcile::balances::Purses;
use crate::reconcile::bill::{Bill, bills_of, bills_with_purses};
use crate::reconcile::close::{corrections_amount, first_open_period, open_holdings};
use crate::reconcile::context::{Context, Result};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Instant, Model};

/// What is the same for all the figures that are compared.
pub(super) struct Yardstick<'a> {
    /// What is promised is counted up to here.
    pub(super) horizon: Instant,
    /// The prices at which hours of credit are valued, so that a rise in prices is not taken for more credit.
    pub(super) book: &'a Book,
    pub(super) contract: &'a Contract,
}

impl Yardstick<'_> {
    fn worth(&self, credit: &Credit, size: Exact) -> Amount {
        self.contract.currency.round(&credit_worth(self.book, self.contract, credit, size))
    }

    /// The sizes of all the contract's credits and prepayments in `book`. One that has expired can still pay for use
    /// that is reported late.
    pub(super) fn granted_in(&self, book: &Book) -> Amount {
        let sizes = book.grants(&self.contract.id).map(|grant| match &grant.fact {
            Fact::Credit(credit) => self.worth(credit, exact::from_decimal(credit.size)),
            Fact::Prepayment(prepayment) => self.contract.currency.amount(prepayment.amount),
            _ => Amount::ZERO,
        });
        sizes.sum()
    }
}

pub(super) fn owed_by<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    yardstick: &Yardstick,
) -> Result<Amount> {
    let holdings = open_holdings(context, contract)?;
    let last_closed = context.book.last_closed(&contract.id);
    let first_open = first_open_period(context, contract);
    let mut purses = Purses::new(context.book, contract);
    let bills =
        bills_with_purses(context, &mut purses, &holdings, (first_open, contract.period_at(context.now)))?;

    let mut owed: Amount = bills.iter().map(|bill| bill.money.due()).sum();
    if let Some(closed) = last_closed {
        owed += corrections_amount(context, &holdings, closed)?;
    }
    if has_promises(context, contract) {
        // Free credits are left out here, since all that is left of them is taken off below.
        let charged =
            |bills: &[Bill]| bills.iter().map(|bill| bill.money.net() + bill.money.free_credits).sum();
        let ahead = &context.billing_until(yardstick.horizon);
        let promised = open_holdings(ahead, contract)?;
        let so_far: Amount = charged(&bills);
        owed += charged(&bills_of(ahead, &promised, first_open, contract.period_at(ahead.billed_until))?)
            - so_far;
    }

    purses.bring_to(context.now);
    let paid =
        purses.prepayments.iter().map(|(_, purse)| purse).chain(&purses.wallet).map(|purse| purse.left());
    let free = purses
        .credits
        .iter()
        .map(|(credit, purse)| yardstick.worth(credit, purse.balance.unit.exact(purse.left())));
    Ok(owed - paid.chain(free).sum())
}

/// Whether later periods bill anything, even with no use.
fn has_promises(context: &Context, contract: &Contract) -> bool {
    let mut grants = context.book.grants(&contract.id);
    !contract.reservations.is_empty()
        || !contract.commitments.is_empty()
        || grants.any(|grant| matches!(grant.fact, Fact::Charge(_) | Fact::Concession(_)))
        || context.book.item_uses(&contract.id, context.now).next().is_some()
}

/// The most that `size` of a credit can be worth in money. Hours are valued at the dearest rate that they could
/// cover.
pub(crate) fn credit_worth(book: &Book, contract: &Contract, credit: &Credit, size: Exact) -> Exact {
    if !credit.is_in_hours {
        return size;
    }
    let covers = |model: &Model| credit.models.is_empty() || credit.models.contains(model);
    let listed = book.of_kind(Kind::Price).filter_map(|recorded| match &recorded.fact {
        Fact::Price(price) if price.currency == contract.currency => Some((&price.model, &price.rates)),
        _ => None,
    });
    let prices = contract.prices.iter().map(|price| (&price.model, &price.rates)).chain(listed);
    let tiers = prices.filter(|(model, _)| covers(model)).flat_map(|(_, rates)| rates.tiers());
    let reserved = contract.reservations.iter().filter(|reservation| covers(&reservation.model));
    let rates = tiers.map(|tier| exact::from_decimal(tier.rate)).chain(reserved.map(hourly_rate));
    size * rates.max().unwrap_or_else(exact::zero)
}

/// A reservation's rate for one GPU-hour, in a month of average length.
pub(super) fn hourly_rate(reservation: &Reservation) -> Exact {
    const HOURS_PER_MONTH: i128 = 730;
    match reservation.fee {
        Fee::PerGpuHour(rate) => exact::from_decimal(rate),
        Fee::PerPeriod(fee) => {
            exact::from_decimal(fee)
                / exact::whole(HOURS_PER_MONTH * i128::from(reservation.gpu_count.max(1)))
        }
    }
}
