//! Margins, and what they would be at other utilizations, rates and power prices.

use gpuledger_api::v1::{self, Measure};
use gpuledger_core::exact::{self, Exact};
use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::costs::{Costs, Split, powered_hours};
use super::debts::Debts;
use crate::books::{Books, money_of};
use crate::measure::{Bound, Bounded, Known, figure, known, plain, quotient, ratio};

/// Revenue set against costs and debt service.
pub(super) struct Economics<'e> {
    books: &'e Books<'e, 'e>,
    costs: &'e Costs,
    debts: &'e Debts<'e>,
    /// The realized rate: net for each billable hour, without one-off charges and shortfalls, which more
    /// hours would not raise.
    pub(super) rate: Known,
}

/// The operating costs at some utilization.
struct OperatingCosts {
    power: Known,
    other: Known,
}

/// One axis of the stress grid as fractions: the percentages that are `given`, or else the `default` ones.
fn axis(given: &[Decimal], default: &[i128]) -> Vec<Exact> {
    if given.is_empty() {
        default.iter().map(|percent| exact::fraction(*percent, 100)).collect()
    } else {
        given.iter().copied().map(exact::percent).collect()
    }
}

/// A fraction that labels a row of a table.
fn level(value: &Exact) -> Option<Measure> {
    figure(plain(value.clone()), "ratio", "")
}

impl<'e> Economics<'e> {
    pub(super) fn new(books: &'e Books<'e, 'e>, costs: &'e Costs, debts: &'e Debts<'e>) -> Self {
        let billable = books.stated_hours();
        let money = money_of(&books.survey.sales);
        let rate = books.exact(money.recurring_net() - money.shortfall).and_then(|net| {
            if billable.is_positive() {
                Ok(net / billable)
            } else {
                Err("billable hours, to take a rate from".to_owned())
            }
        });
        Self { books, costs, debts, rate }
    }

    /// Whether the cost of power is only a lower bound.
    pub(super) fn is_partial(&self) -> bool {
        self.costs.is_partial
    }

    /// The operating costs, in the order in which the margins take them off.
    fn operating(&self) -> impl Iterator<Item = &Known<Split>> {
        let Costs { power, facility, network, support, platform, .. } = self.costs;
        [power, facility, network, support, platform].into_iter()
    }

    /// Financing fees, and interest on debts.
    fn financing(&self) -> Known<Split> {
        let fees = self.costs.financing_fees.clone()?;
        Ok(Split { fixed: fees.fixed + self.debts.interest.clone()?, ..fees })
    }

    fn net_less<'c>(&self, costs: impl Iterator<Item = &'c Known<Split>>) -> Known {
        Ok(self.books.net()? - costs.map(|cost| Ok(cost.clone()?.total())).sum::<Known>()?)
    }

    pub(super) fn gross_profit(&self) -> Known {
        self.net_less(self.operating())
    }

    /// What falls due to lenders: interest, principal and fees.
    pub(super) fn debt_service(&self) -> Known {
        Ok(self.financing()?.total() + self.debts.repaid.clone()?)
    }

    /// The billable utilization at which revenue would just meet the operating costs and `burden`.
    pub(super) fn break_even(&self, burden: &Known, definition: &str) -> Option<Measure> {
        let fixed = self.operating_sum(|cost| cost.fixed).and_then(|fixed| Ok(fixed + burden.clone()?));
        let contribution = self.contribution();
        self.books
            .money_ratio(&fixed, &contribution, "ratio", definition)
            .bound(Bound::Lower, self.is_partial())
    }

    fn operating_sum(&self, part: fn(Split) -> Exact) -> Known {
        self.operating().map(|cost| cost.clone().map(part)).sum()
    }

    /// What all available hours would earn above their variable costs.
    fn contribution(&self) -> Known {
        let full = exact::whole(1);
        let revenue = self.revenue_at(&full)?;
        let variable = self.operating_sum(|cost| cost.variable)? * self.scale(&full)?;
        // No utilization breaks even if an hour earns less than it adds to the costs.
        Ok((revenue - variable).max(exact::zero()))
    }

    fn revenue_at(&self, utilization: &Exact) -> Known {
        Ok(&self.books.offered.available * utilization * self.rate.clone()?)
    }

    /// The billable hours at `utilization`, as a multiple of the actual ones.
    fn scale(&self, utilization: &Exact) -> Known {
        let billable = self.books.used.hours.billable();
        if !billable.is_positive() {
            return Err("billable hours in this time".to_owned());
        }
        Ok(&self.books.offered.available * utilization / billable)
    }

    fn cost_at(&self, cost: &Known<Split>, utilization: &Exact) -> Known {
        Ok(cost.clone()?.at(&self.scale(utilization)?))
    }

    fn operating_costs_at(&self, utilization: &Exact) -> OperatingCosts {
        let after_power = self.operating().skip(1);
        OperatingCosts {
            power: self.cost_at(&self.costs.power, utilization),
            other: after_power.map(|cost| self.cost_at(cost, utilization)).sum(),
        }
    }

    /// The row of the table of costs for one billable utilization.
    fn cost_level(&self, utilization: Exact) -> v1::CostLevel {
        let books = self.books;
        let revenue = self.revenue_at(&utilization);
        let OperatingCosts { power, other } = self.operating_costs_at(&utilization);
        let financing = self.cost_at(&self.financing(), &utilization);
        let all: Known = [&power, &other, &financing].into_iter().cloned().sum();
        let margin = revenue.clone().and_then(|revenue| Ok(revenue - all.clone()?));
        v1::CostLevel {
            utilization: level(&utilization),
            revenue: books.amount(&revenue, ""),
            power: books.amount(&power, "").bound(Bound::Lower, self.is_partial()),
            other_operating: books.amount(&other, ""),
            financing: books.amount(&financing, ""),
            margin: books.amount(&margin, "").bound(Bound::Upper, self.is_partial()),
            cost_per_billed_hour: books
                .per_hour(&all, &(&books.offered.available * utilization), "")
                .bound(Bound::Lower, self.is_partial()),
        }
    }

    pub(super) fn costs(&self) -> v1::Costs {
        let books = self.books;
        let amount = |cost: &Known<Split>, definition| {
            books.amount(&cost.clone().map(|cost| cost.total()), definition)
        };
        v1::Costs {
            power: amount(&self.costs.power, "the GPU boards' metered kWh × PUE × tariff")
                .bound(Bound::Lower, self.is_partial()),
            facility: amount(&self.costs.facility, "the costs of that kind"),
            network: amount(&self.costs.network, "the costs of that kind"),
            support: amount(&self.costs.support, "the costs of that kind, and the contracts' support_cost"),
            platform: amount(&self.costs.platform, "the costs of that kind"),
            financing: amount(&self.financing(), "the costs of that kind, and interest on debts"),
            power_coverage: ratio(
                &books.offered.metered_hours,
                &powered_hours(&books.offered),
                "GPU-hours with a reading of energy ÷ those that were not down",
            ),
            levels: (1..=10).map(|tenths| self.cost_level(exact::fraction(tenths, 10))).collect(),
        }
    }

    pub(super) fn margins(&self) -> v1::Margins {
        let financing = self.financing();
        // The margin after the first `count` costs.
        let after = |count: usize, definition| {
            let margin = self.net_less(self.operating().chain([&financing]).take(count));
            self.books
                .money_ratio(&margin, &self.books.net(), "ratio", definition)
                .bound(Bound::Upper, self.is_partial())
        };
        v1::Margins {
            after_power: after(1, "net revenue less power ÷ net revenue"),
            after_facility: after(2, "and less facility"),
            after_network: after(3, "and less network"),
            after_support: after(4, "and less support"),
            after_platform: after(5, "and less platform, which leaves gross profit"),
            after_financing: after(6, "and less financing, before depreciation and tax"),
        }
    }

    pub(super) fn stress(&self) -> v1::Stress {
        let books = self.books;
        let axes = &books.question.stress;
        let is_partial = self.is_partial();
        let rate_unit = format!("{} per GPU-hour", books.code());
        let service = match self.debt_service() {
            Ok(service) if service.is_zero() => Err("a [[debt]] with payments due".to_owned()),
            service => service,
        };

        let mut cases = Vec::new();
        for utilization in axis(&axes.utilizations, &[45, 60, 75, 90]) {
            let OperatingCosts { power, other } = self.operating_costs_at(&utilization);
            for rate_factor in axis(&axes.rates, &[100, 80, 60]) {
                let rate = self.rate.clone().map(|rate| rate * &rate_factor);
                let revenue = self.revenue_at(&utilization).map(|revenue| revenue * &rate_factor);
                for power_factor in axis(&axes.power_prices, &[100, 150]) {
                    let profit = revenue
                        .clone()
                        .and_then(|revenue| Ok(revenue - power.clone()? * &power_factor - other.clone()?));
                    let coverage = quotient(books.cash(&profit), books.cash(&service), "times", "");
                    cases.push(v1::StressCase {
                        utilization: level(&utilization),
                        rate: figure(known(&rate), &rate_unit, ""),
                        power_price: level(&power_factor),
                        revenue: books.amount(&revenue, ""),
                        gross_profit: books.amount(&profit, "").bound(Bound::Upper, is_partial),
                        debt_service_coverage: coverage.bound(Bound::Upper, is_partial),
                    });
                }
            }
        }
        v1::Stress { cases }
    }
}
