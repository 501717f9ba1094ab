//! What would have been enough: a slice, a smaller model, a smaller reservation.

use std::collections::BTreeMap;

use num_traits::Signed;
use rust_decimal::Decimal;

use super::idle::{Advice, Heading};
use crate::facts::business::{Business, Spec};
use crate::facts::{Contract, Kind, Netting};
use crate::reconcile::context::Context;
use crate::reconcile::pricing::{Charges, priced, tariffs};
use crate::reconcile::views::Granularity;
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Instant, Model, Share, Span, cut};

/// How full the smaller thing may be at the peak.
const ACTIVITY_PERCENT_MAX: i128 = 80;
const MEMORY_PERCENT_MAX: i128 = 90;
/// A smaller saving is not worth a new contract.
const SAVING_PERCENT_MIN: i128 = 2;

fn all_specs<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Spec> + use<'a> {
    context
        .book
        .business(Kind::Spec)
        .filter_map(|it| if let Business::Spec(spec) = it { Some(spec) } else { None })
}

pub(super) fn spec_of<'a>(context: &Context<'a>, model: &Model) -> Option<&'a Spec> {
    all_specs(context).find(|spec| spec.model == *model)
}

/// The cheapest thing that holds these peaks, with its price as a part of `own`'s.
pub(super) fn smaller_than(
    context: &Context,
    own: &Spec,
    (percent, memory_mib): (u8, u32),
    (contract, moment): (&Contract, Instant),
) -> Option<(Exact, String)> {
    let speed_needed = exact::from_decimal(own.speed) * exact::fraction(percent.into(), ACTIVITY_PERCENT_MAX);
    let gib_needed = exact::fraction(i128::from(memory_mib) * 100, 1024 * MEMORY_PERCENT_MAX);
    let holds = |of: &Spec, compute: Exact, memory: Exact| {
        priced(compute, of.speed) >= speed_needed && memory * exact::whole(of.memory_gib.into()) >= gib_needed
    };
    // Seven compute slices share memory that is cut in eight.
    let (count, memory_parts) =
        (i128::from(own.slice_count), i128::from(own.slice_count.next_power_of_two()));
    let slices = (1..=memory_parts / 2)
        .filter(|size| holds(own, exact::fraction(*size, count), exact::fraction(*size, memory_parts)));
    let slices = slices.map(|size| (exact::fraction(size, count), format!("a slice of {size}/{count}")));
    let price = |model: &Model| {
        let tariff =
            tariffs(context.book, Some(contract), contract.currency, model, Span::moment_before(moment))
                .pop()?;
        Some(exact::from_decimal(tariff.on_demand?.per_hour)).filter(Signed::is_positive)
    };
    let models = all_specs(context).filter(|it| holds(it, exact::whole(1), exact::whole(1)));
    let models =
        models.filter_map(|it| Some((price(&it.model)? / price(&own.model)?, format!("one {}", it.model))));
    slices.chain(models).filter(|(part, _)| *part < exact::whole(1)).min()
}

/// A netting window: its length, and its reserved and allocated time.
type Window = (i64, GpuTime, GpuTime);

/// One model's windows, by the reserved rate and the on-demand rate that applied.
#[derive(Default)]
pub(super) struct Reserving {
    windows: BTreeMap<(Exact, Decimal), Vec<Window>>,
    unused: Exact,
    unused_cost: Exact,
    pub(super) lacks_price: bool,
}

impl Reserving {
    pub(super) fn add(&mut self, charges: &Charges, contract: &Contract) {
        let (levels, [reserved, _]) = (charges.levels, charges.accruals_in(charges.window));
        let (rate, unused) = (reserved.average_rate(), charges.hours_in(charges.window).reserved_unused());
        self.unused_cost += &unused * &rate;
        self.unused += unused;
        for tariff in charges.tariffs.iter().filter(|_| reserved.hours.is_positive()) {
            let Some(on_demand) = &tariff.on_demand else {
                self.lacks_price = true;
                continue;
            };
            let spans = match charges.terms.netting {
                Netting::Instant => cut(
                    tariff.span,
                    levels.reserved.edges(tariff.span).chain(levels.allocated.edges(tariff.span)),
                ),
                Netting::Hour => Granularity::Hour.buckets(tariff.span, &contract.zone, 1000),
                Netting::Period => vec![tariff.span],
            };
            let windows = spans
                .into_iter()
                .map(|span| (span.length(), levels.reserved.time_in(span), levels.allocated.time_in(span)));
            self.windows.entry((rate.clone(), on_demand.per_hour)).or_default().extend(windows);
        }
    }

    /// Of the same use, had no more than `gpu_count` been reserved.
    fn cost(&self, gpu_count: i64) -> Exact {
        let of_rates = |((reserved_rate, on_demand), windows): (&(Exact, Decimal), &Vec<Window>)| {
            let (mut reserved, mut overage) = (GpuTime::ZERO, GpuTime::ZERO);
            for (length, own, allocated) in windows {
                let kept = GpuTime::new(gpu_count * Share::WHOLE.units(), *length).min(*own);
                (reserved, overage) = (reserved + kept, overage + (*allocated - kept).max(GpuTime::ZERO));
            }
            reserved.hours() * reserved_rate + priced(overage.hours(), *on_demand)
        };
        self.windows.iter().map(of_rates).sum()
    }

    pub(super) fn advice(&self, model: &Model) -> Option<Advice> {
        let gpus = |(length, reserved, _): &Window| {
            exact::round(&reserved.part_of(GpuTime::new(Share::WHOLE.units(), *length)).ceil(), 0) as i64
        };
        let own = self
            .windows
            .values()
            .flatten()
            .map(gpus)
            .max()
            .filter(|_| self.unused.is_positive() && !self.lacks_price)?;
        // Each GPU more is used less than the one before, so the cost falls and then rises.
        let (mut low, mut high) = (0, own);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if self.cost(middle + 1) <= self.cost(middle) { (middle + 1, high) } else { (low, middle) };
        }
        let (cost, saving) = (self.cost(own), self.cost(own) - self.cost(low));
        (saving.is_positive() && &saving * exact::whole(100) >= cost * exact::whole(SAVING_PERCENT_MIN)).then(
            || Advice {
                heading: Heading::Reservation,
                hours: self.unused.clone(),
                cost: self.unused_cost.clone(),
                saving,
                saving_if_unreserved: exact::zero(),
                gpu_count: (own - low) as usize,
                cheapest_gpu_count: Some(low),
                evidence: vec![format!(
                    "Of {own} {model} reserved, {low} would have been cheapest, with the rest of the use on \
                     demand."
                )],
            },
        )
    }
}
