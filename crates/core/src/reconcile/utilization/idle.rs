//! Where one contract's idle money goes, and what each fix would save.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;

use super::advice::{Advice, Habits, Heading};
use super::patterns::{Found, Slot, Track, peak_percent};
use super::pools::{Filter, held_pool};
use super::sizing::{Peaks, Reserving, smaller_than, spec_of};
use crate::facts::{AllocationKind, Contract};
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, holdings_around, observe_gpu};
use crate::reconcile::pricing::{Accrual, Charges, period_charges};
use crate::reconcile::views::Granularity;
use crate::values::exact::{self, Exact};
use crate::values::{GpuId, GpuTime, HOUR, MINUTE, Millis, Model, Share, Span, cut, spread};

/// A peak is the highest mean over a slot of this length.
const SLOT: Millis = 5 * MINUTE;
/// Samples that are longer than this would hide peaks.
const SAMPLE_LENGTH_MAX: Millis = 15 * MINUTE;
const EVIDENCE_MAX: usize = 10;

/// Says how much of a GPU's time within a span is in samples that are longer than a given length.
pub type CoarseTime<'a> = &'a dyn Fn(&GpuId, Span, Millis) -> Result<Millis>;

/// What one heading accounts for in one hour.
#[derive(Clone, Copy, Default)]
struct Explained {
    idle: GpuTime,
    /// The time that the heading's fix would give up.
    freed: GpuTime,
}

/// All of the contract's GPUs in one hour.
#[derive(Clone, Copy, Default)]
struct HourTotal {
    active: GpuTime,
    held: GpuTime,
}

/// GPUs that are priced alike.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct PriceClass {
    model: Model,
    is_spot: bool,
}

/// The search through one contract's GPUs, with what it has found so far.
struct Inquiry<'r, 'a> {
    coarse_time: CoarseTime<'r>,
    context: &'r Context<'a>,
    contract: &'a Contract,
    /// The clock hours of the window. Elsewhere in this file, an `hour` is an index into them.
    hours: Vec<Span>,
    habits: Habits,
    /// What each heading explains, with an entry for each hour.
    explained: BTreeMap<PriceClass, BTreeMap<Heading, Vec<Explained>>>,
    /// Each heading's advice, with the GPUs that it is about.
    advice: BTreeMap<Heading, (Advice, BTreeSet<GpuId>)>,
}

pub(crate) fn idle_habits<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    filter: &Filter,
    window: Span,
    coarse_time: CoarseTime,
) -> Result<Habits> {
    let holdings = holdings_around(context, contract, window.start)?;
    let hours = Granularity::Hour.buckets(window, &contract.zone, usize::MAX - 1);
    let mut totals = vec![HourTotal::default(); hours.len()];
    let mut inquiry = Inquiry {
        coarse_time,
        context,
        contract,
        hours,
        habits: Habits::default(),
        explained: BTreeMap::new(),
        advice: BTreeMap::new(),
    };

    let is_wanted = |holding: &&Holding| {
        holding.kind != AllocationKind::Spare
            && holding.span.overlaps(window)
            && filter.takes(&held_pool(context, holding))
    };
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let mut by_class: BTreeMap<PriceClass, Vec<Holding>> = BTreeMap::new();
        for holding in gpu_holdings.iter().filter(is_wanted) {
            let class =
                PriceClass { model: holding.model.clone(), is_spot: holding.kind == AllocationKind::Spot };
            by_class.entry(class).or_default().push(holding.clone());
        }
        for (class, gpu_holdings) in by_class {
            let mut activity = vec![Activity::default(); totals.len()];
            observe_gpu(context, (gpu, &gpu_holdings), &inquiry.hours, |hour, _| hour, &mut activity)?;
            for (total, activity) in totals.iter_mut().zip(&activity) {
                total.active += activity.active;
                total.held += activity.held();
            }
            for found in inquiry.examine(gpu, &gpu_holdings, &activity)? {
                inquiry.note(gpu, &class, found, &activity);
            }
        }
    }

    let peak = |part: fn(&HourTotal) -> GpuTime| {
        let gpu_count = |(total, hour): (&HourTotal, &Span)| {
            part(total).part_of(GpuTime::new(Share::WHOLE.units(), hour.length()))
        };
        totals.iter().zip(&inquiry.hours).map(gpu_count).max().unwrap_or_default()
    };
    inquiry.habits.peak_active = peak(|total| total.active);
    inquiry.habits.peak_allocated = peak(|total| total.held);
    Ok(inquiry.finish(&holdings, filter, window))
}

impl Inquiry<'_, '_> {
    /// Tries each heading on one GPU, whose `activity` has an entry for each hour.
    fn examine(
        &mut self,
        gpu: &GpuId,
        gpu_holdings: &[Holding],
        activity: &[Activity],
    ) -> Result<Vec<Found>> {
        let context = self.context;
        let zone = &self.contract.zone;
        let mut track = Track::new(&self.hours, activity);
        let mut found = track.forgotten();
        found.extend(track.left_on(zone));
        if !track.is_light() {
            return Ok(found);
        }

        // The other headings need peaks, so the hours that are left are read again in short slots.
        let slots_of = |hour: usize| {
            let span = track.hours[hour];
            let edges = (1..span.length() / SLOT).map(|index| span.start + index * SLOT);
            cut(span, edges).into_iter().map(move |slot| (hour, slot))
        };
        let (hours, spans): (Vec<usize>, Vec<Span>) = track.rest.iter().copied().flat_map(slots_of).unzip();
        let mut fine = vec![Activity::default(); spans.len()];
        observe_gpu(context, (gpu, gpu_holdings), &spans, |slot, _| slot, &mut fine)?;
        let slots: Vec<Slot> =
            hours.into_iter().zip(fine).map(|(hour, activity)| Slot { hour, activity }).collect();
        let Some(span) = spans.iter().copied().reduce(Span::hull) else { return Ok(found) };
        // Peaks cannot be trusted if long samples cover more than a tenth of the time.
        let is_coarse =
            (self.coarse_time)(gpu, span, SAMPLE_LENGTH_MAX)? * 10 > track.rest.len() as i64 * HOUR;

        let model = &gpu_holdings[0].model;
        let mut lack = |heading, input: &str| {
            self.habits.unchecked.insert((heading, input.to_owned()));
        };
        if let Some(spiky) = track.spiky(&slots, zone) {
            found.push(spiky);
        } else if is_coarse {
            for heading in [Heading::Spiky, Heading::Oversized] {
                lack(heading, "samples of at most 15 minutes");
            }
        } else if gpu_holdings.iter().all(|holding| holding.share_units == Share::WHOLE.units()) {
            match (spec_of(context, model), track.peak_memory()) {
                (None, _) => lack(Heading::Oversized, &format!("a [[spec]] of {model}")),
                (_, None) => lack(Heading::Oversized, "samples with memory in use"),
                (Some(spec), Some(memory)) => {
                    let peak = peak_percent(&slots);
                    let peaks = Peaks { percent: peak, memory_mib: memory };
                    if let Some((part, what)) = smaller_than(context, spec, peaks, self.contract, span.end) {
                        let evidence =
                            format!("peaked at {peak}% activity and {memory} MiB, which {what} would hold");
                        found.push(track.oversized(&part, evidence));
                    }
                }
            }
        }
        Ok(found)
    }

    /// Adds what was found on one GPU to its heading.
    fn note(&mut self, gpu: &GpuId, class: &PriceClass, found: Found, activity: &[Activity]) {
        let Found { heading, freed, evidence } = found;
        let by_heading = self.explained.entry(class.clone()).or_default();
        let by_hour = by_heading.entry(heading).or_insert_with(|| vec![Explained::default(); activity.len()]);
        for (hour, time) in freed {
            by_hour[hour].idle += activity[hour].idle;
            by_hour[hour].freed += time;
        }

        let (advice, gpus) =
            self.advice.entry(heading).or_insert_with(|| (Advice::empty(heading), BTreeSet::new()));
        gpus.insert(gpu.clone());
        if advice.evidence.len() < EVIDENCE_MAX {
            advice.evidence.push(format!("{gpu} {evidence}."));
        }
    }

    /// Prices what the headings explain in one period of one model. Time that is given up comes off
    /// what was billed on demand first, and only once.
    fn price(&mut self, charges: &Charges, is_spot: bool) {
        let class = PriceClass { model: charges.model.clone(), is_spot };
        let Some(by_heading) = self.explained.get(&class) else { return };
        for (hour, span) in spread(charges.window, &self.hours) {
            if by_heading.values().all(|by_hour| by_hour[hour].idle == GpuTime::ZERO) {
                continue;
            }
            let [reserved, rest] = charges.accruals_in(span);
            let spot = Accrual { hours: charges.spot_in(span), value: charges.spot_value_in(span) };
            let (metered, rounding) = if is_spot {
                (spot, exact::zero())
            } else {
                let on_demand = Accrual { hours: rest.hours - spot.hours, value: rest.value - spot.value };
                (on_demand, charges.rounding_in(span))
            };
            let metered_rate = metered.average_rate();
            let reserved_rate = reserved.average_rate();

            // Values `hours` in two parts: those that fit in the metered hours that are `left`, and the
            // rest, which were reserved.
            let take = |left: &mut Exact, hours: &Exact| {
                let taken = hours.clone().min(left.clone());
                *left -= &taken;
                (&taken * &metered_rate, (hours - taken) * &reserved_rate)
            };
            let mut left_to_cost = &metered.hours - &rounding;
            let mut left_to_save = left_to_cost.clone();
            for (heading, by_hour) in by_heading {
                let Some((advice, _)) = self.advice.get_mut(heading) else { continue };
                let idle = by_hour[hour].idle.hours();
                let freed = by_hour[hour].freed.hours();
                let (saving, saving_if_unreserved) = take(&mut left_to_save, &freed);
                let (metered_cost, reserved_cost) = take(&mut left_to_cost, &idle);
                advice.cost += metered_cost + reserved_cost;
                advice.hours += idle;
                advice.saving += saving;
                advice.saving_if_unreserved += saving_if_unreserved;
            }
        }
    }

    /// Prices what was found, adds the advice on reservations, and puts the costliest first.
    fn finish(mut self, holdings: &Holdings, filter: &Filter, window: Span) -> Habits {
        let context = self.context;
        let contract = self.contract;
        // A reservation belongs to no site, so a filter by site leaves it out.
        let takes_reservation = |model: &Model| {
            filter.site.is_none()
                && filter
                    .model
                    .as_ref()
                    .is_none_or(|wanted| *wanted == context.book.resolve_model(model, None))
        };
        let mut reserving: BTreeMap<&Model, Reserving> = BTreeMap::new();
        if !window.is_empty() {
            for period in contract.period_at(window.start).through(contract.period_at(window.end + -1)) {
                for charges in period_charges(context, holdings, period) {
                    for is_spot in [false, true] {
                        self.price(&charges, is_spot);
                    }
                    if takes_reservation(charges.model) {
                        reserving.entry(charges.model).or_default().add(&charges, contract);
                    }
                }
            }
        }

        let mut habits = self.habits;
        for (advice, gpus) in self.advice.into_values() {
            habits.advice.push(Advice { gpu_count: gpus.len(), ..advice });
        }
        for (model, reserving) in reserving {
            habits.advice.extend(reserving.advice(model));
            if reserving.lacks_price {
                habits.unchecked.insert((Heading::Reservation, format!("an on-demand price of {model}")));
            }
        }
        habits.advice.retain(|advice| advice.hours.is_positive());
        habits.advice.sort_by(|a, b| b.cost.cmp(&a.cost));
        habits
    }
}
