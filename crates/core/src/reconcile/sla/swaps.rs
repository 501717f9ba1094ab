//! Which GPUs took the place of others within one period, and so continue their units of the SLA.
//!
//! Uptime is measured afresh in each period, so nothing here carries to the next.

use std::collections::{BTreeMap, BTreeSet};

use super::exposure::Exposure;
use super::replacements::{Replacement, stated_replacements};
use super::runs::{Departure, GRACE, Run, Runs, departures, runs_in};
use crate::facts::{FactName, Sla, SlaUnit, Swaps};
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

/// What the reader of a draft should know about swaps.
#[derive(Debug, Clone, Default)]
pub(crate) struct SwapDoubts {
    /// The swaps that the SLA says nothing about, in words.
    pub(crate) likely: BTreeSet<String>,
    /// The allocations whose `replaces` names nothing that was in use before them.
    pub(crate) unmatched: Vec<FactName>,
}

/// The name of the unit that `holding` is in by itself. A GPU with no rack is in no `rack` unit.
fn own_unit(unit: SlaUnit, holding: &Holding) -> Option<&str> {
    match unit {
        SlaUnit::Gpu => Some(holding.stay.gpu.as_str()),
        SlaUnit::Node => Some(holding.stay.node_or_gpu()),
        SlaUnit::Rack => holding.stay.rack.as_ref().map(|rack| rack.as_str()),
        SlaUnit::Cluster | SlaUnit::Pool => Some(unit.as_str()),
    }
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
    let search = |departures: Vec<Departure>| Search::new(sla.unit, &runs, window).run(&stated, departures);
    let all_departures = || departures(sla.unit, exposure, &runs, window);
    let (slots, _) = search(if sla.swaps == Some(Swaps::SameUnit) { all_departures() } else { Vec::new() });
    let likely = if sla.swaps.is_none() { search(all_departures()).1 } else { BTreeSet::new() };
    (slots, SwapDoubts { likely, unmatched })
}

/// Goes through a period's arrivals of GPUs in order of time, and finds whose place each takes.
struct Search<'r, 'e> {
    unit: SlaUnit,
    runs: &'r Runs<'e>,
    window: Span,
    slots: Slots,
    /// For each GPU that was replaced and has not come back, the GPU in its place.
    stand_ins: BTreeMap<&'e GpuId, &'e GpuId>,
    /// The departures whose incident has begun and whose place is still open, by model, time and node.
    open: BTreeMap<(&'e Model, Instant, &'e str, &'e GpuId), &'e Holding>,
    inferred: BTreeSet<String>,
}

impl<'r, 'e> Search<'r, 'e> {
    fn new(unit: SlaUnit, runs: &'r Runs<'e>, window: Span) -> Self {
        let (slots, stand_ins, open, inferred) = Default::default();
        Self { unit, runs, window, slots, stand_ins, open, inferred }
    }

    /// Returns the slots, and in words the swaps that were inferred from `departures`.
    fn run(
        mut self,
        stated: &[Replacement<'e>],
        departures: Vec<Departure<'e>>,
    ) -> (Slots, BTreeSet<String>) {
        let runs = self.runs.values().flat_map(|own| own.iter().enumerate());
        let mut arrivals = Vec::from_iter(runs.filter(|(_, run)| run.span.start > self.window.start));
        arrivals.sort_by_key(|(_, run)| (run.span.start, run.first.stay.node_or_gpu()));
        let is_stated: BTreeSet<(&GpuId, Instant)> =
            stated.iter().map(|swap| (&swap.new.stay.gpu, swap.since)).collect();
        // A GPU that an allocation replaces outright is not there for another to replace.
        let spoken_for: BTreeSet<(&GpuId, Instant)> =
            stated.iter().map(|swap| (&swap.old.stay.gpu, swap.old.span.end)).collect();

        let mut stated = stated.iter().peekable();
        let mut departures = departures.into_iter().peekable();
        for (index, run) in arrivals {
            let since = run.span.start;
            while let Some(swap) = stated.next_if(|swap| swap.since <= since) {
                self.swap(swap.old, swap.new, swap.since);
            }
            while let Some(left) = departures.next_if(|left| left.troubled_since <= since) {
                let old = left.holding;
                if !spoken_for.contains(&(&old.stay.gpu, old.span.end)) {
                    self.open
                        .insert((&old.model, left.kept_until, old.stay.node_or_gpu(), &old.stay.gpu), old);
                }
            }
            if !is_stated.contains(&(&run.first.stay.gpu, since)) {
                self.place(run, index == 0);
            }
        }
        stated.for_each(|swap| self.swap(swap.old, swap.new, swap.since));
        (self.slots, self.inferred)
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
        // A GPU that comes and goes with the contract's jobs has a unit of its own already.
        if !is_new && stand_in.is_none() {
            return;
        }
        let Some((old, kept_until)) = self.take_open_place(new, since) else { return };

        let bridge = Span::new(old.span.end, kept_until.min(since));
        let is_back = |runs: &Vec<Run>| runs.iter().any(|run| run.span.overlaps(bridge));
        if !bridge.is_empty() && !self.runs.get(&old.stay.gpu).is_some_and(is_back) {
            self.slots.bridges.push(Holding { span: bridge, ..old.clone() });
        }
        if let (Some(from), Some(to)) = (own_unit(self.unit, old), own_unit(self.unit, new))
            && from != to
        {
            self.inferred.insert(format!("{to} for {from}"));
        }
        self.swap(old, new, since);
    }

    /// Takes the open place in the GPU's own node or, failing that, the one that was left first.
    fn take_open_place(&mut self, new: &'e Holding, since: Instant) -> Option<(&'e Holding, Instant)> {
        self.open.retain(|(_, kept_until, ..), _| since <= *kept_until + GRACE);
        let fitting =
            || self.open.keys().filter(|(model, .., gpu)| **model == new.model && **gpu != new.stay.gpu);
        let in_own_node = fitting().find(|(_, _, node, _)| *node == new.stay.node_or_gpu());
        let key @ (_, kept_until, ..) = *in_own_node.or_else(|| fitting().next())?;
        Some((self.open.remove(&key)?, kept_until))
    }

    /// From `since` on, `new` counts in the unit that `old` was in, and any further use of `old` is measured apart.
    fn swap(&mut self, old: &'e Holding, new: &'e Holding, since: Instant) {
        let Some(slot) = self.slots.unit_at(self.unit, old, (since + -1).min(old.span.end + -1)) else {
            return;
        };
        let slot = slot.to_owned();
        let new_unit = own_unit(self.unit, new).unwrap_or(new.stay.node_or_gpu());
        if new_unit != slot {
            self.slots.successors.entry(slot.clone()).or_default().insert(new_unit.to_owned());
        }
        if let Some(old_unit) = own_unit(self.unit, old).filter(|old_unit| *old_unit != new_unit) {
            let apart = format!("{old_unit} (after its swap)");
            self.slots.moves.entry(old.stay.gpu.clone()).or_default().push((since, apart));
        }
        self.slots.moves.entry(new.stay.gpu.clone()).or_default().push((since, slot));
        self.stand_ins.remove(&new.stay.gpu);
        self.stand_ins.insert(&old.stay.gpu, &new.stay.gpu);
    }
}
