//! What the time cost: power from the meters, and the rest from the costs that were entered.

use gpuledger_core::Span;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::{Cost, CostBasis, CostKind, Power};
use gpuledger_core::reconcile::utilization::{Pool, Tallies, Tally};
use num_traits::{Signed, Zero};

use crate::books::{Books, Bucket, describe, facts, reaches};
use crate::measure::{Known, YEAR, in_hours, lengths, rounded, share};

/// A cost, by whether it goes with billable hours.
#[derive(Debug, Clone, Default)]
pub(crate) struct Split {
    pub(crate) fixed: Exact,
    pub(crate) variable: Exact,
}

impl Split {
    pub(crate) fn total(&self) -> Exact {
        &self.fixed + &self.variable
    }

    /// With `scale` times the billable hours.
    pub(crate) fn at(&self, scale: &Exact) -> Exact {
        &self.fixed + &self.variable * scale
    }
}

/// Each is rounded once, so that the margins follow from the costs as they are printed.
pub(crate) struct Costs {
    pub(crate) power: Known<Split>,
    /// In the order of [`CostKind::ALL`].
    pub(crate) others: Vec<Known<Split>>,
    /// Some time that drew power has no reading, so its cost is a lower bound.
    pub(crate) is_partial: bool,
}

/// Whatever is not down draws power.
pub(crate) fn powered_hours(Tally { hours, .. }: &Tally) -> Exact {
    &hours.active + &hours.idle + &hours.unobserved
}

impl Costs {
    pub(crate) fn new(books: &Books) -> Self {
        let whole = |split: Known<Split>| {
            let (split, currency) = (split?, books.currency.clone()?);
            Ok(Split { fixed: rounded(currency, &split.total()) - &split.variable, ..split })
        };
        let others = CostKind::ALL.iter().map(|kind| whole(books.cost_of(*kind))).collect();
        Self {
            power: whole(books.power_cost()),
            others,
            is_partial: books.offered.metered_hours < powered_hours(&books.offered),
        }
    }
}

impl<'a> Books<'_, 'a> {
    fn power_at(&self, site: &str, bucket: &Bucket) -> Option<&'a Power> {
        let in_force = facts!(self, Power)
            .filter(|it| (it.site.is_empty() || it.site == site) && it.start <= Some(bucket.span.start));
        in_force.max_by_key(|it| (!it.site.is_empty(), it.start))
    }

    /// With none, no cost would be missed, and every margin would be whole.
    fn check_has_gpus(&self) -> Known<()> {
        self.occupied().next().map(drop).ok_or("GPUs in service in this time".to_owned())
    }

    fn metered_cost(&self, tallies: &Tallies) -> Known {
        let cost = |((bucket, pool), tally): (&(usize, Pool), &Tally)| {
            let bucket = &self.buckets[*bucket];
            let power = self
                .power_at(&pool.site, bucket)
                .ok_or_else(|| format!("a [[power]] tariff for {} in {}", describe(pool), bucket.period))?;
            self.check_currency(power.currency, || "a power tariff".to_owned())?;
            Ok(&tally.kwh * exact::from_decimal(power.pue) * exact::from_decimal(power.tariff))
        };
        tallies.iter().filter(|(_, it)| powered_hours(it).is_positive()).map(cost).sum()
    }

    /// What GPUs draw while nobody holds them is fixed. With no reading of that, all is taken as fixed.
    fn power_cost(&self) -> Known<Split> {
        self.check_has_gpus()?;
        let (cost, offered) = (self.metered_cost(&self.capacity)?, &self.offered);
        if offered.metered_hours.is_zero() && powered_hours(offered).is_positive() {
            return Err("samples with energy".to_owned());
        }
        let (unheld_hours, unheld_cost) = (
            &offered.metered_hours - &self.used.metered_hours,
            &cost - self.metered_cost(&self.survey.uses)?,
        );
        let floor = share(&unheld_cost, &unheld_hours) * &offered.metered_hours;
        let fixed = if unheld_hours.is_positive() && floor.is_positive() {
            floor.min(cost.clone())
        } else {
            cost.clone()
        };
        Ok(Split { variable: cost - &fixed, fixed })
    }

    /// What is provisioned, × the years for which it was.
    pub(crate) fn megawatt_years(&self) -> Known {
        let mut years = exact::zero();
        for (index, bucket) in self.buckets.iter().enumerate() {
            let mut counted: Vec<&Power> = Vec::new();
            for (_, pool) in self.occupied().filter(|(of, _)| of.span == bucket.span) {
                let found = self.power_at(&pool.site, bucket).and_then(|it| Some((it, it.megawatts?)));
                let (power, megawatts) =
                    found.ok_or_else(|| format!("megawatts in a [[power]] for {}", describe(pool)))?;
                if !counted.contains(&power) {
                    // One for all sites is of those that have none of their own.
                    let hours = |tallies: &Tallies| -> Exact {
                        let served = tallies.iter().filter(|((of, pool), _)| {
                            *of == index && self.power_at(&pool.site, bucket) == Some(power)
                        });
                        served.map(|(_, it)| &it.available).sum()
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

    fn cost_of(&self, kind: CostKind) -> Known<Split> {
        self.check_has_gpus()?;
        let costs: Vec<&Cost> = facts!(self, Cost).filter(|it| it.kind == kind).collect();
        let span_of = |cost: &Cost| Span::open_ended(cost.start.unwrap_or_default(), cost.end);
        let mut split = Split::default();
        if kind == CostKind::Support {
            split.variable = self.used.support_cost.clone();
        }
        let is_stated = |(bucket, pool): &(&Bucket, &Pool)| {
            costs
                .iter()
                .any(|it| span_of(it).overlaps(bucket.span) && reaches((it.model.as_ref(), &it.site), pool))
        };
        let is_stated_elsewhere = match kind {
            CostKind::Support => {
                split.variable.is_positive() && self.contracts().values().all(|it| !it.support_cost.is_zero())
            }
            CostKind::Financing => facts!(self, Debt).any(|it| it.first_period <= self.question.last),
            _ => false,
        };
        if let Some((bucket, pool)) = self.occupied().find(|it| !is_stated_elsewhere && !is_stated(it)) {
            let debt = if kind == CostKind::Financing { "a [[debt]] with payments by then, or " } else { "" };
            return Err(format!(
                "{debt}a [[cost]] of kind {kind} for {} in {}, even of 0",
                describe(pool),
                bucket.period
            ));
        }
        for (cost, (index, bucket)) in
            costs.iter().flat_map(|cost| self.buckets.iter().enumerate().map(move |it| (cost, it)))
        {
            let (reach, time) =
                ((cost.model.as_ref(), cost.site.as_str()), span_of(cost).clip(bucket.span).length());
            let sum = |tallies: &Tallies, part: fn(&Tally) -> Exact| -> Exact {
                let reached = tallies.iter().filter(|((of, pool), _)| *of == index && reaches(reach, pool));
                reached.map(|(_, it)| part(it)).sum()
            };
            let (part, count) = match cost.per {
                _ if time == 0 => continue,
                CostBasis::Month => (
                    &mut split.fixed,
                    self.share_of(reach, Some(index)) * lengths(time, bucket.month.length()),
                ),
                CostBasis::GpuMonth => (
                    &mut split.fixed,
                    sum(&self.capacity, |it| it.installed.clone()) / in_hours(bucket.month.length()),
                ),
                CostBasis::BillableHour => {
                    (&mut split.variable, sum(&self.survey.uses, |it| it.hours.billable()))
                }
            };
            if count.is_positive() && !cost.amount.is_zero() {
                self.check_currency(cost.currency, || format!("the cost {}", cost.id))?;
                *part += count * exact::from_decimal(cost.amount);
            }
        }
        Ok(split)
    }
}
