//! What is owed to lenders, and what covers it.

use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::{Asset, Debt};
use gpuledger_core::reconcile::utilization::Pool;
use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::assets::Assets;
use super::unit_economics::Economics;
use crate::books::{Books, Reach, facts};
use crate::measure::{
    Bound, Bounded, Known, MONTH, figure, known, lengths, level_payment, quotient, ratio, rounded, share,
};

/// The filter's part of the debts, over the reported time.
pub(super) struct Debts<'e> {
    books: &'e Books<'e, 'e>,
    /// The debts with principal left at the end of the report.
    open: Vec<&'e Debt>,
    pub(super) interest: Known,
    pub(super) repaid: Known,
    outstanding: Known,
}

/// One month's payment.
struct Instalment {
    interest: Exact,
    principal: Exact,
}

/// What was paid within the report, and the principal that is left at its end.
#[derive(Default)]
struct Position {
    interest: Exact,
    repaid: Exact,
    outstanding: Exact,
}

fn reach_of(debt: &Debt) -> Reach<'_> {
    Reach::new(debt.model.as_ref(), &debt.site)
}

/// Each month's interest and repayment, in whole minor units as a lender works them out.
fn schedule(debt: &Debt) -> impl Iterator<Item = Instalment> {
    let mut balance = exact::from_decimal(debt.principal);
    let rate = exact::percent(debt.interest) / exact::whole(12);
    let payment = debt.payment.map_or_else(
        || rounded(debt.currency, &level_payment(&balance, &rate, debt.months)),
        exact::from_decimal,
    );
    (1..=debt.months).map(move |month| {
        let interest = rounded(debt.currency, &(&balance * &rate));
        let repaid = if month == debt.months {
            balance.clone()
        } else {
            (&payment - &interest).clamp(exact::zero(), balance.clone())
        };
        balance -= &repaid;
        Instalment { interest, principal: repaid }
    })
}

/// Follows the whole of one debt from its first payment through `last`.
fn position_of(books: &Books, debt: &Debt, last: Period) -> Position {
    let mut position = Position { outstanding: exact::from_decimal(debt.principal), ..Position::default() };
    for (period, instalment) in debt.first_period.through(last).zip(schedule(debt)) {
        if period < books.question.first {
            position.outstanding -= instalment.principal;
            continue;
        }
        // A running month counts for as much of it as has passed, as its revenue does.
        let passed: Exact = books
            .buckets
            .iter()
            .filter(|bucket| bucket.period == period)
            .map(|bucket| lengths(bucket.span.length(), bucket.month.length()))
            .sum();
        let repaid = instalment.principal * &passed;
        position.interest += instalment.interest * passed;
        position.outstanding -= &repaid;
        position.repaid += repaid;
    }
    position
}

impl<'e> Debts<'e> {
    pub(super) fn new(books: &'e Books<'e, 'e>) -> Self {
        let mut total = Position::default();
        let mut open = Vec::new();
        let mut in_one_currency = Ok(());
        let last = books.buckets.last().map(|bucket| bucket.period);
        for debt in facts!(books, Debt) {
            let Some(last) = last.filter(|last| debt.first_period <= *last) else { continue };
            let part = books.share_of(reach_of(debt), None);
            let Position { interest, repaid, outstanding } = position_of(books, debt, last);
            if !part.is_positive() || (&interest + &repaid + &outstanding).is_zero() {
                continue;
            }

            let rate = books.closing_rate_of(debt.currency, || format!("the debt {}", debt.id));
            in_one_currency = in_one_currency.and(rate.clone().map(drop));
            if outstanding.is_positive() {
                open.push(debt);
            }
            let taken =
                |whole: Exact| rounded(debt.currency, &(whole * &part)) * rate.clone().unwrap_or_default();
            total.interest += taken(interest);
            total.repaid += taken(repaid);
            total.outstanding += taken(outstanding);
        }

        let checked = |sum: Exact| in_one_currency.clone().map(|()| sum);
        Self {
            books,
            open,
            interest: checked(total.interest),
            repaid: checked(total.repaid),
            outstanding: checked(total.outstanding),
        }
    }

    /// The highest advance rate among the debts that `pool` secures, so that no collateral counts twice.
    /// What belongs to no pool secures only the debts that name no model and no site.
    fn advance(&self, pool: Option<&Pool>, rate: fn(&Debt) -> Option<Decimal>) -> Exact {
        let is_secured = |debt: &&Debt| match pool {
            Some(pool) => reach_of(debt).covers(pool),
            None => debt.model.is_none() && debt.site.is_empty(),
        };
        let rates = self.open.iter().copied().filter(is_secured).filter_map(rate);
        exact::percent(rates.max().unwrap_or_default())
    }

    /// The advance rate on an asset. One that names no site is taken to be where the GPUs of its model are.
    fn advance_on(&self, asset: &Asset) -> Exact {
        let mut lent = exact::zero();
        let mut installed = exact::zero();
        for ((_, pool), tally) in self.books.capacity.iter().filter(|((_, pool), _)| asset.holds(pool)) {
            lent += &tally.installed * self.advance(Some(pool), |debt| debt.advance_rate);
            installed += &tally.installed;
        }
        if installed.is_zero() {
            let own = Pool { model: asset.model.clone(), site: asset.site.clone() };
            return self.advance(Some(&own), |debt| debt.advance_rate);
        }
        lent / installed
    }

    /// What the lenders would advance against the assets' book value and the backlog.
    fn borrowing_base(&self, assets: &Assets) -> Known {
        if self.open.iter().all(|debt| debt.advance_rate.or(debt.backlog_advance_rate).is_none()) {
            return Err("an open [[debt]] with an advance_rate".to_owned());
        }
        let of_assets = if self.open.iter().any(|debt| debt.advance_rate.is_some()) {
            assets.weighted(|asset| Ok(assets.undepreciated_part(asset) * self.advance_on(asset)))?
        } else {
            exact::zero()
        };
        let of_backlog = self
            .books
            .owed(|owed| &owed.unpaid * self.advance(owed.pool.as_ref(), |debt| debt.backlog_advance_rate))?;
        Ok(of_assets + of_backlog)
    }

    pub(super) fn cover(&self, economics: &Economics, assets: &Assets) -> v1::DebtCover {
        let books = self.books;
        let billable = books.used.hours.billable();
        let available = &books.offered.available;
        let is_partial = economics.is_partial();
        let profit = economics.gross_profit();
        let service = economics.debt_service();
        let outstanding = service.clone().and(self.outstanding.clone());
        let base = self.borrowing_base(assets);
        let headroom = base.clone().and_then(|base| Ok(base - outstanding.clone()?));
        let book_value = assets.weighted(|asset| Ok(assets.undepreciated_part(asset)));
        let underwritten =
            assets.mean_percent("underwritten_utilization", |asset| asset.underwritten_utilization);
        let mean_by_cost = |mean: &Known, unit| figure(known(mean), unit, "the assets' mean, by cost");

        v1::DebtCover {
            outstanding: books.amount(&outstanding, "principal that is left at the end"),
            debt_service: books.amount(&service, "interest, principal and financing costs that fall due"),
            debt_service_coverage: books
                .money_ratio(&profit, &service, "times", "gross profit ÷ debt service")
                .bound(Bound::Upper, is_partial),
            payback: payback(books, assets, &profit).bound(Bound::Lower, is_partial),
            break_even_utilization: economics.break_even(
                &service,
                "fixed costs and debt service ÷ what all available hours would earn above their variable \
                 costs",
            ),
            break_even_on_capital: economics.break_even(
                &assets.cost_of_owning(),
                "the same with depreciation and the cost of capital in place of debt service",
            ),
            actual_utilization: ratio(&billable, available, "billable ÷ available"),
            underwritten_utilization: mean_by_cost(&underwritten, "ratio"),
            utilization_against_underwritten: quotient(
                known(&Ok(share(&billable, available))),
                known(&underwritten),
                "ratio",
                "actual ÷ underwritten",
            ),
            rate_against_underwritten: quotient(
                known(&economics.rate),
                known(&assets.underwritten_rate()),
                "ratio",
                "net for each billable hour ÷ the underwritten rate",
            ),
            book_value: books
                .amount(&book_value, "installed cost, written off in a straight line to nothing"),
            borrowing_base: books.amount(
                &base,
                "book value and backlog that is neither cancellable nor prepaid, each × its advance rate",
            ),
            headroom: books.amount(&headroom, "borrowing base less outstanding"),
            useful_life_left: mean_by_cost(&assets.mean_life_left(), "months"),
            warranty_left: mean_by_cost(&assets.mean_warranty_left(), "months"),
        }
    }
}

fn payback(books: &Books, assets: &Assets, profit: &Known) -> Option<v1::Measure> {
    let months = lengths(books.window.length(), MONTH);
    // A loss pays nothing back.
    let monthly = profit.clone().map(|profit| share(&profit, &months).max(exact::zero()));
    books.money_ratio(
        &assets.cost(),
        &monthly,
        "months",
        "installed cost ÷ gross profit in a month of 730 hours",
    )
}
