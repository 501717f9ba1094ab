//! One model's billable hours in one period, and what they cost before any rounding.

use std::cell::OnceCell;

use num_traits::Zero;
use rust_decimal::Decimal;

use super::netting::Overage;
use super::prices::{Rate, Tariff, tariffs};
use super::running_value::RunningValue;
use crate::facts::{Fee, Reservation, Terms};
use crate::figures::Hours;
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holdings, Levels, Rounding, Tranche};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Model, Period, Share, Span, Steps};

/// What one contract is charged for one model in one period. Methods that end in `_in` give the GPU-hours
/// or the value that accrue in a span, and ignore any of the span that is outside `window`.
pub(crate) struct Charges<'a> {
    pub(crate) model: &'a Model,
    /// The part of the period that is billed: within the term, and up to the present.
    pub(crate) window: Span,
    /// The whole period, whatever the term and the present moment.
    pub(crate) month: Span,
    /// The prices in force over `window`, in order of time.
    pub(crate) tariffs: Vec<Tariff>,
    pub(crate) terms: Terms<'a>,
    pub(crate) levels: &'a Levels<'a>,
    pub(crate) overage: Overage,
    /// What the delivered reservations cost over time. It is worked out when it is first needed.
    reserved_value: OnceCell<RunningValue>,
}

/// Billable hours and their unrounded charges.
#[derive(Debug, Clone, Default)]
pub(crate) struct Accrual {
    pub(crate) hours: Exact,
    pub(crate) value: Exact,
}

impl Accrual {
    /// The value per hour, or 0 if there are no hours.
    pub(crate) fn average_rate(&self) -> Exact {
        if self.hours.is_zero() { exact::zero() } else { &self.value / &self.hours }
    }
}

/// The charges for each model that the contract reserved or held in `period`, in order of model.
pub(crate) fn period_charges<'a>(
    context: &Context,
    holdings: &'a Holdings<'a>,
    period: Period,
) -> Vec<Charges<'a>> {
    let contract = holdings.contract;
    let window = holdings.window(period);
    let terms = contract.terms(period);

    let is_present = |levels: &Levels| {
        [&levels.reserved, &levels.undelivered, &levels.allocated, &levels.spot, &levels.spare]
            .iter()
            .any(|level| level.time_in(window) > GpuTime::ZERO)
    };
    let of_model = |(model, levels): (&'a Model, &'a Levels<'a>)| Charges {
        model,
        window,
        month: contract.period_span(period),
        tariffs: tariffs(context.book, Some(contract), contract.currency, model, window),
        terms,
        levels,
        overage: Overage::new(levels, window, terms.netting, &contract.zone),
        reserved_value: OnceCell::new(),
    };
    holdings.levels.iter().filter(|(_, levels)| is_present(levels)).map(of_model).collect()
}

/// The unrounded value of `hours` at `rate` per hour.
pub(crate) fn priced(hours: Exact, rate: Decimal) -> Exact {
    hours * exact::from_decimal(rate)
}

/// Like [`priced`], but hours with no rate are worth 0.
fn priced_if_any(hours: Exact, rate: Option<&Rate>) -> Exact {
    priced(hours, rate.map_or(Decimal::ZERO, |rate| rate.per_hour))
}

impl<'a> Charges<'a> {
    /// The GPU-hours of `level` in the part of `span` that is billed.
    pub(crate) fn hours(&self, level: &Steps, span: Span) -> Exact {
        level.time_in(span.clip(self.window)).hours()
    }

    /// The reservation's rate per GPU-hour. A monthly fee is spread over the hours of the whole period.
    pub(crate) fn rate_of(&self, reservation: &Reservation) -> Exact {
        match reservation.fee {
            Fee::PerGpuHour(rate) => exact::from_decimal(rate),
            Fee::PerPeriod(fee) => {
                let whole = GpuTime::new(
                    i64::from(reservation.gpu_count.max(1)) * Share::WHOLE.units(),
                    self.month.length().max(1),
                );
                exact::from_decimal(fee) / whole.hours()
            }
        }
    }

    /// The value in `span` of one `part` of each reservation, such as what was delivered, at that
    /// reservation's rate.
    pub(crate) fn tranche_value(&self, part: for<'t> fn(&'t Tranche) -> &'t Steps, span: Span) -> Exact {
        let tranches = self.levels.tranches.iter();
        tranches.map(|tranche| self.hours(part(tranche), span) * self.rate_of(tranche.reservation)).sum()
    }

    fn reserved_value_in(&self, span: Span) -> Exact {
        let rated = |tranche: &'a Tranche<'a>| (&tranche.delivered, self.rate_of(tranche.reservation));
        let running = self
            .reserved_value
            .get_or_init(|| RunningValue::new(self.levels.tranches.iter().map(rated), self.window));
        running.value_in(span.clip(self.window))
    }

    pub(crate) fn reserved_in(&self, span: Span) -> Exact {
        self.hours(&self.levels.reserved, span)
    }

    pub(crate) fn spot_in(&self, span: Span) -> Exact {
        self.hours(&self.levels.spot, span)
    }

    /// The hours of `use` and `spot` allocations together.
    pub(crate) fn allocated_in(&self, span: Span) -> Exact {
        self.hours(&self.levels.allocated, span) + self.spot_in(span)
    }

    pub(crate) fn spare_in(&self, span: Span) -> Exact {
        self.hours(&self.levels.spare, span)
    }

    pub(crate) fn roundings_in(&self, span: Span) -> &'a [Rounding<'a>] {
        let span = span.clip(self.window);
        let roundings = &self.levels.roundings;
        let first = roundings.partition_point(|rounding| rounding.moment < span.start);
        let end = roundings.partition_point(|rounding| rounding.moment < span.end);
        &roundings[first..end]
    }

    pub(crate) fn rounding_in(&self, span: Span) -> Exact {
        self.roundings_in(span).iter().map(|rounding| rounding.time).sum::<GpuTime>().hours()
    }

    /// The hours that are billed at the on-demand rate: overage other than spot, and rounding time.
    pub(crate) fn on_demand_in(&self, span: Span) -> Exact {
        self.overage.hours_in(span) + self.rounding_in(span)
    }

    pub(crate) fn billable_in(&self, span: Span) -> Exact {
        self.reserved_in(span) + self.on_demand_in(span) + self.spot_in(span)
    }

    /// Adds up `value` over each tariff's part of `span`.
    fn by_tariff(&self, span: Span, value: impl Fn(&Tariff, Span) -> Exact) -> Exact {
        self.tariffs.iter().filter_map(|tariff| Some(value(tariff, tariff.span.overlap(span)?))).sum()
    }

    pub(crate) fn spot_value_in(&self, span: Span) -> Exact {
        self.by_tariff(span, |tariff, part| priced_if_any(self.spot_in(part), tariff.spot.as_ref()))
    }

    /// Two accruals: first the reservations, and then on-demand and spot use together.
    pub(crate) fn accruals_in(&self, span: Span) -> [Accrual; 2] {
        let on_demand_value = self.by_tariff(span, |tariff, part| {
            priced_if_any(self.on_demand_in(part), tariff.on_demand.as_ref())
        });
        let reserved = Accrual { hours: self.reserved_in(span), value: self.reserved_value_in(span) };
        let unreserved = Accrual {
            hours: self.on_demand_in(span) + self.spot_in(span),
            value: on_demand_value + self.spot_value_in(span),
        };
        [reserved, unreserved]
    }

    /// The unrounded charges that accrue in `span`.
    pub(crate) fn value_in(&self, span: Span) -> Exact {
        self.accruals_in(span).into_iter().map(|accrual| accrual.value).sum()
    }

    /// The period's billable hours and charges without spot, which has no SLA.
    pub(crate) fn under_sla(&self) -> Accrual {
        let window = self.window;
        Accrual {
            hours: self.billable_in(window) - self.spot_in(window),
            value: self.value_in(window) - self.spot_value_in(window),
        }
    }

    /// The value of the billable hours at list prices. An hour with no list price counts at its own rate.
    pub(crate) fn list_value(&self) -> Exact {
        self.by_tariff(self.window, |tariff, part| match &tariff.list {
            Some(list) => priced(self.billable_in(part), list.per_hour),
            None => self.value_in(part),
        })
    }

    /// The value of the spare hours at list prices. An hour with no list price is worth 0.
    pub(crate) fn spare_list_value(&self) -> Exact {
        self.by_tariff(self.window, |tariff, part| priced_if_any(self.spare_in(part), tariff.list.as_ref()))
    }

    /// The hours that do not depend on what the GPUs did.
    pub(crate) fn hours_in(&self, span: Span) -> Hours {
        Hours {
            reserved: self.reserved_in(span),
            allocated: self.allocated_in(span),
            overage: self.overage.hours_in(span) + self.spot_in(span),
            rounding: self.rounding_in(span),
            spare: self.spare_in(span),
            spot: self.spot_in(span),
            undelivered: self.hours(&self.levels.undelivered, span),
            ..Hours::default()
        }
    }
}
