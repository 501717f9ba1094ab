//! What would have been enough: a slice, a smaller model, a smaller reservation.

use std::collections::BTreeMap;

use num_traits::Signed;
use rust_decimal::Decimal;

use super::advice::{Advice, Heading};
use crate::facts::business::{Business, Spec};
use crate::facts::{Contract, Kind, Netting};
use crate::reconcile::context::Context;
use crate::reconcile::pricing::{Charges, priced, tariffs};
use crate::reconcile::views::Granularity;
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Instant, Millis, Model, Share, Span, cut};

/// How busy, and how full of memory, a slice or a smaller model may be at the peak.
const ACTIVITY_PERCENT_MAX: i128 = 80;
const MEMORY_PERCENT_MAX: i128 = 90;
/// A smaller saving is not worth a new contract.
const SAVING_PERCENT_MIN: i128 = 2;

/// The most that a workload asked of its GPU.
pub(super) struct Peaks {
    pub(super) percent: u8,
    pub(super) memory_mib: u32,
}

fn all_specs<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Spec> + use<'a> {
    context
        .book
        .business(Kind::Spec)
        .filter_map(|fact| if let Business::Spec(spec) = fact { Some(spec) } else { None })
}

pub(super) fn spec_of<'a>(context: &Context<'a>, model: &Model) -> Option<&'a Spec> {
    all_specs(context).find(|spec| spec.model == *model)
}

/// The cheapest slice or model that holds `peaks`: its price at `moment` as a part of `own`'s, and what to
/// call it.
pub(super) fn smaller_than(
    context: &Context,
    own: &Spec,
    peaks: Peaks,
    contract: &Contract,
    moment: Instant,
) -> Option<(Exact, String)> {
    let speed_needed =
        exact::from_decimal(own.speed) * exact::fraction(peaks.percent.into(), ACTIVITY_PERCENT_MAX);
    let gib_needed = exact::fraction(i128::from(peaks.memory_mib) * 100, 1024 * MEMORY_PERCENT_MAX);
    let holds = |of: &Spec, compute: Exact, memory: Exact| {
        priced(compute, of.speed) >= speed_needed && memory * exact::whole(of.memory_gib.into()) >= gib_needed
    };

    // Seven compute slices share memory that is cut in eight.
    let count = i128::from(own.slice_count);
    let memory_parts = i128::from(own.slice_count.next_power_of_two());
    let slices = (1..=memory_parts / 2)
        .filter(|size| holds(own, exact::fraction(*size, count), exact::fraction(*size, memory_parts)));
    let slices = slices.map(|size| (exact::fraction(size, count), format!("a slice of {size}/{count}")));

    let price = |model: &Model| {
        let tariff = tariffs(
            context.book,
            Some(contract),
            contract.currency,
            (model, None),
            Span::moment_before(moment),
        )
        .pop()?;
        Some(exact::from_decimal(tariff.on_demand?.per_hour)).filter(Signed::is_positive)
    };
    let models = all_specs(context).filter(|spec| holds(spec, exact::whole(1), exact::whole(1)));
    let models = models
        .filter_map(|spec| Some((price(&spec.model)? / price(&own.model)?, format!("one {}", spec.model))));
    slices.chain(models).filter(|(part, _)| *part < exact::whole(1)).min()
}

/// One netting window of a model.
struct Window {
    length: Millis,
    reserved: GpuTime,
    allocated: GpuTime,
}

/// What one model's reservations were and how they were used, to work out what other sizes would have cost.
#[derive(Default)]
pub(super) struct Reserving {
    /// The windows, by the reserved rate and the on-demand rate that applied.
    windows: BTreeMap<(Exact, Decimal), Vec<Window>>,
    unused: Exact,
    unused_cost: Exact,
    /// Whether some reserved time has no on-demand price to compare with.
    pub(super) lacks_price: bool,
}

impl Reserving {
    pub(super) fn add(&mut self, charges: &Charges, contract: &Contract) {
        let [reserved, _] = charges.accruals_in(charges.window);
        let rate = reserved.average_rate();
        let unused = charges.hours_in(charges.window).reserved_unused();
        self.unused_cost += &unused * &rate;
        self.unused += unused;
        if !reserved.hours.is_positive() {
            return;
        }

        // Use can fill a reservation that has no site from anywhere, so it is compared with all of it.
        let has_sites = charges
            .places
            .iter()
            .any(|place| place.site.is_some() && place.reserved.time_in(charges.window) > GpuTime::ZERO);
        let places =
            charges.places.iter().filter(|place| place.reserved.time_in(charges.window) > GpuTime::ZERO);
        for (place, tariff) in
            places.flat_map(|place| place.tariffs.iter().map(move |tariff| (place, tariff)))
        {
            let allocated = if has_sites { place.allocated.as_ref() } else { &charges.levels.allocated };
            let Some(on_demand) = &tariff.on_demand else {
                self.lacks_price = true;
                continue;
            };
            let spans = match charges.terms.netting {
                Netting::Instant => {
                    cut(tariff.span, place.reserved.edges(tariff.span).chain(allocated.edges(tariff.span)))
                }
                Netting::Hour => Granularity::Hour.buckets(tariff.span, &contract.zone, 1000),
                Netting::Period => vec![tariff.span],
            };
            let windows = spans.into_iter().map(|span| Window {
                length: span.length(),
                reserved: place.reserved.time_in(span),
                allocated: allocated.time_in(span),
            });
            self.windows.entry((rate.clone(), on_demand.per_hour)).or_default().extend(windows);
        }
    }

    /// What the same use would have cost, had no more than `gpu_count` been reserved.
    fn cost(&self, gpu_count: i64) -> Exact {
        let mut cost = exact::zero();
        for ((reserved_rate, on_demand_rate), windows) in &self.windows {
            let mut reserved = GpuTime::ZERO;
            let mut overage = GpuTime::ZERO;
            for window in windows {
                let kept = GpuTime::new(gpu_count * Share::WHOLE.units(), window.length).min(window.reserved);
                reserved += kept;
                overage += (window.allocated - kept).max(GpuTime::ZERO);
            }
            cost += reserved.hours() * reserved_rate + priced(overage.hours(), *on_demand_rate);
        }
        cost
    }

    /// The size of reservation, up to `largest`, that would have cost least.
    fn cheapest_gpu_count(&self, largest: i64) -> i64 {
        // Each further GPU is used less than the one before, so the cost falls and then rises.
        let mut low = 0;
        let mut high = largest;
        while low < high {
            let middle = low.midpoint(high);
            if self.cost(middle + 1) <= self.cost(middle) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// Advice to reserve less, if that would have saved enough.
    pub(super) fn advice(&self, model: &Model) -> Option<Advice> {
        if !self.unused.is_positive() || self.lacks_price {
            return None;
        }
        let gpu_count = |window: &Window| {
            let one_gpu = GpuTime::new(Share::WHOLE.units(), window.length);
            exact::round(&window.reserved.part_of(one_gpu).ceil(), 0) as i64
        };
        let reserved = self.windows.values().flatten().map(gpu_count).max()?;
        let cheapest = self.cheapest_gpu_count(reserved);

        let cost = self.cost(reserved);
        let saving = &cost - self.cost(cheapest);
        if !saving.is_positive() || &saving * exact::whole(100) < cost * exact::whole(SAVING_PERCENT_MIN) {
            return None;
        }
        Some(Advice {
            heading: Heading::Reservation,
            hours: self.unused.clone(),
            cost: self.unused_cost.clone(),
            saving,
            saving_if_unreserved: exact::zero(),
            gpu_count: (reserved - cheapest) as usize,
            cheapest_gpu_count: Some(cheapest),
            evidence: vec![format!(
                "Of {reserved} {model} reserved, {cheapest} would have been cheapest, with the rest of the use on \
                 demand."
            )],
        })
    }
}
