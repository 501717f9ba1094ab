//! Finds billed time that the customer's job logs do not have.
//!
//! GPUs are counted node by node, since a job on another GPU of the same node costs the same.

use std::collections::{BTreeMap, BTreeSet};

use super::differences::{Billed, Comparison, Difference, DifferenceKind, Tolerances};
use super::logs::{Job, Logs};
use crate::facts::Target;
use crate::reconcile::context::Context;
use crate::values::exact::{Exact, whole};
use crate::values::{Fit, GpuId, GpuTime, NodeId, Share, Span, Steps, cut, mig, unknown_model};

/// A node, a GPU that has none, or the whole contract: what was billed there, and the jobs that ran there.
#[derive(Default)]
struct Place<'a> {
    node: Option<&'a NodeId>,
    billed: Vec<&'a Billed<'a>>,
    /// Each with the GPU that it names, if it names one.
    jobs: Vec<(Option<&'a GpuId>, &'a Job)>,
}

/// The key of a place that a name stood for, the GPU if it is one's name, and for how long.
type Whereabouts<'a> = (&'a str, Option<&'a GpuId>, Span);

/// One GPU's levels in a place, in share units.
struct GpuLevels<'a> {
    gpu: &'a GpuId,
    /// What was billed, at each rate.
    billed: Vec<(&'a Exact, Steps)>,
    named: Steps,
}

pub(super) fn compare_jobs(
    context: &Context,
    billed: &[Billed],
    logs: &Logs,
    tolerances: &Tolerances,
    found: &mut Comparison,
) {
    let is_billed_model = |target: &Target| {
        let Target::Model(model) = target else { return false };
        let resolved = context.book.resolve_model(model, None);
        let fits = |each: &Billed| context.inventory.fit(model, &each.holding.stay) != Fit::Other;
        *model == unknown_model() || billed.iter().any(|each| each.holding.model == resolved || fits(each))
    };
    let targets = BTreeSet::from_iter(logs.jobs().map(|job| &job.target));
    let billed_models = BTreeSet::from_iter(targets.into_iter().filter(|target| is_billed_model(target)));
    // If either side has GPUs on no known node, only the contract's total can be compared.
    let has_unplaced = billed.iter().any(|each| each.holding.stay.is_unplaced);
    let is_pooled = has_unplaced || !billed_models.is_empty();

    let mut places: BTreeMap<&str, Place> = BTreeMap::new();
    let mut known: BTreeMap<Target, Vec<Whereabouts>> = BTreeMap::new();
    for each in billed {
        let stay = &each.holding.stay;
        let key = if is_pooled { "" } else { stay.node_or_gpu() };
        let place = places.entry(key).or_default();
        place.node = stay.node.as_ref().filter(|_| !is_pooled);
        place.billed.push(each);

        let ids = [&stay.gpu].into_iter().chain(&each.holding.instance);
        let by_gpu = ids.map(|id| (Target::Gpu(id.clone()), (key, Some(&stay.gpu), stay.service)));
        let by_node = stay.node.clone().map(|node| (Target::Node(node), (key, None, stay.service)));
        for (target, whereabouts) in by_gpu.chain(by_node) {
            let all = known.entry(target).or_default();
            if !all.contains(&whereabouts) {
                all.push(whereabouts);
            }
        }
    }

    for job in logs.jobs() {
        let all = known.get(&job.target).map_or(&[][..], Vec::as_slice);
        // A GPU may have moved, so the stay that the job ran in comes first.
        let whereabouts = all.iter().find(|(.., service)| service.overlaps(job.span)).or(all.first());
        let is_in_pool = match job.target {
            Target::Model(_) => billed_models.contains(&job.target),
            _ => has_unplaced,
        };
        match whereabouts.map(|(key, gpu, _)| (*key, *gpu)).or(is_in_pool.then_some(("", None))) {
            Some((key, gpu)) => places.entry(key).or_default().jobs.push((gpu, job)),
            None => _ = found.unmatched.insert(job.target.to_string()),
        }
    }

    // Logs that name none of the contract's hardware say nothing about it.
    if places.values().all(|place| place.jobs.is_empty()) {
        return;
    }
    for place in places.values() {
        let time = place.billed.iter().map(|each| each.holding.time_in(each.span));
        found.total(DifferenceKind::NotHeld).compared_hours += time.sum::<GpuTime>().hours();
        for difference in excess_in(place, is_pooled) {
            found.add_stretch(difference, tolerances);
        }
    }
}

fn levels_by_gpu<'a>(place: &Place<'a>) -> Vec<GpuLevels<'a>> {
    let levels_of = |of_gpu: &[&'a Billed<'a>]| {
        let gpu = &of_gpu[0].holding.stay.gpu;
        let at_rate = |rate: &'a Exact| {
            let alike = of_gpu.iter().filter(|each| each.rate == rate);
            (rate, alike.map(|each| (each.span, each.holding.share_units)).collect())
        };
        let rates = BTreeSet::from_iter(of_gpu.iter().map(|each| each.rate));
        let named = place.jobs.iter().filter(|(named, _)| *named == Some(gpu));
        GpuLevels {
            gpu,
            billed: rates.into_iter().map(at_rate).collect(),
            named: named.map(|(_, job)| (job.span, job.share_units)).collect(),
        }
    };
    place.billed.chunk_by(|one, next| one.holding.stay.gpu == next.holding.stay.gpu).map(levels_of).collect()
}

/// The stretches in which more was billed in `place` than its jobs held.
fn excess_in(place: &Place, is_pooled: bool) -> Vec<Difference> {
    let Some(extent) = place.billed.iter().map(|each| each.span).reduce(Span::hull) else {
        return Vec::new();
    };
    let billed: Steps = place.billed.iter().map(|each| (each.span, each.holding.share_units)).collect();
    let spans = place.billed.iter().map(|each| each.span).chain(place.jobs.iter().map(|(_, job)| job.span));
    let gpus = levels_by_gpu(place);
    // Jobs that share a GPU hold no more than all of it between them.
    let named = gpus.iter().flat_map(|levels| levels.named.pieces(extent));
    let named = named.map(|(span, units)| (span, units.min(Share::WHOLE.units())));
    let counted = place.jobs.iter().filter(|(gpu, _)| gpu.is_none());
    let mut names = place.billed.iter().map(|each| each.holding.stay.model_name.as_str());
    let model_name = names.find(|name| mig::slice_count(name).is_some()).unwrap_or_default();
    let held: Steps = named.chain(counted.map(|(_, job)| (job.span, job.units_on(model_name)))).collect();

    let mut by_gpu: BTreeMap<Option<&GpuId>, Vec<Difference>> = BTreeMap::new();
    for piece in cut(extent, spans.flat_map(|span| [span.start, span.end])) {
        let excess = billed.at(piece.start) - held.at(piece.start);
        if excess <= 0 {
            continue;
        }
        for (gpu, units, rate) in attribute(excess, piece, &gpus, is_pooled) {
            let hours = GpuTime::new(units, piece.length()).hours();
            let value = &hours * rate;
            let stretches = by_gpu.entry(gpu).or_default();
            if let Some(last) = stretches.last_mut().filter(|last| last.span.end >= piece.start) {
                last.span.end = piece.end;
                last.hours += hours;
                last.value += value;
            } else {
                let (kind, gpu, node) = (DifferenceKind::NotHeld, gpu.cloned(), place.node.cloned());
                stretches.push(Difference { kind, gpu, node, span: piece, hours, value, percents: None });
            }
        }
    }
    by_gpu.into_values().flatten().collect()
}

/// Whose the `excess` share units in `piece` are, each part with its rate. They are particular GPUs' only if
/// those that no job names make up all of it.
fn attribute<'a>(
    excess: i64,
    piece: Span,
    gpus: &[GpuLevels<'a>],
    is_pooled: bool,
) -> Vec<(Option<&'a GpuId>, i64, Exact)> {
    let mut unnamed = Vec::new();
    for levels in gpus {
        let mut named = levels.named.at(piece.start);
        for (rate, billed) in &levels.billed {
            let units = billed.at(piece.start) - named;
            named = (-units).max(0);
            if units > 0 {
                unnamed.push((Some(levels.gpu), units, (*rate).clone()));
            }
        }
    }

    let unnamed_units: i64 = unnamed.iter().map(|(_, units, _)| units).sum();
    if unnamed_units == excess && !is_pooled {
        return unnamed;
    }
    let weighted: Exact = unnamed.iter().map(|(_, units, rate)| rate * whole(i128::from(*units))).sum();
    vec![(None, excess, weighted / whole(i128::from(unnamed_units.max(1))))]
}
