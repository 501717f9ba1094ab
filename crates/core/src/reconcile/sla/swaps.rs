//! Which GPUs took the place of others within one period, and so continue their units of the SLA.
//!
//! Uptime is measured afresh in each period, so nothing here carries to the next.

use std::collections::{BTreeMap, BTreeSet};

use super::doubts::{SwapDoubts, costly_swaps, missed_swaps};
use super::exposure::Exposure;
use super::replacements::{Replacement, stated_replacements};
use super::runs::{Departure, GRACE, Run, Runs, departures, own_unit, runs_in};
use crate::facts::{Sla, SlaUnit, Swaps};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holding, Holdings};
use crate::values::{GpuId, Instant, Model, Rules, Span, cut};

/// The unit that each GPU counts in, where a swap makes that another than its own.
#[derive(Default)]
pub(crate) struct Slots {
    /// For each GPU, in order of time: from when it counts in which unit.
    moves: BTreeMap<GpuId, Vec<(Instant, String)>>,
    /// The time between a sound GPU's leaving and its replacement, while its node's place was kept.
    pub(super) bridges: Vec<Holding>,
    /// For each unit, the hardware that continued it.
    pub(super) successors: BTreeMap<String, BTreeSet<String>>,
}

impl Slots {
    fn unit_at<'s>(&'s self, unit: SlaUnit, holding: &'s Holding, at: Instant) -> Option<&'s str> {
        let moved =
            self.moves.get(&holding.stay.gpu).and_then(|moves| moves.iter().rfind(|(since, _)| *since <= at));
        moved.map(|(_, name)| name.as_str()).or(own_unit(unit, holding))
    }

    /// Cuts `span`, which is a part of `holding`, wherever its GPU changes unit.
    pub(super) fn units_of<'s>(
        &'s self,
        unit: SlaUnit,
        holding: &'s Holding,
        span: Span,
    ) -> Vec<(Span, &'s str)> {
        let moves = self.moves.get(&holding.stay.gpu).into_iter().flatten();
        let pieces = cut(span, moves.map(|(since, _)| *since)).into_iter();
        pieces.filter_map(|piece| Some((piece, self.unit_at(unit, holding, piece.start)?))).collect()
    }
}

/// The period's slots under `sla`, and what is in doubt about them.
pub(crate) fn slots_of(
    context: &Context,
    holdings: &Holdings,
    (sla, exposure): (&Sla, &Exposure),
    window: Span,
) -> (Slots, SwapDoubts) {
    let is_of_hardware = matches!(sla.unit, SlaUnit::Gpu | SlaUnit::Node | SlaUnit::Rack);
    let has_trouble = || exposure.health.values().any(|health| health.troubled.length_inside(window) > 0);
    if context.book.rules() < Rules::V4 || !is_of_hardware || !has_trouble() {
        return Default::default();
    }

    let runs = runs_in(exposure, window);
    let (stated, unmatched) = stated_replacements(context, holdings, &runs, window);
    let departures = departures(sla.unit, exposure, &runs, window);
    let search = |infers: bool| Search::new(sla.unit, &runs, window).run(&stated, &departures, infers);
    let found = search(sla.swaps == Some(Swaps::SameUnit));

    let missed = |found: &Found| missed_swaps(sla.unit, exposure, &runs, &found.swaps, window);
    let likely = match sla.swaps {
        Some(Swaps::Separate) => BTreeSet::new(),
        Some(Swaps::SameUnit) => missed(&found),
        None => {
            let possible = search(true);
            missed(&possible).into_iter().chain(possible.inferred).collect()
        }
    };
    let costly = costly_swaps(holdings, &runs, &found.swaps);
    (found.slots, SwapDoubts { likely, unmatched, costly })
}

#[derive(Default)]
struct Found<'e> {
    slots: Slots,
    swaps: Vec<Replacement<'e>>,
    /// In words, the swaps between units that no allocation states.
    inferred: BTreeSet<String>,
}

/// Goes through a period's arrivals of GPUs in order of time, and finds whose place each takes.
struct Search<'r, 'e> {
    unit: SlaUnit,
    runs: &'r Runs<'e>,
    window: Span,
    found: Found<'e>,
    /// For each GPU that was replaced and has not come back, the GPU in its place.
    stand_ins: BTreeMap<&'e GpuId, &'e GpuId>,
    /// The departures whose incident has begun and whose place is still open, by model, time and node.
    open: BTreeMap<(&'e Model, Instant, &'e str, &'e GpuId), &'e Holding>,
}

impl<'r, 'e> Search<'r, 'e> {
    fn new(unit: SlaUnit, runs: &'r Runs<'e>, window: Span) -> Self {
        let (found, stand_ins, open) = Default::default();
        Self { unit, runs, window, found, stand_ins, open }
    }

    /// Makes the `stated` swaps and, if it `infers`, those that `departures` leave room for.
    fn run(mut self, stated: &[Replacement<'e>], departures: &[Departure<'e>], infers: bool) -> Found<'e> {
        let mut arrivals = Vec::new();
        for own in self.runs.values().filter(|_| infers) {
            for (index, run) in own.iter().enumerate().filter(|(_, run)| run.span.start > self.window.start) {
                let is_new = index == 0 || own[index - 1].span.end + GRACE <= run.span.start;
                arrivals.push((run, is_new));
            }
        }
        arrivals.sort_by_key(|(run, _)| (run.span.start, run.first.stay.node_or_gpu()));
        let is_stated: BTreeSet<(&GpuId, Instant)> =
            stated.iter().map(|swap| (&swap.new.stay.gpu, swap.since)).collect();

        // A GPU that an allocation replaces outright is not there for another to replace.
        let key_of = |old: &'e Holding| (&old.stay.gpu, old.span.end);
        let spoken_for = BTreeSet::from_iter(stated.iter().map(|swap| key_of(swap.old)));
        let kept = BTreeMap::from_iter(departures.iter().map(|left| (key_of(left.holding), left.kept_until)));
        let make_stated = |search: &mut Self, swap: &Replacement<'e>| {
            if let Some(kept_until) = kept.get(&key_of(swap.old)) {
                search.bridge(swap.old, swap.since.min(*kept_until));
            }
            search.swap(swap.old, swap.new, swap.since);
        };

        let mut stated = stated.iter().peekable();
        let mut departures = departures.iter().peekable();
        for (run, is_new) in arrivals {
            let since = run.span.start;
            while let Some(swap) = stated.next_if(|swap| swap.since <= since) {
                make_stated(&mut self, swap);
            }
            while let Some(left) = departures.next_if(|left| left.troubled_since <= since) {
                let old = left.holding;
                if !spoken_for.contains(&key_of(old)) {
                    self.open
                        .insert((&old.model, left.kept_until, old.stay.node_or_gpu(), &old.stay.gpu), old);
                }
            }
            if !is_stated.contains(&(&run.first.stay.gpu, since)) {
                self.place(run, is_new);
            }
        }
        stated.for_each(|swap| make_stated(&mut self, swap));
        self.found
    }

    /// Finds whose place the GPU takes as `run` begins, if anyone's.
    fn place(&mut self, run: &Run<'e>, is_new: bool) {
        let new = run.first;
        let since = run.span.start;
        let stand_in = self.stand_ins.get(&new.stay.gpu).and_then(|gpu| self.runs.get(*gpu));

        // Hardware that comes back as its stand-in leaves has its own place again.
        let leaves_now =
            |other: &&Run| (other.span.end - since).abs() <= GRACE && other.span.end < self.window.end;
        if let Some(leaving) = stand_in.and_then(|runs| runs.iter().find(leaves_now)) {
            let old = leaving.last;
            self.open.retain(|_, open| open.stay.gpu != old.stay.gpu || open.span != old.span);
            return self.swap(old, new, since);
        }
        let Some((old, kept_until)) = self.take_open_place(new, since, is_new || stand_in.is_some()) else {
            return;
        };

        self.bridge(old, kept_until.min(since));
        if let (Some(from), Some(to)) = (own_unit(self.unit, old), own_unit(self.unit, new))
            && from != to
        {
            self.found.inferred.insert(format!("{to} for {from}"));
        }
        self.swap(old, new, since);
    }

    /// Treats `old` as in use `until` then, unless the contract used it again meanwhile.
    fn bridge(&mut self, old: &Holding, until: Instant) {
        let bridge = Span::new(old.span.end, until);
        let is_back = |runs: &Vec<Run>| runs.iter().any(|run| run.span.overlaps(bridge));
        if !bridge.is_empty() && !self.runs.get(&old.stay.gpu).is_some_and(is_back) {
            self.found.slots.bridges.push(Holding { span: bridge, ..old.clone() });
        }
    }

    /// Takes the open place in the GPU's own node or, failing that, the one that was left first.
    ///
    /// A GPU that comes and goes with the contract's jobs is not `new_to_it`, and has a unit of its own already. It
    /// takes only the place of a GPU that has gone for good.
    fn take_open_place(
        &mut self,
        new: &'e Holding,
        since: Instant,
        new_to_it: bool,
    ) -> Option<(&'e Holding, Instant)> {
        self.open.retain(|(_, kept_until, ..), _| since <= *kept_until + GRACE);
        let has_gone = |old: &Holding| {
            let last_run = self.runs.get(&old.stay.gpu).and_then(|runs| runs.last());
            last_run.is_some_and(|run| run.span.end == old.span.end)
        };
        let fits = |old: &Holding| {
            old.model == new.model && old.stay.gpu != new.stay.gpu && (new_to_it || has_gone(old))
        };
        let fitting = || self.open.iter().filter(|(_, old)| fits(old)).map(|(key, _)| key);
        let in_own_node = fitting().find(|(_, _, node, _)| *node == new.stay.node_or_gpu());
        let key @ (_, kept_until, ..) = *in_own_node.or_else(|| fitting().next())?;
        Some((self.open.remove(&key)?, kept_until))
    }

    /// From `since` on, `new` counts in the unit that `old` was in, and any further use of `old` is measured apart.
    fn swap(&mut self, old: &'e Holding, new: &'e Holding, since: Instant) {
        self.found.swaps.push(Replacement { old, new, since });
        let Some(slot) = self.found.slots.unit_at(self.unit, old, (since + -1).min(old.span.end + -1)) else {
            return;
        };
        let slot = slot.to_owned();
        let new_unit = own_unit(self.unit, new).unwrap_or(new.stay.node_or_gpu());
        if new_unit != slot {
            self.found.slots.successors.entry(slot.clone()).or_default().insert(new_unit.to_owned());
        }
        if let Some(old_unit) = own_unit(self.unit, old).filter(|old_unit| *old_unit != new_unit) {
            let apart = format!("{old_unit} (after its swap)");
            self.found.slots.moves.entry(old.stay.gpu.clone()).or_default().push((since, apart));
        }
        self.found.slots.moves.entry(new.stay.gpu.clone()).or_default().push((since, slot));
        self.stand_ins.remove(&new.stay.gpu);
        self.stand_ins.insert(&old.stay.gpu, &new.stay.gpu);
    }
}
