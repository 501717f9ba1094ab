//! When a contract's GPUs were out, as its SLA counts it.

use std::collections::BTreeMap;

use super::vacancies::{Drained, end_when_replaced};
use crate::derive::GpuIncident;
use crate::facts::{AllocationKind, FactName, Sla, Swaps, Unobserved};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, Levels};
use crate::values::{GpuId, Instant, Millis, Model, Site, Span, SpanIndex, SpanSet, cut};

/// One GPU's incidents, and the outages and excused time that they come to.
pub(crate) struct Health<'a> {
    /// The names of the incidents that count against an SLA.
    pub(crate) causes: SpanIndex<&'a FactName>,
    /// The merged outages that last at least the SLA's `minimum_outage`.
    pub(crate) outages: SpanSet,
    /// The outages, less the time for which they are suspended.
    pub(crate) out: SpanSet,
    /// The time under maintenance, force majeure or customer incidents.
    pub(super) excused: SpanSet,
    /// The time under any incident or outage, whether or not it counts.
    pub(super) troubled: SpanSet,
}

impl<'a> Health<'a> {
    /// `silences` count as the provider's outages.
    fn new(incidents: Vec<GpuIncident<'a>>, silences: &SpanSet, minimum_outage: Millis) -> Self {
        let reported = incidents.iter().filter(|incident| incident.cause.is_outage());
        let merged: SpanSet = reported.map(|incident| incident.span).chain(silences.iter()).collect();
        let outages: SpanSet = merged.iter().filter(|outage| outage.length() >= minimum_outage).collect();

        let troubled = incidents.iter().map(|incident| incident.span).chain(outages.iter()).collect();

        // An outage that starts inside an excusing incident is suspended until that incident ends.
        let (causes, excuses): (Vec<GpuIncident>, Vec<GpuIncident>) =
            incidents.into_iter().partition(|incident| incident.cause.is_outage());
        let excuse_ends: SpanIndex<Instant> =
            excuses.iter().map(|excuse| (excuse.span, excuse.span.end)).collect();
        let unsuspended = |outage: Span| {
            let resumes =
                excuse_ends.overlapping(Span::new(outage.start, outage.start + 1)).into_iter().max();
            Span::new(resumes.copied().unwrap_or(outage.start), outage.end)
        };
        let out = outages.iter().map(unsuspended).collect();
        let excused = excuses.iter().map(|excuse| excuse.span).collect();
        let causes = causes.iter().map(|cause| (cause.span, cause.name)).collect();
        Self { causes, outages, out, excused, troubled }
    }
}

/// The contract's use of its GPUs for the purpose of the SLA, over its whole term.
pub(crate) struct Exposure<'a> {
    pub(crate) health: BTreeMap<GpuId, Health<'a>>,
    /// The `use` holdings. A GPU that is *drained*, by a use that ends during an outage, has a further
    /// holding for as long as the SLA goes on treating it as in use.
    pub(crate) uses: Vec<Holding>,
    /// The index in `uses` from which the holdings are those of drained GPUs.
    pub(super) first_drained: usize,
}

pub(crate) fn exposure_of<'a>(context: &Context<'a>, holdings: &Holdings, sla: &Sla) -> Result<Exposure<'a>> {
    let mut exposure = Exposure { health: BTreeMap::new(), uses: Vec::new(), first_drained: 0 };
    let mut drained: Vec<Drained> = Vec::new();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        context.telemetry.check_wanted()?;
        let incidents = context.inventory.incidents(gpu)?;
        let uses: Vec<&Holding> =
            gpu_holdings.iter().filter(|holding| holding.kind == AllocationKind::Use).collect();
        let in_use: SpanSet = uses.iter().map(|holding| holding.span).collect();

        let silences = match sla.unobserved {
            Unobserved::Up => SpanSet::default(),
            // No samples could ever show GPUs that have no place.
            Unobserved::Down if uses.iter().any(|holding| holding.stay.is_unplaced) => SpanSet::default(),
            Unobserved::Down => {
                let observed = context.telemetry.observed(gpu, &in_use)?;
                let reported = incidents.iter().map(|incident| incident.span);
                let explained: SpanSet = observed.into_iter().chain(reported).collect();
                in_use.minus(&explained)
            }
        };
        let health = Health::new(incidents, &silences, sla.minimum_outage);

        if !health.outages.is_empty() {
            for holding in &uses {
                if let Some(span) = drained_span(holding.span.end, &in_use, &health.outages) {
                    let outage_start = health.outages.member_at(span.start).unwrap_or(span).start;
                    drained.push(Drained { holding: Holding { span, ..(*holding).clone() }, outage_start });
                }
            }
        }
        exposure.uses.extend(uses.into_iter().cloned());
        exposure.health.insert(gpu.clone(), health);
    }

    if !drained.is_empty() {
        end_when_replaced(
            context,
            holdings,
            &exposure.uses,
            &mut drained,
            sla.swaps == Some(Swaps::SameUnit),
        );
    }
    let mut by_model: BTreeMap<Model, Vec<Holding>> = BTreeMap::new();
    for Drained { holding, .. } in drained {
        by_model.entry(holding.model.clone()).or_default().push(holding);
    }

    exposure.first_drained = exposure.uses.len();
    for (model, levels) in &holdings.levels {
        let of_model = by_model.remove(model).unwrap_or_default();
        exposure.uses.extend(while_there_is_room(of_model, levels));
    }
    Ok(exposure)
}

/// If a use `ended` in an outage, the time from then until the outage ends or the contract uses the GPU
/// again.
fn drained_span(ended: Instant, in_use: &SpanSet, outages: &SpanSet) -> Option<Span> {
    let rest_of_outage =
        outages.inside(Span::open_ended(ended, None)).next().filter(|outage| outage.start == ended)?;
    in_use.outside(rest_of_outage).next().filter(|unused| unused.start == ended)
}

/// Ends each of `drained` when the unused reservation first has no room for it.
fn while_there_is_room(mut drained: Vec<Holding>, levels: &Levels) -> Vec<Holding> {
    drained.sort_by_key(|holding| holding.span.start);
    let busy: SpanSet = drained.iter().map(|holding| holding.span).collect();
    let own_edges = drained.iter().flat_map(|holding| [holding.span.start, holding.span.end]);
    let level_edges = busy.iter().flat_map(|span| levels.room_edges(span));
    let edges: Vec<Instant> = own_edges.chain(level_edges).collect();

    let mut waiting = (0..drained.len()).peekable();
    let mut current: Vec<usize> = Vec::new();
    for piece in cut(Span::ALWAYS, edges) {
        current.retain(|index| drained[*index].span.end > piece.start);
        while let Some(started) = waiting.next_if(|index| drained[*index].span.start <= piece.start) {
            current.push(started);
        }
        current.sort_by(|a, b| drained[*a].stay.gpu.cmp(&drained[*b].stay.gpu));

        let mut room = levels.room_at(piece.start);
        for index in &current {
            let holding = &mut drained[*index];
            if !room.fill(Site::named(&holding.stay.site).as_ref(), holding.share_units) {
                holding.span.end = piece.start;
            }
        }
    }
    drained.retain(|holding| !holding.span.is_empty());
    drained
}
