//! The swaps that allocations state outright, with `replaces`.

use std::collections::BTreeMap;

use super::runs::{GRACE, Run, Runs};
use crate::facts::{Allocation, Fact, FactName, Kind, Target};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holding, Holdings};
use crate::values::{FactId, GpuId, Instant, Span};

/// From `since` on, one GPU takes the place of another.
pub(super) struct Replacement<'e> {
    pub(super) old: &'e Holding,
    pub(super) new: &'e Holding,
    pub(super) since: Instant,
}

/// The period's runs, under the name of their GPU and under that of its node.
struct RunsByName<'r, 'e>(BTreeMap<&'e str, Vec<&'r Run<'e>>>);

impl<'r, 'e> RunsByName<'r, 'e> {
    fn new(runs: &'r Runs<'e>) -> Self {
        let mut by_name: BTreeMap<&str, Vec<&Run>> = BTreeMap::new();
        for run in runs.values().flatten() {
            let stay = &run.last.stay;
            by_name.entry(stay.gpu.as_str()).or_default().push(run);
            if let Some(node) = &stay.node {
                by_name.entry(node.as_str()).or_default().push(run);
            }
        }
        Self(by_name)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &'r Run<'e>> + use<'_, 'r, 'e> {
        self.0.get(name).into_iter().flatten().copied()
    }

    /// The runs on the hardware that `row` holds.
    fn under(&self, context: &Context, row: &Allocation) -> Vec<&'r Run<'e>> {
        let mut runs = Vec::new();
        for placed in context.book.placements(row) {
            match &placed.target {
                Target::Gpu(gpu) => runs.extend(self.named(gpu.as_str())),
                Target::Node(node) => runs.extend(self.named(node.as_str())),
                Target::Rack(_) | Target::Site(_) | Target::Model(_) => {}
            }
        }
        runs
    }
}

/// The replacements that begin within `window`, in order of time, and the allocations that name nothing to replace.
pub(super) fn stated_replacements<'e>(
    context: &Context,
    holdings: &Holdings,
    runs: &Runs<'e>,
    window: Span,
) -> (Vec<Replacement<'e>>, Vec<FactName>) {
    let mut rows = Vec::from_iter(context.book.allocations_of(&holdings.contract.id, window.start).filter(
        |(_, row)| {
            row.replaces.is_some()
                && window.start < row.span.start
                && row.span.start < window.end
                && !row.span.is_empty()
        },
    ));
    if rows.is_empty() {
        return Default::default();
    }
    rows.sort_by_key(|(name, row)| (row.span.start, *name));

    let by_name = RunsByName::new(runs);
    let mut replaced_at: BTreeMap<&GpuId, Instant> = BTreeMap::new();
    let mut replacements = Vec::new();
    let mut unmatched = Vec::new();
    for (name, row) in rows {
        let since = row.span.start;
        let mut old_runs =
            Vec::from_iter(row.replaces.iter().flat_map(|named| named_runs(context, &by_name, row, named)));
        old_runs.retain(|run| run.span.start < since);
        // What left nearest to the swap is meant, and a GPU is replaced once unless it has come back since.
        old_runs.sort_by_key(|run| {
            let is_replaced = replaced_at.get(&run.last.stay.gpu).is_some_and(|at| run.span.start < *at);
            (is_replaced, (run.span.end.min(window.end) - since).abs(), &run.last.stay.gpu)
        });
        // What left at the end of the period before has no unit to continue in this one.
        if old_runs.is_empty() && since > window.start + GRACE {
            unmatched.push(name.clone());
        }

        let new_runs = by_name.under(context, row).into_iter().filter(|run| run.span.contains(since));
        for (old, new) in
            old_runs.iter().zip(new_runs).filter(|(old, new)| old.last.stay.gpu != new.last.stay.gpu)
        {
            replaced_at.insert(&old.last.stay.gpu, since);
            replacements.push(Replacement { old: old.last, new: new.first, since });
        }
    }
    (replacements, unmatched)
}

/// The runs of the GPU, the node or the allocation of the same contract that `row` has `named`.
fn named_runs<'r, 'e>(
    context: &Context,
    by_name: &RunsByName<'r, 'e>,
    row: &Allocation,
    named: &FactId,
) -> Vec<&'r Run<'e>> {
    let mut runs = Vec::from_iter(by_name.named(named.as_str()));
    if let Some(Fact::Allocation(old)) = context.book.get(&FactName::with_id(Kind::Allocation, named))
        && old.contract == row.contract
    {
        let is_of_row = |run: &&Run| run.span.overlaps(old.span) || run.span.start == old.span.end;
        runs.extend(by_name.under(context, old).into_iter().filter(is_of_row));
    }
    runs
}
