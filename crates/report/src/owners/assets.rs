//! What the GPUs cost, what they are still worth, and what they yield.

use gpuledger_api::v1::{self, Measure};
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::Asset;
use gpuledger_core::{DAY, Instant, Span};
use num_traits::Signed;
use rust_decimal::Decimal;

use super::unit_economics::Economics;
use crate::books::{Books, describe, facts};
use crate::measure::{
    Bound, Bounded, Known, MONTH, YEAR, figure, fine, known, lengths, plain, quotient, share,
};

pub(crate) struct Assets<'e> {
    books: &'e Books<'e, 'e>,
    /// Each with the filter's part of its cost.
    taken: Vec<(&'e Asset, Exact)>,
    /// Whether they account for every GPU that the filter takes.
    whole: Known<()>,
}

fn life(asset: &Asset) -> Span {
    Span::new(asset.start, asset.start + i64::from(asset.life_months) * MONTH)
}

fn left(end: Instant, moment: Instant) -> Exact {
    lengths((end - moment).max(0), MONTH)
}

fn stated(asset: &Asset, field: &str, value: Option<Decimal>) -> Known {
    value.map(exact::from_decimal).ok_or_else(|| format!("{field} of the asset {}", asset.id))
}

impl<'e> Assets<'e> {
    pub(crate) fn new(books: &'e Books<'e, 'e>) -> Self {
        let part = |asset: &'e Asset| (asset, books.share_of((Some(&asset.model), &asset.site), None));
        let taken = facts!(books, Asset)
            .filter(|it| it.start < books.window.end)
            .map(part)
            .filter(|(_, part)| part.is_positive());
        let taken: Vec<_> =
            taken.map(|(asset, part)| (asset, part * exact::from_decimal(asset.cost))).collect();
        let whole = match books.occupied().find(|(_, pool)| !taken.iter().any(|(asset, _)| asset.holds(pool)))
        {
            Some((_, pool)) => Err(format!("an [[asset]] for {}", describe(pool))),
            None if taken.is_empty() => Err("an [[asset]]".to_owned()),
            None => taken
                .iter()
                .try_for_each(|(it, _)| books.check_currency(it.currency, || format!("the asset {}", it.id))),
        };
        Self { books, taken, whole }
    }

    /// The sum of each one's cost × its `factor`.
    pub(crate) fn weighted(&self, factor: impl Fn(&Asset) -> Known) -> Known {
        self.whole.clone()?;
        self.taken.iter().map(|(asset, cost)| Ok(cost * factor(asset)?)).sum()
    }

    pub(crate) fn cost(&self) -> Known {
        self.weighted(|_| Ok(exact::whole(1)))
    }

    fn mean(&self, factor: impl Fn(&Asset) -> Known) -> Known {
        Ok(share(&self.weighted(factor)?, &self.cost()?))
    }

    pub(crate) fn mean_percent(&self, field: &str, value: fn(&Asset) -> Option<Decimal>) -> Known {
        Ok(self.mean(|it| stated(it, field, value(it)))? / exact::whole(100))
    }

    pub(crate) fn underwritten_rate(&self) -> Known {
        self.mean(|it| stated(it, "underwritten_rate", it.underwritten_rate))
    }

    /// The part of its cost that is not written off at the end of the report, in a straight line.
    pub(crate) fn unworn(&self, asset: &Asset) -> Exact {
        left(life(asset).end, self.books.window.end) / exact::whole(asset.life_months.into())
    }

    fn depreciation(&self) -> Known {
        self.weighted(|it| Ok(lengths(life(it).clip(self.books.window).length(), life(it).length())))
    }

    /// Cost × the years for which it was owned within the report.
    fn cost_years(&self, factor: impl Fn(&Asset) -> Known) -> Known {
        self.weighted(|it| {
            Ok(lengths(Span::open_ended(it.start, None).clip(self.books.window).length(), YEAR) * factor(it)?)
        })
    }

    fn capital_charge(&self) -> Known {
        self.cost_years(|it| Ok(stated(it, "cost_of_capital", it.cost_of_capital)? / exact::whole(100)))
    }

    /// Depreciation, and the cost of capital on the installed cost.
    pub(crate) fn cost_of_owning(&self) -> Known {
        Ok(self.depreciation()? + self.capital_charge()?)
    }

    fn warranty_left(&self, asset: &Asset) -> Known {
        asset
            .warranty_end
            .map(|end| left(end, self.books.window.end))
            .ok_or_else(|| format!("warranty_end of the asset {}", asset.id))
    }

    /// Of useful life, and of warranty.
    pub(crate) fn months_left(&self) -> [Option<Measure>; 2] {
        let months = [
            self.mean(|it| Ok(left(life(it).end, self.books.window.end))),
            self.mean(|it| self.warranty_left(it)),
        ];
        months.map(|it| figure(known(&it), "months", "the assets' mean, by cost"))
    }

    pub(crate) fn clearing(&self, economics: &Economics) -> v1::Clearing {
        let (books, profit, depreciation) = (self.books, economics.gross_profit(), self.depreciation());
        let (available, cost_years) = (&books.offered.available, self.cost_years(|_| Ok(exact::whole(1))));
        let per_megawatt = |value: &Known, definition| {
            quotient(
                books.cash(value),
                fine(&books.megawatt_years()),
                &format!("{} per MW-year", books.code()),
                definition,
            )
        };
        let less = |cost: &Known| Ok(profit.clone()? - cost.clone()?);
        let of_profit = |above: &Known, below: &Known, unit, definition| {
            books.money_ratio(above, below, unit, definition).bound(Bound::Upper, economics.is_partial())
        };
        let annualized = self.weighted(|it| {
            Ok(if life(it).overlaps(books.window) { lengths(YEAR, life(it).length()) } else { exact::zero() })
        });
        v1::Clearing {
            revenue_per_available_hour: books.per_hour(
                &books.net(),
                available,
                "net revenue ÷ available GPU-hours",
            ),
            gross_profit_per_available_hour: books
                .per_hour(&profit, available, "gross profit ÷ available GPU-hours")
                .bound(Bound::Upper, economics.is_partial()),
            revenue_per_megawatt: per_megawatt(&books.net(), "net revenue ÷ provisioned MW × years"),
            gross_profit_per_megawatt: per_megawatt(&profit, "gross profit ÷ provisioned MW × years")
                .bound(Bound::Upper, economics.is_partial()),
            annualized_installed_cost: books.amount(&annualized, "installed cost ÷ useful life in years"),
            cover_of_annualized_cost: of_profit(
                &profit,
                &depreciation,
                "times",
                "gross profit ÷ this time's part of the annualized installed cost",
            ),
            yield_on_cost: of_profit(&profit, &cost_years, "ratio", "gross profit ÷ installed cost × years"),
            yield_after_depreciation: of_profit(
                &less(&depreciation),
                &cost_years,
                "ratio",
                "gross profit less that part ÷ installed cost × years",
            ),
            cost_of_capital: books.money_ratio(
                &self.capital_charge(),
                &cost_years,
                "ratio",
                "the assets' cost of capital, by cost",
            ),
            spread_over_cost_of_capital: of_profit(
                &less(&self.cost_of_owning()),
                &cost_years,
                "ratio",
                "yield after depreciation less the cost of capital",
            ),
        }
    }

    pub(crate) fn ramp(&self) -> v1::Ramp {
        let (books, delays) =
            (self.books, Vec::from_iter(self.books.survey.commissioning.values().flatten()));
        let row = |(asset, cost): &(&Asset, Exact)| {
            let target = stated(asset, "economic_utilization", asset.economic_utilization)
                .map(|it| it / exact::whole(100));
            let ramp =
                target.clone().and_then(|_| {
                    books.survey.ramps.get(&asset.id).ok_or(
                        "its GPUs in the inventory, in a report that is not of one contract".to_owned(),
                    )
                });
            let days = ramp.clone().map(|it| {
                lengths(
                    it.reached.unwrap_or((books.window.end + -6 * DAY).max(it.installed)) - it.installed,
                    DAY,
                )
            });
            let own = Ok(asset.currency);
            v1::AssetFigures {
                asset: asset.id.to_string(),
                book_value: figure(
                    crate::measure::cash(&own, &Ok(cost * self.unworn(asset))),
                    &asset.currency.to_string(),
                    "",
                ),
                useful_life_left: figure(plain(left(life(asset).end, books.window.end)), "months", ""),
                warranty_left: figure(known(&self.warranty_left(asset)), "months", ""),
                economic_utilization: figure(known(&target), "ratio", ""),
                days_to_reach_it: figure(known(&days), "days", "")
                    .bound(Bound::Lower, ramp.is_ok_and(|it| it.reached.is_none())),
            }
        };
        let days = Some(delays.iter().map(|it| lengths(**it, DAY)).sum()).filter(|_| !delays.is_empty());
        v1::Ramp {
            installation_to_service: quotient(
                known(&days.ok_or("the inventory's column `installed`".to_owned())),
                plain(exact::whole(delays.len() as i128)),
                "days",
                "days from installation to service ÷ the GPUs whose inventory gives the two apart",
            ),
            assets: self.taken.iter().map(row).collect(),
        }
    }
}
