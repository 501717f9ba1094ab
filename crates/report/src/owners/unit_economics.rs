//! Margins, and what they would be at other utilizations, rates and power prices.

use gpuledger_api::v1::{self, Measure};
use gpuledger_core::exact::{self, Exact};
use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::costs::{Costs, Split, powered_hours};
use super::debts::Debts;
use crate::books::{Books, money_of};
use crate::measure::{Bound, Bounded, Known, figure, known, plain, quotient, ratio};

pub(crate) struct Economics<'e> {
    pub(crate) books: &'e Books<'e, 'e>,
    costs: &'e Costs,
    debts: &'e Debts<'e>,
    /// Net for each billable hour, without one-off charges and shortfalls, which more hours would not raise.
    pub(crate) rate: Known,
}

fn axis(given: &[Decimal], default: &[i128]) -> Vec<Exact> {
    if given.is_empty() {
        default.iter().map(|it| exact::fraction(*it, 100)).collect()
    } else {
        given.iter().copied().map(exact::percent).collect()
    }
}

fn level(value: &Exact) -> Option<Measure> {
    figure(plain(value.clone()), "ratio", "")
}

impl<'e> Economics<'e> {
    pub(crate) fn new(books: &'e Books<'e, 'e>, costs: &'e Costs, debts: &'e Debts<'e>) -> Self {
        let billable = Some(books.stated_hours())
            .filter(Signed::is_positive)
            .ok_or("billable hours, to take a rate from".to_owned());
        let money = money_of(&books.survey.sales);
        let rate = books.exact(money.recurring_net() - money.shortfall).and_then(|net| Ok(net / billable?));
        Self { books, costs, debts, rate }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.costs.is_partial
    }

    /// Power, facility, network, support and platform.
    fn operating(&self) -> impl Iterator<Item = &Known<Split>> {
        [&self.costs.power].into_iter().chain(&self.costs.others[..self.costs.others.len() - 1])
    }

    /// Fees and interest.
    fn financing(&self) -> Known<Split> {
        let fees = self.fees()?;
        Ok(Split { fixed: fees.fixed + self.debts.interest.clone()?, ..fees })
    }

    fn fees(&self) -> Known<Split> {
        self.costs.others[self.costs.others.len() - 1].clone()
    }

    fn net_less<'c>(&self, costs: impl Iterator<Item = &'c Known<Split>>) -> Known {
        Ok(self.books.net()? - costs.map(|it| Ok(it.clone()?.total())).sum::<Known>()?)
    }

    pub(crate) fn gross_profit(&self) -> Known {
        self.net_less(self.operating())
    }

    /// Interest, principal and fees.
    pub(crate) fn debt_service(&self) -> Known {
        Ok(self.financing()?.total() + self.debts.repaid.clone()?)
    }

    /// The billable utilization at which revenue would just meet the operating costs and `burden`.
    pub(crate) fn break_even(&self, burden: &Known, definition: &str) -> Option<Measure> {
        let sum = |part: fn(Split) -> Exact| self.operating().map(|it| it.clone().map(part)).sum::<Known>();
        let fixed = sum(|it| it.fixed).and_then(|fixed| Ok(fixed + burden.clone()?));
        // No utilization breaks even if an hour earns less than it adds to the costs.
        let contribution = (|| {
            Ok((self.revenue_at(&exact::whole(1))?
                - sum(|it| it.variable)? * self.scale(&exact::whole(1))?)
            .max(exact::zero()))
        })();
        self.books
            .money_ratio(&fixed, &contribution, "ratio", definition)
            .bound(Bound::Lower, self.is_partial())
    }

    fn revenue_at(&self, utilization: &Exact) -> Known {
        Ok(&self.books.offered.available * utilization * self.rate.clone()?)
    }

    /// The billable hours at `utilization`, against those that there were.
    fn scale(&self, utilization: &Exact) -> Known {
        let billable = Some(self.books.used.hours.billable()).filter(Signed::is_positive);
        Ok(&self.books.offered.available * utilization / billable.ok_or("billable hours in this time")?)
    }

    /// Power, and the other operating costs.
    fn costs_at(&self, utilization: &Exact) -> [Known; 2] {
        let at = |cost: &Known<Split>| Ok(cost.clone()?.at(&self.scale(utilization)?));
        [at(&self.costs.power), self.operating().skip(1).map(at).sum()]
    }

    pub(crate) fn costs(&self) -> v1::Costs {
        let (books, others) = (self.books, &self.costs.others);
        let amount =
            |cost: &Known<Split>, definition| books.amount(&cost.clone().map(|it| it.total()), definition);
        let row = |tenths: i128| {
            let utilization = exact::fraction(tenths, 10);
            let ([power, other], revenue) = (self.costs_at(&utilization), self.revenue_at(&utilization));
            let financing = self.financing().and_then(|it| Ok(it.at(&self.scale(&utilization)?)));
            let all: Known = [&power, &other, &financing].into_iter().cloned().sum();
            v1::CostLevel {
                utilization: level(&utilization),
                revenue: books.amount(&revenue, ""),
                power: books.amount(&power, "").bound(Bound::Lower, self.is_partial()),
                other_operating: books.amount(&other, ""),
                financing: books.amount(&financing, ""),
                margin: books
                    .amount(&revenue.and_then(|it| Ok(it - all.clone()?)), "")
                    .bound(Bound::Upper, self.is_partial()),
                cost_per_billed_hour: books
                    .per_hour(&all, &(&books.offered.available * utilization), "")
                    .bound(Bound::Lower, self.is_partial()),
            }
        };
        v1::Costs {
            power: amount(&self.costs.power, "the GPU boards' metered kWh × PUE × tariff")
                .bound(Bound::Lower, self.is_partial()),
            facility: amount(&others[0], "the costs of that kind"),
            network: amount(&others[1], "the costs of that kind"),
            support: amount(&others[2], "the costs of that kind, and the contracts' support_cost"),
            platform: amount(&others[3], "the costs of that kind"),
            financing: amount(&self.financing(), "the costs of that kind, and interest on debts"),
            power_coverage: ratio(
                &books.offered.metered_hours,
                &powered_hours(&books.offered),
                "GPU-hours with a reading of energy ÷ those that were not down",
            ),
            levels: (1..=10).map(row).collect(),
        }
    }

    pub(crate) fn margins(&self) -> v1::Margins {
        let financing = self.financing();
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

    pub(crate) fn stress(&self) -> v1::Stress {
        let (books, axes, mut cases) = (self.books, &self.books.question.stress, Vec::new());
        let service = self.debt_service().and_then(|it| {
            if it.is_zero() { Err("a [[debt]] with payments due".to_owned()) } else { Ok(it) }
        });
        for utilization in axis(&axes.utilizations, &[45, 60, 75, 90]) {
            let [power, other] = self.costs_at(&utilization);
            for rate in axis(&axes.rates, &[100, 80, 60]) {
                let revenue = self.revenue_at(&utilization).map(|it| it * &rate);
                for price in axis(&axes.power_prices, &[100, 150]) {
                    let profit = (|| Ok(revenue.clone()? - power.clone()? * &price - other.clone()?))();
                    cases.push(v1::StressCase {
                        utilization: level(&utilization),
                        rate: figure(
                            known(&self.rate.clone().map(|it| it * &rate)),
                            &format!("{} per GPU-hour", books.code()),
                            "",
                        ),
                        power_price: level(&price),
                        revenue: books.amount(&revenue, ""),
                        gross_profit: books.amount(&profit, "").bound(Bound::Upper, self.is_partial()),
                        debt_service_coverage: quotient(
                            books.cash(&profit),
                            books.cash(&service),
                            "times",
                            "",
                        )
                        .bound(Bound::Upper, self.is_partial()),
                    });
                }
            }
        }
        v1::Stress { cases }
    }
}
