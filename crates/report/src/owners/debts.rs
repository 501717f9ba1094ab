//! What is owed to lenders, and what covers it.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::{Asset, Debt};
use gpuledger_core::reconcile::utilization::Pool;
use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::assets::Assets;
use super::unit_economics::Economics;
use crate::books::{Books, facts, reaches};
use crate::measure::{
    Bound, Bounded, Known, MONTH, figure, known, lengths, level_payment, quotient, ratio, rounded, share,
};

/// The filter's part of each.
pub(crate) struct Debts<'e> {
    books: &'e Books<'e, 'e>,
    /// Those with something left at the end.
    open: Vec<&'e Debt>,
    pub(crate) interest: Known,
    pub(crate) repaid: Known,
    outstanding: Known,
}

/// Each month's interest and repayment, in whole minor units as a lender works them out.
fn schedule(debt: &Debt) -> impl Iterator<Item = [Exact; 2]> {
    let (mut balance, rate) =
        (exact::from_decimal(debt.principal), exact::percent(debt.interest) / exact::whole(12));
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
        [interest, repaid]
    })
}

impl<'e> Debts<'e> {
    pub(crate) fn new(books: &'e Books<'e, 'e>) -> Self {
        let (mut sums, mut open, mut usable) = (<[Exact; 3]>::default(), Vec::new(), Ok(()));
        let last = books.buckets.last().map(|it| it.period);
        for debt in facts!(books, Debt).filter(|it| Some(it.first_period) <= last) {
            let part = books.share_of((debt.model.as_ref(), &debt.site), None);
            let [mut interest, mut repaid, mut left] =
                [exact::zero(), exact::zero(), exact::from_decimal(debt.principal)];
            for (period, [of_interest, of_principal]) in
                debt.first_period.through(last.unwrap_or(debt.first_period)).zip(schedule(debt))
            {
                // A running month counts for as much of it as has passed, as its revenue does.
                let passed: Exact = books
                    .buckets
                    .iter()
                    .filter(|it| it.period == period)
                    .map(|it| lengths(it.span.length(), it.month.length()))
                    .sum();
                left -= if period < books.question.first {
                    of_principal.clone()
                } else {
                    &of_principal * &passed
                };
                interest += of_interest * &passed;
                repaid += of_principal * passed;
            }
            if part.is_positive() && !(&interest + &repaid + &left).is_zero() {
                usable = usable.and(books.check_currency(debt.currency, || format!("the debt {}", debt.id)));
                open.extend(left.is_positive().then_some(debt));
                sums.iter_mut()
                    .zip([interest, repaid, left])
                    .for_each(|(sum, it)| *sum += rounded(debt.currency, &(it * &part)));
            }
        }
        let [interest, repaid, outstanding] = sums.map(|sum| usable.clone().map(|()| sum));
        Self { books, open, interest, repaid, outstanding }
    }

    /// The highest of the debts that `pool` secures, so that no collateral counts twice.
    fn advance(&self, pool: Option<&Pool>, rate: fn(&Debt) -> Option<Decimal>) -> Exact {
        let secures = |it: &&&Debt| {
            pool.map_or(it.model.is_none() && it.site.is_empty(), |pool| {
                reaches((it.model.as_ref(), &it.site), pool)
            })
        };
        exact::percent(self.open.iter().filter(secures).filter_map(|it| rate(it)).max().unwrap_or_default())
    }

    fn borrowing_base(&self, assets: &Assets) -> Known {
        if self.open.iter().all(|it| it.advance_rate.or(it.backlog_advance_rate).is_none()) {
            return Err("an open [[debt]] with an advance_rate".to_owned());
        }
        // One of no site is where the GPUs of its model are.
        let advance = |asset: &Asset| {
            let (mut lent, mut all) = (exact::zero(), exact::zero());
            for ((_, pool), tally) in self.books.capacity.iter().filter(|((_, pool), _)| asset.holds(pool)) {
                lent += &tally.installed * self.advance(Some(pool), |debt| debt.advance_rate);
                all += &tally.installed;
            }
            let own = Pool { model: asset.model.clone(), site: asset.site.clone() };
            if all.is_zero() { self.advance(Some(&own), |debt| debt.advance_rate) } else { lent / all }
        };
        let of_assets = assets.weighted(|it| Ok(assets.unworn(it) * advance(it)));
        let of_assets =
            if self.open.iter().any(|it| it.advance_rate.is_some()) { of_assets? } else { exact::zero() };
        Ok(of_assets
            + self
                .books
                .owed(|it| &it.unpaid * self.advance(it.pool.as_ref(), |debt| debt.backlog_advance_rate))?)
    }

    pub(crate) fn cover(&self, economics: &Economics, assets: &Assets) -> v1::DebtCover {
        let (books, profit, service, base) =
            (self.books, economics.gross_profit(), economics.debt_service(), self.borrowing_base(assets));
        let (billable, available, is_partial) =
            (books.used.hours.billable(), &books.offered.available, economics.is_partial());
        let outstanding = service.clone().and(self.outstanding.clone());
        let underwritten = assets.mean_percent("underwritten_utilization", |it| it.underwritten_utilization);
        // A loss pays nothing back.
        let monthly =
            profit.clone().map(|it| share(&it, &lengths(books.window.length(), MONTH)).max(exact::zero()));
        let [useful_life_left, warranty_left] = assets.months_left();
        v1::DebtCover {
            outstanding: books.amount(&outstanding, "principal that is left at the end"),
            debt_service: books.amount(&service, "interest, principal and financing costs that fall due"),
            debt_service_coverage: books
                .money_ratio(&profit, &service, "times", "gross profit ÷ debt service")
                .bound(Bound::Upper, is_partial),
            payback: books
                .money_ratio(
                    &assets.cost(),
                    &monthly,
                    "months",
                    "installed cost ÷ gross profit in a month of 730 hours",
                )
                .bound(Bound::Lower, is_partial),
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
            underwritten_utilization: figure(known(&underwritten), "ratio", "the assets' mean, by cost"),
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
            book_value: books.amount(
                &assets.weighted(|it| Ok(assets.unworn(it))),
                "installed cost, written off in a straight line to nothing",
            ),
            borrowing_base: books.amount(
                &base,
                "book value and backlog that is neither cancellable nor prepaid, each × its advance rate",
            ),
            headroom: books
                .amount(&base.and_then(|it| Ok(it - outstanding?)), "borrowing base less outstanding"),
            useful_life_left,
            warranty_left,
        }
    }
}
