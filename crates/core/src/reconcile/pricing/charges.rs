//! One model's billable hours in one period, and what they cost before any rounding.

use std::cell::OnceCell;

use num_traits::Zero;
use rust_decimal::Decimal;

use super::netting::Netter;
use super::place::{Place, places};
use super::prices::Rate;
use super::running_value::RunningValue;
use super::tiers::{Band, bands_of};
use crate::derive::Stay;
use crate::facts::{Fee, Reservation, Terms};
use crate::figures::Hours;
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holdings, Levels, Tranche};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Model, Period, Rules, Share, Span, Steps};

/// What one contract is charged for one model in one period. Methods that end in `_in` give the GPU-hours
/// or the value that accrue in a span, and ignore any of the span that is outside `window`.
pub(crate) struct Charges<'a> {
    pub(crate) model: &'a Model,
    /// The part of the period that is billed: within the term, and up to the present.
    pub(crate) window: Span,
    /// The whole period, whatever the term and the present moment.
    pub(crate) month: Span,
    pub(crate) terms: Terms<'a>,
    pub(crate) rules: Rules,
    pub(crate) levels: &'a Levels<'a>,
    /// The sites that have terms of their own, and then everywhere else.
    pub(crate) places: Vec<Place<'a>>,
    /// What the delivered reservations cost over time. It is worked out when it is first needed.
    reserved_value: OnceCell<RunningValue<Exact>>,
}

/// Billable hours and their unrounded charges.
#[derive(Debug, Clone, Default)]
pub(crate) struct Accrual {
    pub(crate) hours: Exact,
    pub(crate) value: Exact,
}

impl Accrual {
    pub(crate) fn is_empty(&self) -> bool {
        self.hours.is_zero() && self.value.is_zero()
    }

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
    let netter = Netter { billed: window, netting: terms.netting, zone: &contract.zone };

    let is_present = |levels: &Levels| {
        [&levels.reserved, &levels.undelivered, &levels.allocated, &levels.spot, &levels.spare]
            .iter()
            .any(|level| level.time_in(window) > GpuTime::ZERO)
    };
    let of_model = |(model, levels): (&'a Model, &'a Levels<'a>)| Charges {
        model,
        window,
        month: contract.period_span(period),
        terms,
        rules: context.book.rules(),
        levels,
        places: places(context, holdings, (model, levels), netter),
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

fn spot_value_in(place: &Place, span: Span) -> Exact {
    place.by_tariff(span, |tariff, part| priced_if_any(place.spot_in(part), tariff.spot.as_ref()))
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
        let paces = |tranche: &'a Tranche<'a>| {
            let rate = self.rate_of(tranche.reservation);
            tranche
                .delivered
                .pieces(self.window)
                .map(move |(span, units)| (span, GpuTime::new(units, 1).hours() * &rate))
        };
        let running = self
            .reserved_value
            .get_or_init(|| RunningValue::new(self.levels.tranches.iter().flat_map(paces)));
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

    /// The index of the place where the GPU of `stay` is.
    pub(crate) fn place_of(&self, stay: &Stay) -> usize {
        let is_there = |place: &Place| place.site.as_ref().is_none_or(|site| stay.is_at(site));
        self.places.iter().position(is_there).unwrap_or_default()
    }

    /// Adds up `figure` over the places, for the part of `span` that is billed.
    fn by_place(&self, span: Span, figure: impl Fn(&Place<'a>, Span) -> Exact) -> Exact {
        let span = span.clip(self.window);
        self.places.iter().map(|place| figure(place, span)).reduce(|sum, next| sum + next).unwrap_or_default()
    }

    pub(crate) fn rounding_in(&self, span: Span) -> Exact {
        self.by_place(span, Place::rounding_in)
    }

    /// The hours that are billed at the on-demand rate: overage other than spot, and rounding time.
    pub(crate) fn on_demand_in(&self, span: Span) -> Exact {
        self.by_place(span, Place::on_demand_in)
    }

    pub(crate) fn billable_in(&self, span: Span) -> Exact {
        self.reserved_in(span) + self.on_demand_in(span) + self.spot_in(span)
    }

    pub(crate) fn spot_value_in(&self, span: Span) -> Exact {
        self.by_place(span, spot_value_in)
    }

    /// Two accruals: first the reservations, and then on-demand and spot use together.
    pub(crate) fn accruals_in(&self, span: Span) -> [Accrual; 2] {
        let on_demand_value = self.by_place(span, Place::on_demand_value_in);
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

    /// What an hour of spot use, or of any other, was charged on average in the period.
    pub(crate) fn average_rate(&self, is_spot: bool) -> Exact {
        let firm = self.under_sla();
        if !is_spot {
            return firm.average_rate();
        }
        Accrual { hours: self.spot_in(self.window), value: self.value_in(self.window) - firm.value }
            .average_rate()
    }

    /// The period's billable hours and charges without spot, which has no SLA.
    pub(crate) fn under_sla(&self) -> Accrual {
        let window = self.window;
        Accrual {
            hours: self.billable_in(window) - self.spot_in(window),
            value: self.value_in(window) - self.spot_value_in(window),
        }
    }

    /// Like [`Self::under_sla`], for the use at one place and the reservations that it can fill.
    pub(crate) fn under_sla_at(&self, place: &Place) -> Accrual {
        let window = self.window;
        let mut accrual =
            Accrual { hours: place.on_demand_in(window), value: place.on_demand_value_in(window) };
        for tranche in &self.levels.tranches {
            if tranche.site().is_none() || tranche.site() == place.site.as_ref() {
                let hours = self.hours(&tranche.delivered, window);
                accrual.value += &hours * self.rate_of(tranche.reservation);
                accrual.hours += hours;
            }
        }
        accrual
    }

    fn billable_at(&self, place: &Place, span: Span) -> Exact {
        self.hours(&place.reserved, span) + place.on_demand_in(span) + place.spot_in(span)
    }

    fn billed_in(&self, place: &Place, span: Span) -> Accrual {
        let own = self.levels.tranches.iter().filter(|tranche| tranche.site() == place.site.as_ref());
        let reserved: Exact =
            own.map(|tranche| self.hours(&tranche.delivered, span) * self.rate_of(tranche.reservation)).sum();
        let value = reserved + place.on_demand_value_in(span) + spot_value_in(place, span);
        Accrual { hours: self.billable_at(place, span), value }
    }

    /// The period's charges at one place. Reservations with no site count under the place with none.
    pub(crate) fn billed_at(&self, place: &Place) -> Accrual {
        self.billed_in(place, self.window)
    }

    /// The value of the billable hours at list prices, whose tiers they all count toward. An hour with no list price
    /// counts at its own rate.
    pub(crate) fn list_value(&self) -> Exact {
        let of_place = |place: &Place, window: Span| {
            let bands = bands_of(&place.tariffs, |tariff| tariff.list.as_ref(), window, &|span| {
                self.billable_in(span)
            });
            let of_band = |band: &Band| match band.rate {
                Some(_) => band.value_in(window, |part| self.billable_at(place, part)),
                None => self.billed_in(place, band.span).value,
            };
            bands.iter().map(of_band).sum()
        };
        self.by_place(self.window, of_place)
    }

    /// The value of the spare hours at list prices. An hour with no list price is worth 0.
    pub(crate) fn spare_list_value(&self) -> Exact {
        self.by_place(self.window, |place, window| {
            place.by_tariff(window, |tariff, part| {
                priced_if_any(self.hours(&place.spare, part), tariff.list.as_ref())
            })
        })
    }

    /// The hours that do not depend on what the GPUs did.
    pub(crate) fn hours_in(&self, span: Span) -> Hours {
        Hours {
            reserved: self.reserved_in(span),
            allocated: self.allocated_in(span),
            overage: self.by_place(span, |place, span| place.overage.hours_in(span)) + self.spot_in(span),
            rounding: self.rounding_in(span),
            spare: self.spare_in(span),
            spot: self.spot_in(span),
            undelivered: self.hours(&self.levels.undelivered, span),
            ..Hours::default()
        }
    }
}
