//! The incidents that a contract felt.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::{AllocationKind, Cause, Contract, FactName};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_of;
use crate::values::{GpuId, GpuTime, Period, Span};

#[derive(Debug, Clone)]
pub struct Outage {
    pub incident: FactName,
    pub cause: Cause,
    pub span: Span,
    /// Nodes, or GPUs that have none.
    pub places: BTreeSet<String>,
    pub gpus: BTreeSet<GpuId>,
    pub time: GpuTime,
}

/// In order of start.
pub(crate) fn felt_outages<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<Vec<Outage>> {
    let (holdings, mut all) = (holdings_of(context, contract)?, BTreeMap::new());
    let window = holdings.window(period);
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        for incident in context.inventory.incidents(gpu)?.iter().filter(|it| it.cause.is_down()) {
            for holding in gpu_holdings.iter().filter(|it| it.kind != AllocationKind::Spare) {
                let Some(span) = holding.span.overlap(incident.span).and_then(|it| it.overlap(window)) else {
                    continue;
                };
                let outage = all.entry(incident.name).or_insert_with(|| Outage {
                    incident: incident.name.clone(),
                    cause: incident.cause,
                    span,
                    places: BTreeSet::new(),
                    gpus: BTreeSet::new(),
                    time: GpuTime::ZERO,
                });
                outage.span = outage.span.hull(span);
                outage.places.insert(holding.stay.node.as_ref().map_or(gpu.to_string(), ToString::to_string));
                outage.gpus.insert(gpu.clone());
                outage.time += GpuTime::new(holding.share_units, span.length());
            }
        }
    }
    let mut all: Vec<Outage> = all.into_values().collect();
    all.sort_by_key(|outage| outage.span.start);
    Ok(all)
}
