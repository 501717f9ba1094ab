//! The incidents that took down GPUs while a contract held them.

use std::collections::{BTreeMap, BTreeSet};

use crate::derive::GpuIncident;
use crate::facts::{AllocationKind, Cause, Contract, FactName};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, holdings_around};
use crate::values::{GpuId, GpuTime, Period, Span, SpanIndex};

/// One incident, as far as it touched a contract's GPUs in a period.
#[derive(Debug, Clone)]
pub struct Outage {
    pub incident: FactName,
    pub cause: Cause,
    pub span: Span,
    /// The nodes that it touched. A GPU with no node is listed by its own id.
    pub places: BTreeSet<String>,
    pub gpus: BTreeSet<GpuId>,
    pub time: GpuTime,
}

impl Outage {
    pub(super) fn new(incident: &GpuIncident, span: Span) -> Self {
        let GpuIncident { name, cause, .. } = *incident;
        Self {
            incident: name.clone(),
            cause,
            span,
            places: BTreeSet::new(),
            gpus: BTreeSet::new(),
            time: GpuTime::ZERO,
        }
    }

    /// Adds `span` of a GPU's `holding`.
    pub(super) fn add(&mut self, holding: &Holding, span: Span) {
        self.span = self.span.hull(span);
        self.places.insert(holding.stay.node_or_gpu().to_owned());
        self.gpus.insert(holding.stay.gpu.clone());
        self.time += GpuTime::new(holding.share_units, span.length());
    }
}

/// The contract's outages in `period`, in order of start. Spares are left out.
pub(crate) fn felt_outages<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<Vec<Outage>> {
    let holdings = holdings_around(context, contract, contract.period_span(period).start)?;
    let mut by_incident = BTreeMap::new();
    let window = holdings.window(period);
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let in_use = gpu_holdings.iter().filter(|holding| holding.kind != AllocationKind::Spare);
        let in_use: SpanIndex<&Holding> = in_use.map(|holding| (holding.span, holding)).collect();
        for incident in context.inventory.incidents(gpu)?.iter().filter(|incident| incident.cause.is_down()) {
            for holding in in_use.overlapping(incident.span) {
                let Some(span) = holding.span.overlap(incident.span).and_then(|down| down.overlap(window))
                else {
                    continue;
                };
                by_incident
                    .entry(incident.name)
                    .or_insert_with(|| Outage::new(incident, span))
                    .add(holding, span);
            }
        }
    }

    let mut outages: Vec<Outage> = by_incident.into_values().collect();
    outages.sort_by_key(|outage| outage.span.start);
    Ok(outages)
}
