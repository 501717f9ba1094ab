//! What the reported time cost: power from the meters, and the rest from the costs that were entered.

use gpuledger_core::Span;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::{Cost, CostBasis, CostKind, Power};
use gpuledger_core::reconcile::utilization::{Pool, Tallies, Tally};
use num_traits::{Signed, Zero};

use crate::books::{Books, Bucket, Reach, describe, facts};
use crate::measure::{Known, YEAR, in_hours, lengths, rounded, share};

/// A cost, split into a fixed part and a part that grows with billable hours.
#[derive(Debug, Clone, Default)]
pub(super) struct Split {
    pub(super) fixed: Exact,
    pub(super) variable: Exact,
}

impl Split {
    pub(super) fn total(&self) -> Exact {
        &self.fixed + &self.variable
    }

    /// The cost with `scale` times the billable hours.
    pub(super) fn at(&self, scale: &Exact) -> Exact {
        &self.fixed + &self.variable * scale
    }
}

/// The costs by kind. Each is rounded once, so that the margins follow from the costs as they are printed.
pub(super) struct Costs {
    pub(super) power: Known<Split>,
    pub(super) facility: Known<Split>,
    pub(super) network: Known<Split>,
    pub(super) support: Known<Split>,
    pub(super) platform: Known<Split>,
    /// The costs of the kind `financing`. Interest on debts is not among them.
    pub(super) financing_fees: Known<Split>,
    /// Whether some time that drew power has no reading, so that the cost of power is a lower bound.
    pub(super) is_partial: bool,
}

/// The hours that drew power, which are all that were not down.
pub(super) fn powered_hours(Tally { hours, .. }: &Tally) -> Exact {
    &hours.active + &hours.idle + &hours.unobserved
}

fn span_of(cost: &Cost) -> Span {
    Span::open_ended(cost.start.unwrap_or_default(), cost.end)
}

fn reach_of(cost: &Cost) -> Reach<'_> {
    Reach::new(cost.model.as_ref(), &cost.site)
}

impl Costs {
    pub(super) fn new(books: &Books) -> Self {
        let round = |split: Known<Split>| {
            let split = split?;
            let currency = books.currency.clone()?;
            Ok(Split { fixed: rounded(currency, &split.total()) - &split.variable, ..split })
        };
        Self {
            power: round(books.power_cost()),
            facility: round(books.cost_of(CostKind::Facility)),
            network: round(books.cost_of(CostKind::Network)),
            support: round(books.cost_of(CostKind::Support)),
            platform: round(books.cost_of(CostKind::Platform)),
            financing_fees: round(books.cost_of(CostKind::Financing)),
            is_partial: books.offered.metered_hours < powered_hours(&books.offered),
        }
    }
}

impl<'a> Books<'_, 'a> {
    /// The tariff in force at `site`. The site's own comes before one for all sites, and then the latest to
    /// start.
    fn power_at(&self, site: &str, bucket: &Bucket) -> Option<&'a Power> {
        let in_force = facts!(self, Power).filter(|power| {
            (power.site.is_empty() || power.site == site) && power.start <= Some(bucket.span.start)
        });
        in_force.max_by_key(|power| (!power.site.is_empty(), power.start))
    }

    /// Fails if there are no GPUs. Otherwise no cost would seem to be missing, and every margin would be
    /// 100%.
    fn check_has_gpus(&self) -> Known<()> {
        if self.occupied().next().is_none() {
            return Err("GPUs in service in this time".to_owned());
        }
        Ok(())
    }

    /// The energy of `tallies` at the tariffs in force.
    fn metered_cost(&self, tallies: &Tallies) -> Known {
        let cost = |((bucket, pool), tally): (&(usize, Pool), &Tally)| {
            let bucket = &self.buckets[*bucket];
            let power = self
                .power_at(&pool.site, bucket)
                .ok_or_else(|| format!("a [[power]] tariff for {} in {}", describe(pool), bucket.period))?;
            let rate = self.rate_of(power.currency, bucket.period, || "a power tariff".to_owned())?;
            Ok(&tally.kwh * exact::from_decimal(power.pue) * exact::from_decimal(power.tariff) * rate)
        };
        tallies.iter().filter(|(_, tally)| powered_hours(tally).is_positive()).map(cost).sum()
    }

    /// The cost of power. Its fixed part is what all metered hours would cost at the draw of GPUs that nobody
    /// holds. With no reading of that draw, all of it is taken as fixed.
    fn power_cost(&self) -> Known<Split> {
        self.check_has_gpus()?;
        let cost = self.metered_cost(&self.capacity)?;
        let offered = &self.offered;
        if offered.metered_hours.is_zero() && powered_hours(offered).is_positive() {
            return Err("samples with energy".to_owned());
        }

        let unheld_hours = &offered.metered_hours - &self.used.metered_hours;
        let unheld_cost = &cost - self.metered_cost(&self.survey.uses)?;
        let floor = share(&unheld_cost, &unheld_hours) * &offered.metered_hours;
        let fixed = if unheld_hours.is_positive() && floor.is_positive() {
            floor.min(cost.clone())
        } else {
            cost.clone()
        };
        Ok(Split { variable: cost - &fixed, fixed })
    }

    /// The filter's part of the provisioned megawatts × the years for which they were provisioned.
    pub(super) fn megawatt_years(&self) -> Known {
        let mut years = exact::zero();
        for (index, bucket) in self.buckets.iter().enumerate() {
            let mut counted: Vec<&Power> = Vec::new();
            for (_, pool) in self.occupied().filter(|(of, _)| of.span == bucket.span) {
                let found =
                    self.power_at(&pool.site, bucket).and_then(|power| Some((power, power.megawatts?)));
                let (power, megawatts) =
                    found.ok_or_else(|| format!("megawatts in a [[power]] for {}", describe(pool)))?;
                if !counted.contains(&power) {
                    // An entry for all sites serves only the sites that have none of their own.
                    let hours = |tallies: &Tallies| -> Exact {
                        let served = tallies.iter().filter(|((of, pool), _)| {
                            *of == index && self.power_at(&pool.site, bucket) == Some(power)
                        });
                        served.map(|(_, tally)| &tally.available).sum()
                    };
                    years += exact::from_decimal(megawatts)
                        * share(&hours(&self.capacity), &hours(&self.survey.supply))
                        * lengths(bucket.span.length(), YEAR);
                    counted.push(power);
                }
            }
        }
        Ok(years)
    }

    /// The filter's part of the costs of one kind.
    fn cost_of(&self, kind: CostKind) -> Known<Split> {
        self.check_has_gpus()?;
        let costs: Vec<&Cost> = facts!(self, Cost).filter(|cost| cost.kind == kind).collect();
        self.check_is_stated(kind, &costs)?;

        let mut split = Split::default();
        if kind == CostKind::Support {
            split.variable = self.used.support_cost.clone();
        }
        for cost in costs {
            for index in 0..self.buckets.len() {
                self.add_cost(cost, index, &mut split)?;
            }
        }
        Ok(split)
    }

    /// Fails unless `costs`, which are of one kind, cover every pool in every bucket. Contracts can state
    /// the cost of support instead, and debts that of financing.
    fn check_is_stated(&self, kind: CostKind, costs: &[&Cost]) -> Known<()> {
        let is_stated_elsewhere = match kind {
            CostKind::Support => {
                self.used.support_cost.is_positive()
                    && self.contracts().values().all(|contract| !contract.support_cost.is_zero())
            }
            CostKind::Financing => facts!(self, Debt).any(|debt| debt.first_period <= self.question.last),
            _ => false,
        };
        if is_stated_elsewhere {
            return Ok(());
        }

        for (bucket, pool) in self.occupied() {
            if !costs.iter().any(|cost| span_of(cost).overlaps(bucket.span) && reach_of(cost).covers(pool)) {
                let debt =
                    if kind == CostKind::Financing { "a [[debt]] with payments by then, or " } else { "" };
                return Err(format!(
                    "{debt}a [[cost]] of kind {kind} for {} in {}, even of 0",
                    describe(pool),
                    bucket.period
                ));
            }
        }
        Ok(())
    }

    /// Adds to `split` what `cost` comes to in the bucket at `index`.
    fn add_cost(&self, cost: &Cost, index: usize, split: &mut Split) -> Known<()> {
        let bucket = &self.buckets[index];
        let time = span_of(cost).clip(bucket.span).length();
        if time == 0 {
            return Ok(());
        }

        let reach = reach_of(cost);
        let month = bucket.month.length();
        let sum = |tallies: &Tallies, part: fn(&Tally) -> Exact| -> Exact {
            let reached = tallies.iter().filter(|((of, pool), _)| *of == index && reach.covers(pool));
            reached.map(|(_, tally)| part(tally)).sum()
        };
        let quantity = match cost.per {
            CostBasis::Month => self.share_of(reach, Some(index)) * lengths(time, month),
            CostBasis::GpuMonth => sum(&self.capacity, |tally| tally.installed.clone()) / in_hours(month),
            CostBasis::BillableHour => sum(&self.survey.uses, |tally| tally.hours.billable()),
        };

        if quantity.is_positive() && !cost.amount.is_zero() {
            let rate = self.rate_of(cost.currency, bucket.period, || format!("the cost {}", cost.id))?;
            let amount = quantity * exact::from_decimal(cost.amount) * rate;
            match cost.per {
                CostBasis::Month | CostBasis::GpuMonth => split.fixed += amount,
                CostBasis::BillableHour => split.variable += amount,
            }
        }
        Ok(())
    }
}
