//! The incidents that a contract felt.

use std::collections::{BTreeMap, BTreeSet};

use super::{Reconciler, Result};
use crate::facts::{AllocationKind, Cause, Contract, FactName};
use crate::{GpuId, GpuTime, Period, Span};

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

impl<'a> Reconciler<'a> {
    /// In order of start.
    pub fn felt_outages(&self, contract: &'a Contract, period: Period) -> Result<Vec<Outage>> {
        let (account, mut all) = (self.account(contract)?, BTreeMap::new());
        let window = account.window(period);
        for (gpu, holdings) in &account.holdings {
            for trouble in self.inventory.troubles(gpu)?.iter().filter(|it| it.cause.is_down()) {
                for holding in holdings.iter().filter(|it| it.kind != AllocationKind::Spare) {
                    let Some(span) = holding.span.overlap(trouble.span).and_then(|it| it.overlap(window))
                    else {
                        continue;
                    };
                    let outage = all.entry(trouble.name).or_insert_with(|| Outage {
                        incident: trouble.name.clone(),
                        cause: trouble.cause,
                        span,
                        places: BTreeSet::new(),
                        gpus: BTreeSet::new(),
                        time: GpuTime::ZERO,
                    });
                    outage.span = outage.span.hull(span);
                    outage
                        .places
                        .insert(holding.stay.node.as_ref().map_or(gpu.to_string(), ToString::to_string));
                    outage.gpus.insert(gpu.clone());
                    outage.time += GpuTime::new(holding.share_units, span.length());
                }
            }
        }
        let mut all: Vec<Outage> = all.into_values().collect();
        all.sort_by_key(|outage| outage.span.start);
        Ok(all)
    }
}
