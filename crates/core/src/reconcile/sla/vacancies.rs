//! Ends the time for which the SLA treats a drained GPU as in use, once another GPU has taken its place.
//!
//! Room in the reservation cannot tell that: a contract that uses half of its reservation has room for ever. Unlike
//! the swaps of a period, this holds for all later periods. It looks no further back than the start of the outage.

use std::collections::{BTreeMap, BTreeSet};

use super::runs::GRACE;
use crate::facts::{Allocation, Fact, FactName, Kind, Target};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holding, Holdings};
use crate::values::{GpuId, Instant, Model, Span, SpanSet};

/// A GPU whose use ended in an outage.
pub(super) struct Drained {
    /// From the end of its use to the end of the outage.
    pub(super) holding: Holding,
    pub(super) outage_start: Instant,
}

/// The place of a GPU that left a node as one of the node's GPUs was drained.
struct Vacancy<'e> {
    holding: &'e Holding,
    /// The outage for which it left.
    outage: Span,
    taken_at: Option<Instant>,
}

impl Vacancy<'_> {
    fn left_at(&self) -> Instant {
        self.holding.span.end
    }

    /// Whether a GPU that is in use for `span` can take it.
    fn admits(&self, span: Span) -> bool {
        self.taken_at.is_none() && span.start < self.outage.end && span.end > self.left_at()
    }
}

/// Cuts each of `drained` short at its replacement: one that an allocation states or, if `infers`, any GPU of its
/// model that the contract starts to use during the outage.
pub(super) fn end_when_replaced(
    context: &Context,
    holdings: &Holdings,
    uses: &[Holding],
    drained: &mut [Drained],
    infers: bool,
) {
    let rows = context.book.allocations_of(&holdings.contract.id, holdings.horizon).map(|(_, row)| row);
    let mut stated = Vec::from_iter(rows.filter(|row| row.replaces.is_some() && !row.span.is_empty()));
    if stated.is_empty() && !infers {
        return;
    }
    stated.sort_by_key(|row| row.span.start);

    let mut in_use: BTreeMap<&GpuId, Vec<Span>> = BTreeMap::new();
    for holding in uses {
        in_use.entry(&holding.stay.gpu).or_default().push(holding.span);
    }
    let in_use: BTreeMap<&GpuId, SpanSet> =
        in_use.into_iter().map(|(gpu, spans)| (gpu, spans.into_iter().collect())).collect();
    let run_of = |holding: &Holding| in_use.get(&holding.stay.gpu)?.member_at(holding.span.start);

    let leavers =
        uses.iter().filter(|holding| run_of(holding).is_some_and(|run| run.end == holding.span.end));
    let mut vacancies = Vacancies::new(leavers, drained);
    let mut stated_arrivals = BTreeSet::new();
    for row in stated {
        vacancies.take_stated(context, row);
        stated_arrivals.extend(hardware_of(context, row).into_iter().map(|name| (name, row.span.start)));
    }
    if infers {
        let is_stated = |holding: &Holding| {
            names_of(holding)
                .iter()
                .any(|name| stated_arrivals.contains(&((*name).to_owned(), holding.span.start)))
        };
        let arrivals = uses.iter().filter_map(|holding| Some((run_of(holding)?, holding)));
        vacancies.take_inferred(
            arrivals
                .filter(|(run, holding)| run.start == holding.span.start && !is_stated(holding))
                .collect(),
        );
    }

    let taken = vacancies
        .all
        .iter()
        .map(|vacancy| ((&vacancy.holding.stay.gpu, vacancy.left_at()), vacancy.taken_at));
    let taken = BTreeMap::from_iter(taken);
    for Drained { holding, .. } in drained {
        if let Some(Some(taken_at)) = taken.get(&(&holding.stay.gpu, holding.span.start)) {
            holding.span.end = (*taken_at).clamp(holding.span.start, holding.span.end);
        }
    }
}

/// The names by which `replaces` can mean the GPU of `holding`.
fn names_of(holding: &Holding) -> [&str; 2] {
    [holding.stay.gpu.as_str(), holding.stay.node_or_gpu()]
}

/// The GPUs or the node that `row` holds.
fn hardware_of(context: &Context, row: &Allocation) -> Vec<String> {
    let placements = context.book.placements(row);
    let targets = placements.iter().map(|placed| &placed.target);
    targets
        .filter_map(|target| match target {
            Target::Gpu(gpu) => Some(gpu.to_string()),
            Target::Node(node) => Some(node.to_string()),
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => None,
        })
        .collect()
}

struct Vacancies<'e> {
    /// In order of leaving, then of node and GPU.
    all: Vec<Vacancy<'e>>,
    /// Indexes into `all`, under the name of the GPU and under that of its node.
    by_name: BTreeMap<&'e str, Vec<usize>>,
}

impl<'e> Vacancies<'e> {
    /// A node's sound GPUs leave vacancies too, or one new node would replace the faulty GPUs of several.
    fn new(leavers: impl Iterator<Item = &'e Holding>, drained: &[Drained]) -> Self {
        let mut outages: BTreeMap<(&str, Instant), Span> = BTreeMap::new();
        for Drained { holding, outage_start } in drained {
            let outage = Span::new(*outage_start, holding.span.end);
            let known = outages.entry((holding.stay.node_or_gpu(), holding.span.start)).or_insert(outage);
            *known = known.hull(outage);
        }

        let mut by_key = BTreeMap::new();
        for holding in leavers {
            let [gpu, node] = names_of(holding);
            if let Some(outage) = outages.get(&(node, holding.span.end)) {
                by_key.insert(
                    (holding.span.end, node, gpu),
                    Vacancy { holding, outage: *outage, taken_at: None },
                );
            }
        }
        let all = Vec::from_iter(by_key.into_values());
        let mut by_name: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, vacancy) in all.iter().enumerate() {
            for name in names_of(vacancy.holding) {
                by_name.entry(name).or_default().push(index);
            }
        }
        Self { all, by_name }
    }

    /// `row` takes the places of all the GPUs that it says it replaces.
    fn take_stated(&mut self, context: &Context, row: &Allocation) {
        let Some(named) = &row.replaces else { return };
        let mut meant = vec![(named.to_string(), None)];
        if let Some(Fact::Allocation(old)) = context.book.get(&FactName::with_id(Kind::Allocation, named))
            && old.contract == row.contract
        {
            meant.extend(hardware_of(context, old).into_iter().map(|name| (name, Some(old.span))));
        }

        for (name, held) in meant {
            for index in self.by_name.get(name.as_str()).into_iter().flatten() {
                let vacancy = &mut self.all[*index];
                let was_held = held.is_none_or(|held| held.contains(vacancy.left_at() + -1));
                if was_held && vacancy.admits(row.span) && row.span.start >= vacancy.outage.start + -GRACE {
                    vacancy.taken_at = Some(row.span.start);
                }
            }
        }
    }

    /// Each of `arrivals`, which is a run with its first holding, takes a place in its own node or else the one
    /// that was left first.
    fn take_inferred(&mut self, mut arrivals: Vec<(Span, &'e Holding)>) {
        let key =
            |(run, holding): &(Span, &'e Holding)| (run.start, holding.stay.node_or_gpu(), &holding.stay.gpu);
        arrivals.sort_by_key(key);
        arrivals.dedup_by_key(|arrival| key(arrival));
        let mut coming = Vec::from_iter(0..self.all.len());
        coming.sort_by_key(|index| self.all[*index].outage.start);
        let mut coming = coming.into_iter().peekable();

        let mut open: BTreeMap<&Model, BTreeSet<usize>> = BTreeMap::new();
        for (run, new) in arrivals {
            while let Some(index) = coming.next_if(|index| self.all[*index].outage.start <= run.start) {
                let holding: &Holding = self.all[index].holding;
                open.entry(&holding.model).or_default().insert(index);
            }
            let Some(open) = open.get_mut(&new.model) else { continue };
            let is_over = |vacancy: &Vacancy| vacancy.taken_at.is_some() || vacancy.outage.end <= run.start;
            while open.first().is_some_and(|first| is_over(&self.all[*first])) {
                open.pop_first();
            }

            let own = self.by_name.get(new.stay.node_or_gpu()).into_iter().flatten();
            let own =
                Vec::from_iter(own.filter(|index| open.contains(index) && self.all[**index].admits(run)));
            // A GPU that comes back has its own place again.
            let same_gpu = own.iter().find(|index| self.all[***index].holding.stay.gpu == new.stay.gpu);
            let anywhere = || open.first().filter(|index| self.all[**index].admits(run));
            if let Some(index) = same_gpu.or(own.first()).copied().or_else(anywhere).copied() {
                self.all[index].taken_at = Some(run.start);
            }
        }
    }
}
