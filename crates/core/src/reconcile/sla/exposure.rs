//! When a contract's GPUs were out, as its SLA counts it.

use std::collections::BTreeMap;

use crate::derive::GpuIncident;
use crate::facts::{AllocationKind, Sla, Unobserved};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, Levels};
use crate::values::{GpuId, Instant, Millis, Model, Span, SpanSet, cut};

/// One GPU's incidents, sorted out.
pub(crate) struct Health<'a> {
    pub(crate) incidents: Vec<GpuIncident<'a>>,
    outages: SpanSet,
    /// The outages, less the time for which they are suspended.
    pub(crate) out: SpanSet,
    pub(super) excused: SpanSet,
}

impl<'a> Health<'a> {
    /// `silences` count as the provider's outages.
    fn new(incidents: Vec<GpuIncident<'a>>, silences: &SpanSet, minimum_outage: Millis) -> Self {
        let reported = incidents.iter().filter(|it| it.cause.is_outage()).map(|it| it.span);
        let faults: SpanSet = reported.chain(silences.iter()).collect();
        let outages: SpanSet = faults.iter().filter(|outage| outage.length() >= minimum_outage).collect();
        let excuses = || incidents.iter().filter(|it| !it.cause.is_outage()).map(|it| it.span);
        let unsuspended = |outage: Span| {
            let resumes =
                excuses().filter(|excuse| excuse.contains(outage.start)).map(|excuse| excuse.end).max();
            Span::new(resumes.unwrap_or(outage.start), outage.end)
        };
        let (out, excused) = (outages.iter().map(unsuspended).collect(), excuses().collect());
        Self { incidents, outages, out, excused }
    }
}

/// The contract's use of its GPUs for the purpose of the SLA, over its whole term.
pub(crate) struct Exposure<'a> {
    pub(crate) health: BTreeMap<GpuId, Health<'a>>,
    /// Includes the time for which a GPU stays in use after being drained in an outage.
    pub(crate) uses: Vec<Holding>,
}

pub(crate) fn exposure_of<'a>(context: &Context<'a>, holdings: &Holdings, sla: &Sla) -> Result<Exposure<'a>> {
    let mut exposure = Exposure { health: BTreeMap::new(), uses: Vec::new() };
    let mut drained: BTreeMap<Model, Vec<Holding>> = BTreeMap::new();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let incidents = context.inventory.incidents(gpu)?;
        let uses: Vec<&Holding> = gpu_holdings.iter().filter(|it| it.kind == AllocationKind::Use).collect();
        let in_use: SpanSet = uses.iter().map(|holding| holding.span).collect();
        let silences = match sla.unobserved {
            Unobserved::Up => SpanSet::default(),
            // No samples could ever show GPUs that have no place.
            Unobserved::Down if uses.iter().any(|holding| holding.stay.is_unplaced) => SpanSet::default(),
            Unobserved::Down => {
                let observed = context.telemetry.observed(gpu, &in_use)?;
                in_use.minus(&observed.into_iter().chain(incidents.iter().map(|it| it.span)).collect())
            }
        };
        let health = Health::new(incidents, &silences, sla.minimum_outage);
        if !health.outages.is_empty() {
            for holding in &uses {
                if let Some(span) = aftermath(holding.span.end, &in_use, &health.outages) {
                    drained
                        .entry(holding.model.clone())
                        .or_default()
                        .push(Holding { span, ..(*holding).clone() });
                }
            }
        }
        exposure.uses.extend(uses.into_iter().cloned());
        exposure.health.insert(gpu.clone(), health);
    }
    for (model, levels) in &holdings.levels {
        exposure.uses.extend(while_there_is_room(drained.remove(model).unwrap_or_default(), levels));
    }
    Ok(exposure)
}

/// From a use that ends in an outage until the outage ends or the contract takes the GPU back.
fn aftermath(ended: Instant, in_use: &SpanSet, outages: &SpanSet) -> Option<Span> {
    let rest_of_outage =
        outages.inside(Span::open_ended(ended, None)).next().filter(|it| it.start == ended)?;
    in_use.outside(rest_of_outage).next().filter(|it| it.start == ended)
}

/// Ends each of `drained` when the unused reservation first has no room for it.
fn while_there_is_room(mut drained: Vec<Holding>, levels: &Levels) -> Vec<Holding> {
    drained.sort_by_key(|holding| holding.span.start);
    let busy: SpanSet = drained.iter().map(|holding| holding.span).collect();
    let mut edges: Vec<Instant> = drained.iter().flat_map(|it| [it.span.start, it.span.end]).collect();
    edges
        .extend(busy.iter().flat_map(|span| levels.reserved.edges(span).chain(levels.allocated.edges(span))));
    let mut waiting = (0..drained.len()).peekable();
    let mut current: Vec<usize> = Vec::new();
    for piece in cut(Span::ALWAYS, edges) {
        current.retain(|index| drained[*index].span.end > piece.start);
        current.extend(std::iter::from_fn(|| {
            waiting.next_if(|index| drained[*index].span.start <= piece.start)
        }));
        current.sort_by(|a, b| drained[*a].stay.gpu.cmp(&drained[*b].stay.gpu));
        let mut room = levels.reserved.at(piece.start) - levels.allocated.at(piece.start);
        for index in &current {
            let holding = &mut drained[*index];
            if holding.share_units <= room {
                room -= holding.share_units;
            } else {
                holding.span.end = piece.start;
            }
        }
    }
    drained.retain(|holding| !holding.span.is_empty());
    drained
}
