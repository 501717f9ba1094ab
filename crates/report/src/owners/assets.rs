//! What the GPUs cost, what they are still worth, and what they yield.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::Asset;
use gpuledger_core::{DAY, Instant, Span};
use num_traits::Signed;
use rust_decimal::Decimal;

use super::unit_economics::Economics;
use crate::books::{Books, Reach, describe, facts};
use crate::measure::{
    Bound, Bounded, Known, MONTH, YEAR, cash, figure, fine, known, lengths, plain, quotient, share,
};

/// The assets of which the filter takes some part.
pub(super) struct Assets<'e> {
    books: &'e Books<'e, 'e>,
    /// Each asset, with the filter's part of its cost.
    taken: Vec<(&'e Asset, Exact)>,
    /// `Ok` if they account for every GPU that the filter takes, and are in the report's currency.
    complete: Known<()>,
}

fn life(asset: &Asset) -> Span {
    Span::new(asset.start, asset.start + i64::from(asset.life_months) * MONTH)
}

/// The months from `moment` to `end`, or 0 once that has passed.
fn months_until(end: Instant, moment: Instant) -> Exact {
    lengths((end - moment).max(0), MONTH)
}

/// An optional field of an asset. The error names it.
fn stated(asset: &Asset, field: &str, value: Option<Decimal>) -> Known {
    value.map(exact::from_decimal).ok_or_else(|| format!("{field} of the asset {}", asset.id))
}

fn check_complete(books: &Books, taken: &[(&Asset, Exact)]) -> Known<()> {
    for (_, pool) in books.occupied() {
        if !taken.iter().any(|(asset, _)| asset.holds(pool)) {
            return Err(format!("an [[asset]] for {}", describe(pool)));
        }
    }
    if taken.is_empty() {
        return Err("an [[asset]]".to_owned());
    }
    for (asset, _) in taken {
        rate_of(books, asset)?;
    }
    Ok(())
}

fn rate_of(books: &Books, asset: &Asset) -> Known {
    books.closing_rate_of(asset.currency, || format!("the asset {}", asset.id))
}

impl<'e> Assets<'e> {
    pub(super) fn new(books: &'e Books<'e, 'e>) -> Self {
        let mut taken = Vec::new();
        for asset in facts!(books, Asset).filter(|asset| asset.start < books.window.end) {
            let part = books.share_of(Reach::new(Some(&asset.model), &asset.site), None);
            if part.is_positive() {
                taken.push((asset, part * exact::from_decimal(asset.cost)));
            }
        }
        let complete = check_complete(books, &taken);
        Self { books, taken, complete }
    }

    /// The sum of each asset's cost × its `factor`.
    pub(super) fn weighted(&self, factor: impl Fn(&Asset) -> Known) -> Known {
        self.complete.clone()?;
        self.taken.iter().map(|(asset, cost)| Ok(cost * rate_of(self.books, asset)? * factor(asset)?)).sum()
    }

    pub(super) fn cost(&self) -> Known {
        self.weighted(|_| Ok(exact::whole(1)))
    }

    /// The mean of the assets' `factor`, weighted by cost.
    fn mean(&self, factor: impl Fn(&Asset) -> Known) -> Known {
        Ok(share(&self.weighted(factor)?, &self.cost()?))
    }

    /// The mean of a field that is in percent, as a fraction.
    pub(super) fn mean_percent(&self, field: &str, value: fn(&Asset) -> Option<Decimal>) -> Known {
        Ok(self.mean(|asset| stated(asset, field, value(asset)))? / exact::whole(100))
    }

    pub(super) fn underwritten_rate(&self) -> Known {
        self.mean(|asset| {
            Ok(stated(asset, "underwritten_rate", asset.underwritten_rate)? * rate_of(self.books, asset)?)
        })
    }

    /// The part of the asset's cost that straight-line depreciation leaves at the end of the report.
    pub(super) fn undepreciated_part(&self, asset: &Asset) -> Exact {
        months_until(life(asset).end, self.books.window.end) / exact::whole(asset.life_months.into())
    }

    fn depreciation(&self) -> Known {
        self.weighted(|asset| Ok(lengths(life(asset).clip(self.books.window).length(), life(asset).length())))
    }

    /// The sum of each asset's cost × its `factor` × the years for which it was owned within the report.
    fn cost_years(&self, factor: impl Fn(&Asset) -> Known) -> Known {
        self.weighted(|asset| {
            Ok(lengths(Span::open_ended(asset.start, None).clip(self.books.window).length(), YEAR)
                * factor(asset)?)
        })
    }

    /// What the capital in the assets cost over the reported time.
    fn capital_charge(&self) -> Known {
        self.cost_years(|asset| {
            Ok(stated(asset, "cost_of_capital", asset.cost_of_capital)? / exact::whole(100))
        })
    }

    /// Depreciation, and the cost of capital on the installed cost.
    pub(super) fn cost_of_owning(&self) -> Known {
        Ok(self.depreciation()? + self.capital_charge()?)
    }

    fn warranty_left(&self, asset: &Asset) -> Known {
        asset
            .warranty_end
            .map(|end| months_until(end, self.books.window.end))
            .ok_or_else(|| format!("warranty_end of the asset {}", asset.id))
    }

    pub(super) fn mean_life_left(&self) -> Known {
        self.mean(|asset| Ok(months_until(life(asset).end, self.books.window.end)))
    }

    pub(super) fn mean_warranty_left(&self) -> Known {
        self.mean(|asset| self.warranty_left(asset))
    }

    /// A year's depreciation of the assets whose life overlaps the report.
    fn annualized_cost(&self) -> Known {
        self.weighted(|asset| {
            Ok(if life(asset).overlaps(self.books.window) {
                lengths(YEAR, life(asset).length())
            } else {
                exact::zero()
            })
        })
    }

    /// The figures of economic clearing: what the GPUs earn, against their hours, their power and their cost.
    pub(super) fn clearing(&self, economics: &Economics) -> v1::Clearing {
        let books = self.books;
        let available = &books.offered.available;
        let profit = economics.gross_profit();
        let depreciation = self.depreciation();
        let cost_years = self.cost_years(|_| Ok(exact::whole(1)));

        let per_megawatt = |value: &Known, definition| {
            let unit = format!("{} per MW-year", books.code());
            quotient(books.cash(value), fine(&books.megawatt_years()), &unit, definition)
        };
        let profit_less = |cost: &Known| Ok(profit.clone()? - cost.clone()?);
        let of_profit = |above: &Known, below: &Known, unit, definition| {
            books.money_ratio(above, below, unit, definition).bound(Bound::Upper, economics.is_partial())
        };

        v1::Clearing {
            revenue_per_available_hour: books.per_hour(
                &books.net_without_items(),
                available,
                "net revenue without items ÷ available GPU-hours",
            ),
            gross_profit_per_available_hour: books
                .per_hour(&profit_less(&books.items_net()), available, "gross profit ÷ available GPU-hours")
                .bound(Bound::Upper, economics.is_partial()),
            revenue_per_megawatt: per_megawatt(&books.net(), "net revenue ÷ provisioned MW × years"),
            gross_profit_per_megawatt: per_megawatt(&profit, "gross profit ÷ provisioned MW × years")
                .bound(Bound::Upper, economics.is_partial()),
            annualized_installed_cost: books
                .amount(&self.annualized_cost(), "installed cost ÷ useful life in years"),
            cover_of_annualized_cost: of_profit(
                &profit,
                &depreciation,
                "times",
                "gross profit ÷ this time's part of the annualized installed cost",
            ),
            yield_on_cost: of_profit(&profit, &cost_years, "ratio", "gross profit ÷ installed cost × years"),
            yield_after_depreciation: of_profit(
                &profit_less(&depreciation),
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
                &profit_less(&self.cost_of_owning()),
                &cost_years,
                "ratio",
                "yield after depreciation less the cost of capital",
            ),
        }
    }

    pub(super) fn ramp(&self) -> v1::Ramp {
        let delays: Vec<_> = self.books.survey.commissioning.values().flatten().collect();
        let days = if delays.is_empty() {
            Err("the inventory's column `installed`".to_owned())
        } else {
            Ok(delays.iter().map(|delay| lengths(**delay, DAY)).sum())
        };
        v1::Ramp {
            installation_to_service: quotient(
                known(&days),
                plain(exact::whole(delays.len() as i128)),
                "days",
                "days from installation to service ÷ the GPUs whose inventory gives the two apart",
            ),
            assets: self.taken.iter().map(|(asset, cost)| self.asset_figures(asset, cost)).collect(),
        }
    }

    /// One asset's row. `cost` is the filter's part of its cost.
    fn asset_figures(&self, asset: &Asset, cost: &Exact) -> v1::AssetFigures {
        let end = self.books.window.end;
        let target = stated(asset, "economic_utilization", asset.economic_utilization)
            .map(|percent| percent / exact::whole(100));
        let ramp = target.clone().and_then(|_| {
            let ramp = self.books.survey.ramps.get(&asset.id);
            ramp.ok_or("its GPUs in the inventory, in a report that is not of one contract".to_owned())
        });
        let days = ramp.clone().map(|ramp| {
            // The target must hold for a week, so a day within the last six may yet prove to be the first.
            let earliest_possible = (end + -6 * DAY).max(ramp.installed);
            lengths(ramp.reached.unwrap_or(earliest_possible) - ramp.installed, DAY)
        });
        let book_value = cash(&Ok(asset.currency), &Ok(cost * self.undepreciated_part(asset)));

        v1::AssetFigures {
            asset: asset.id.to_string(),
            book_value: figure(book_value, &asset.currency.to_string(), ""),
            useful_life_left: figure(plain(months_until(life(asset).end, end)), "months", ""),
            warranty_left: figure(known(&self.warranty_left(asset)), "months", ""),
            economic_utilization: figure(known(&target), "ratio", ""),
            days_to_reach_it: figure(known(&days), "days", "")
                .bound(Bound::Lower, ramp.is_ok_and(|ramp| ramp.reached.is_none())),
        }
    }
}
