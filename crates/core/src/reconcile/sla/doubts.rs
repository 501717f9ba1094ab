//! What may be wrong with a period's swaps. None of it changes an amount.

use std::collections::{BTreeMap, BTreeSet};

use super::exposure::Exposure;
use super::replacements::Replacement;
use super::runs::{GRACE, Run, Runs, own_unit};
use crate::facts::{FactName, SlaUnit};
use crate::reconcile::holdings::{Holding, Holdings};
use crate::values::{DAY, GpuId, Instant, Millis, Model, Span};

/// Hardware that arrives later than this after other hardware has left is taken for an expansion.
const DELAY_MAX: Millis = 7 * DAY;

/// What the reader of a draft should know about swaps.
#[derive(Debug, Clone, Default)]
pub(crate) struct SwapDoubts {
    /// In words, what looks like a swap and is not counted as one.
    pub(crate) likely: BTreeSet<String>,
    /// The allocations whose `replaces` names nothing that was in use before them.
    pub(crate) unmatched: Vec<FactName>,
    /// In words, the swaps that can be billed on top of the reservation.
    pub(crate) costly: BTreeSet<String>,
}

/// What looks like a swap and is not among `swaps`: a GPU that had an incident leaves for good or stays out, and
/// another arrives at about that time. Only GPUs that are held for a day count, so that jobs do not.
pub(super) fn missed_swaps(
    unit: SlaUnit,
    exposure: &Exposure,
    runs: &Runs,
    swaps: &[Replacement],
    window: Span,
) -> BTreeSet<String> {
    let replaced: BTreeSet<&GpuId> = swaps.iter().map(|swap| &swap.old.stay.gpu).collect();
    let swapped_in: BTreeSet<&GpuId> = swaps.iter().map(|swap| &swap.new.stay.gpu).collect();
    let is_held = |run: &&Run| run.span.length() >= GRACE || run.span.end >= window.end;

    let mut arrivals: BTreeMap<(&Model, Instant), &Holding> = BTreeMap::new();
    for run in runs.values().flatten().filter(is_held) {
        if run.span.start > window.start && !swapped_in.contains(&run.first.stay.gpu) {
            arrivals.entry((&run.first.model, run.span.start)).or_insert(run.first);
        }
    }

    let mut missed = BTreeSet::new();
    for run in runs.values().filter_map(|own| own.last()).filter(is_held) {
        let old = run.last;
        let Some(lost_at) = lost_at(exposure, run, window).filter(|_| !replaced.contains(&old.stay.gpu))
        else {
            continue;
        };
        let about_then = arrivals.range((&old.model, lost_at + -GRACE)..=(&old.model, lost_at + DELAY_MAX));
        let mut units = about_then.filter_map(|(_, new)| own_unit(unit, new).zip(own_unit(unit, old)));
        missed.extend(units.find(|(to, from)| to != from).map(|(to, from)| format!("{to} for {from}")));
    }
    missed
}

/// When a GPU with an incident in its last `run` of the period was lost to the contract, if it was.
fn lost_at(exposure: &Exposure, run: &Run, window: Span) -> Option<Instant> {
    let health = exposure.health.get(&run.last.stay.gpu)?;
    if run.span.end >= window.end {
        return health.outages.member_at(window.end + -1).map(|outage| outage.start);
    }
    let reach = Span::new(run.span.start, run.span.end + GRACE).clip(window);
    health.troubled.inside(reach).next().map(|_| run.span.end)
}

/// The swaps whose new GPU may not fill the reservation that the old one filled.
pub(super) fn costly_swaps(holdings: &Holdings, runs: &Runs, swaps: &[Replacement]) -> BTreeSet<String> {
    let contract = holdings.contract;
    let mut costly = BTreeSet::new();
    for Replacement { old, new, since } in swaps {
        let [from, to] = [old, new].map(|holding| holding.stay.node_or_gpu());
        let mut own_runs = runs.get(&old.stay.gpu).into_iter().flatten();
        if own_runs.any(|run| run.span.start < *since && *since < run.use_end()) {
            costly.insert(format!("{from} is still allocated after {to} replaced it"));
        }

        let reservations = contract.reservations.iter();
        for reservation in reservations.filter(|reservation| contract.span_of(reservation).contains(*since)) {
            let is_filled_by = |holding: &Holding| {
                holding.model == reservation.model
                    && reservation.site.as_ref().is_none_or(|site| holding.stay.is_at(site))
            };
            if is_filled_by(old) && !is_filled_by(new) {
                costly
                    .insert(format!("{to} is not of the model or at the site that {from} was reserved for"));
            }
        }
    }
    costly
}
