//! One model's billable hours in one period, and what they cost before any rounding.

use num_traits::Zero;
use rust_decimal::Decimal;

use super::Reconciler;
use super::account::{Account, Levels, Rounding};
use super::netting::Overage;
use super::prices::{Rate, Tariff, tariffs};
use crate::exact::{self, Exact};
use crate::facts::{Contract, Reservation};
use crate::{GpuTime, Model, Period, Share, Span};

pub(super) struct Charges<'a> {
    pub(super) model: &'a Model,
    pub(super) window: Span,
    pub(super) tariffs: Vec<Tariff>,
    contract: &'a Contract,
    levels: &'a Levels<'a>,
    overage: Overage,
}

impl Reconciler<'_> {
    /// For each model that the contract reserved or held in `period`.
    pub(super) fn charges<'a>(&self, account: &'a Account<'a>, period: Period) -> Vec<Charges<'a>> {
        let (contract, window) = (account.contract, account.window(period));
        let is_present = |levels: &Levels| {
            [&levels.reserved, &levels.allocated, &levels.spare]
                .iter()
                .any(|it| it.time_in(window) > GpuTime::ZERO)
        };
        let of_model = |(model, levels): (&'a Model, &'a Levels<'a>)| Charges {
            model,
            window,
            tariffs: tariffs(self.book, Some(contract), contract.currency, model, window),
            contract,
            levels,
            overage: Overage::new(levels, window, contract.netting, &contract.zone),
        };
        account.levels.iter().filter(|(_, levels)| is_present(levels)).map(of_model).collect()
    }
}

pub(super) fn priced(hours: Exact, rate: Decimal) -> Exact {
    hours * exact::from_decimal(rate)
}

fn priced_if_any(hours: Exact, rate: Option<&Rate>) -> Exact {
    priced(hours, rate.map_or(Decimal::ZERO, |rate| rate.per_hour))
}

impl<'a> Charges<'a> {
    pub(super) fn reservations(&self) -> impl Iterator<Item = &'a Reservation> {
        self.contract.reservations.iter().filter(|reservation| reservation.model == *self.model)
    }

    pub(super) fn hours_of(&self, reservation: &Reservation, span: Span) -> Exact {
        let in_force = self.contract.span_of(reservation).clip(self.window).clip(span);
        GpuTime::new(i64::from(reservation.gpu_count) * Share::WHOLE.units(), in_force.length()).hours()
    }

    pub(super) fn reserved_in(&self, span: Span) -> Exact {
        self.levels.reserved.time_in(span.clip(self.window)).hours()
    }

    pub(super) fn allocated_in(&self, span: Span) -> Exact {
        self.levels.allocated.time_in(span.clip(self.window)).hours()
    }

    pub(super) fn spare_in(&self, span: Span) -> Exact {
        self.levels.spare.time_in(span.clip(self.window)).hours()
    }

    pub(super) fn overage_in(&self, span: Span) -> Exact {
        self.overage.hours_in(span)
    }

    pub(super) fn roundings_in(&self, span: Span) -> &'a [Rounding<'a>] {
        let (all, span) = (&self.levels.roundings, span.clip(self.window));
        &all[all.partition_point(|it| it.moment < span.start)..all.partition_point(|it| it.moment < span.end)]
    }

    pub(super) fn rounding_in(&self, span: Span) -> Exact {
        self.roundings_in(span).iter().map(|rounding| rounding.time).sum::<GpuTime>().hours()
    }

    pub(super) fn on_demand_in(&self, span: Span) -> Exact {
        self.overage_in(span) + self.rounding_in(span)
    }

    pub(super) fn billable_in(&self, span: Span) -> Exact {
        self.reserved_in(span) + self.on_demand_in(span)
    }

    /// The unrounded charges that accrue in `span`.
    pub(super) fn value_in(&self, span: Span) -> Exact {
        let reserved = self.reservations().map(|it| priced(self.hours_of(it, span), it.rate));
        let on_demand = self.tariffs.iter().filter_map(|tariff| {
            Some(priced_if_any(self.on_demand_in(tariff.span.overlap(span)?), tariff.on_demand.as_ref()))
        });
        reserved.chain(on_demand).sum()
    }

    /// What an hour of this model is worth to an SLA.
    pub(super) fn average_rate(&self) -> Exact {
        let billable = self.billable_in(self.window);
        if billable.is_zero() { billable } else { self.value_in(self.window) / billable }
    }

    /// The billable hours at list prices. One with no list price counts at its own rate.
    pub(super) fn list_value(&self) -> Exact {
        let of_tariff = |tariff: &Tariff| match &tariff.list {
            Some(list) => priced(self.billable_in(tariff.span), list.per_hour),
            None => self.value_in(tariff.span),
        };
        self.tariffs.iter().map(of_tariff).sum()
    }

    pub(super) fn spare_list_value(&self) -> Exact {
        self.tariffs
            .iter()
            .map(|tariff| priced_if_any(self.spare_in(tariff.span), tariff.list.as_ref()))
            .sum()
    }
}
