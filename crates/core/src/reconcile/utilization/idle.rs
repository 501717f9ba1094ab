//! Where one contract's idle money goes, and what each fix would save.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;

use super::Filter;
use super::patterns::{Found, Track, peak_percent};
use super::sales::held_pool;
use super::sizing::{Reserving, smaller_than, spec_of};
use crate::facts::{AllocationKind, Contract, keyword_enum};
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, holdings_of, observe_gpu};
use crate::reconcile::pricing::{Accrual, Charges, period_charges};
use crate::reconcile::views::Granularity;
use crate::values::exact::Exact;
use crate::values::{GpuId, GpuTime, HOUR, MINUTE, Millis, Model, Share, Span, cut, spread};

/// Peaks are of means over this long.
const SLOT: Millis = 5 * MINUTE;
/// Longer samples would hide peaks.
const SAMPLE_LENGTH_MAX: Millis = 15 * MINUTE;
const EVIDENCE_MAX: usize = 10;

keyword_enum! {
    /// In the order in which they claim an hour.
    Heading, "a heading" {
        Forgotten = "forgotten_allocations",
        LeftOn = "nights_and_weekends",
        Spiky = "spiky_endpoints",
        Oversized = "oversized_gpus",
        Reservation = "oversized_reservation",
    }
}

#[derive(Debug, Clone)]
pub struct Advice {
    pub heading: Heading,
    /// Observed and idle or, for a reservation, not allocated.
    pub hours: Exact,
    /// Of those hours, before credits.
    pub cost: Exact,
    /// What the bills would have fallen by. The savings of several headings add up.
    pub saving: Exact,
    /// What the fix frees within a reservation, which is billed until that is made smaller.
    pub saving_if_unreserved: Exact,
    pub gpu_count: usize,
    pub cheapest_gpu_count: Option<i64>,
    pub evidence: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Habits {
    pub advice: Vec<Advice>,
    /// What could not be looked for, each with the input that it needs.
    pub unchecked: BTreeSet<(Heading, String)>,
    /// In GPUs, over the busiest clock hour.
    pub peak_active: Exact,
    pub peak_allocated: Exact,
}

/// For each hour, the idle time that a heading explains and the time that its fix frees.
type Claims = BTreeMap<Heading, Vec<[GpuTime; 2]>>;

/// How much of a GPU's time within a span is in samples that are longer than a length.
pub type CoarseTime<'a> = &'a dyn Fn(&GpuId, Span, Millis) -> Result<Millis>;

/// A model, and whether it is held as spot.
type Tier = (Model, bool);

struct Inquiry<'r, 'a> {
    coarse_time: CoarseTime<'r>,
    context: &'r Context<'a>,
    contract: &'a Contract,
    hours: Vec<Span>,
    habits: Habits,
    claims: BTreeMap<Tier, Claims>,
    /// With the GPUs that it is about.
    advice: BTreeMap<Heading, (Advice, BTreeSet<GpuId>)>,
}

pub(crate) fn idle_habits<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    filter: &Filter,
    window: Span,
    coarse_time: CoarseTime,
) -> Result<Habits> {
    let (holdings, hours) =
        (holdings_of(context, contract)?, Granularity::Hour.buckets(window, &contract.zone, usize::MAX - 1));
    let mut totals = vec![[GpuTime::ZERO; 2]; hours.len()];
    let (habits, claims, advice) = Default::default();
    let mut inquiry = Inquiry { coarse_time, context, contract, hours, habits, claims, advice };
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let is_wanted = |it: &&Holding| {
            it.kind != AllocationKind::Spare
                && it.span.overlaps(window)
                && filter.takes(&held_pool(context, it))
        };
        let mut by_tier: BTreeMap<Tier, Vec<Holding>> = BTreeMap::new();
        gpu_holdings.iter().filter(is_wanted).for_each(|it| {
            by_tier.entry((it.model.clone(), it.kind == AllocationKind::Spot)).or_default().push(it.clone())
        });
        for (tier, gpu_holdings) in by_tier {
            let mut activity = vec![Activity::default(); totals.len()];
            observe_gpu(context, (gpu, &gpu_holdings), &inquiry.hours, |hour, _| hour, &mut activity)?;
            totals
                .iter_mut()
                .zip(&activity)
                .for_each(|(total, it)| *total = [total[0] + it.active, total[1] + it.held()]);
            let found = inquiry.examine((gpu, &gpu_holdings), &activity)?;
            found.into_iter().for_each(|found| inquiry.note((gpu, &tier), found, &activity));
        }
    }
    let peak = |part: usize| {
        let gpus = |(total, hour): (&[GpuTime; 2], &Span)| {
            total[part].part_of(GpuTime::new(Share::WHOLE.units(), hour.length()))
        };
        totals.iter().zip(&inquiry.hours).map(gpus).max().unwrap_or_default()
    };
    (inquiry.habits.peak_active, inquiry.habits.peak_allocated) = (peak(0), peak(1));
    Ok(inquiry.finish(&holdings, filter, window))
}

impl Inquiry<'_, '_> {
    fn examine(
        &mut self,
        (gpu, gpu_holdings): (&GpuId, &[Holding]),
        activity: &[Activity],
    ) -> Result<Vec<Found>> {
        let (context, zone, mut track) =
            (self.context, &self.contract.zone, Track::new(&self.hours, activity));
        let mut found = track.forgotten();
        found.extend(track.left_on(zone));
        if !track.is_light() {
            return Ok(found);
        }
        let slots_of = |hour: usize| {
            let span = track.hours[hour];
            cut(span, (1..span.length() / SLOT).map(|index| span.start + index * SLOT))
                .into_iter()
                .map(move |slot| (hour, slot))
        };
        let (hours, spans): (Vec<usize>, Vec<Span>) = track.rest.iter().copied().flat_map(slots_of).unzip();
        let mut fine = vec![Activity::default(); spans.len()];
        observe_gpu(context, (gpu, gpu_holdings), &spans, |slot, _| slot, &mut fine)?;
        let (slots, model) = (Vec::from_iter(hours.into_iter().zip(fine)), &gpu_holdings[0].model);
        let Some(span) = spans.iter().copied().reduce(Span::hull) else { return Ok(found) };
        let is_coarse =
            (self.coarse_time)(gpu, span, SAMPLE_LENGTH_MAX)? * 10 > track.rest.len() as i64 * HOUR;
        let mut lack = |heading, input: &str| _ = self.habits.unchecked.insert((heading, input.to_owned()));
        if let Some(spiky) = track.spiky(&slots, zone) {
            found.push(spiky);
        } else if is_coarse {
            [Heading::Spiky, Heading::Oversized]
                .into_iter()
                .for_each(|it| lack(it, "samples of at most 15 minutes"));
        } else if gpu_holdings.iter().all(|it| it.share_units == Share::WHOLE.units()) {
            match (spec_of(context, model), track.peak_memory()) {
                (None, _) => lack(Heading::Oversized, &format!("a [[spec]] of {model}")),
                (_, None) => lack(Heading::Oversized, "samples with memory in use"),
                (Some(spec), Some(memory)) => {
                    let peak = peak_percent(&slots);
                    if let Some((part, what)) =
                        smaller_than(context, spec, (peak, memory), (self.contract, span.end))
                    {
                        let evidence =
                            format!("peaked at {peak}% activity and {memory} MiB, which {what} would hold");
                        found.push(track.oversized(&part, evidence));
                    }
                }
            }
        }
        Ok(found)
    }

    fn note(
        &mut self,
        (gpu, tier): (&GpuId, &Tier),
        Found { heading, freed, evidence }: Found,
        activity: &[Activity],
    ) {
        let claims = self
            .claims
            .entry(tier.clone())
            .or_default()
            .entry(heading)
            .or_insert_with(|| vec![Default::default(); activity.len()]);
        for (hour, time) in freed {
            claims[hour] = [claims[hour][0] + activity[hour].idle, claims[hour][1] + time];
        }
        let (advice, gpus) = self.advice.entry(heading).or_insert_with(|| {
            let (hours, cost, saving, saving_if_unreserved, gpu_count, cheapest_gpu_count, evidence, gpus) =
                Default::default();
            (
                Advice {
                    heading,
                    hours,
                    cost,
                    saving,
                    saving_if_unreserved,
                    gpu_count,
                    cheapest_gpu_count,
                    evidence,
                },
                gpus,
            )
        });
        gpus.insert(gpu.clone());
        advice.evidence.extend((advice.evidence.len() < EVIDENCE_MAX).then(|| format!("{gpu} {evidence}.")));
    }

    /// Time that is given up comes off what was billed on demand first, and only once.
    fn price(&mut self, charges: &Charges, is_spot: bool) {
        let Some(claims) = self.claims.get(&(charges.model.clone(), is_spot)) else { return };
        for (hour, span) in spread(charges.window, &self.hours) {
            if claims.values().all(|it| it[hour][0] == GpuTime::ZERO) {
                continue;
            }
            let [reserved, rest] = charges.accruals_in(span);
            let spot = Accrual { hours: charges.spot_in(span), value: charges.spot_value_in(span) };
            let (metered, rounding) = match is_spot {
                true => (spot, Exact::default()),
                false => (
                    Accrual { hours: rest.hours - spot.hours, value: rest.value - spot.value },
                    charges.rounding_in(span),
                ),
            };
            let (on_demand_rate, reserved_rate) = (metered.average_rate(), reserved.average_rate());
            let [mut costed, mut avoidable] = [(); 2].map(|()| &metered.hours - &rounding);
            let take = |room: &mut Exact, hours: &Exact| {
                let taken = hours.clone().min(room.clone());
                *room -= &taken;
                [&taken * &on_demand_rate, (hours - taken) * &reserved_rate]
            };
            for (heading, claim) in claims {
                let (Some((advice, _)), [idle, freed]) =
                    (self.advice.get_mut(heading), claim[hour].map(GpuTime::hours))
                else {
                    continue;
                };
                let [saving, saving_if_unreserved] = take(&mut avoidable, &freed);
                advice.cost += take(&mut costed, &idle).into_iter().sum::<Exact>();
                advice.hours += idle;
                advice.saving += saving;
                advice.saving_if_unreserved += saving_if_unreserved;
            }
        }
    }

    fn finish(mut self, holdings: &Holdings, filter: &Filter, window: Span) -> Habits {
        let (context, contract, mut reserving) =
            (self.context, self.contract, BTreeMap::<&Model, Reserving>::new());
        for period in contract
            .period_at(window.start)
            .through(contract.period_at(window.end + -1))
            .filter(|_| !window.is_empty())
        {
            for charges in period_charges(context, holdings, period) {
                [false, true].into_iter().for_each(|is_spot| self.price(&charges, is_spot));
                // A reservation is of no site.
                if filter.site.is_none()
                    && filter
                        .model
                        .as_ref()
                        .is_none_or(|it| *it == context.book.resolve_model(charges.model, None))
                {
                    reserving.entry(charges.model).or_default().add(&charges, contract);
                }
            }
        }
        let mut habits = self.habits;
        habits.advice.extend(
            self.advice.into_values().map(|(advice, gpus)| Advice { gpu_count: gpus.len(), ..advice }),
        );
        for (model, reserving) in reserving {
            habits.advice.extend(reserving.advice(model));
            habits.unchecked.extend(
                reserving
                    .lacks_price
                    .then(|| (Heading::Reservation, format!("an on-demand price of {model}"))),
            );
        }
        habits.advice.retain(|it| it.hours.is_positive());
        habits.advice.sort_by(|a, b| b.cost.cmp(&a.cost));
        habits
    }
}
