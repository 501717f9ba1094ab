//! Pods' time on GPUs becomes allocations: from a kubelet's census, or from an exporter's labels.

mod census;
mod sightings;

use super::accounts::unmapped;
use crate::book::Book;
use crate::facts::{Allocation, Target};
use crate::values::{GpuId, Instant, Invalid, Span, id_part};

pub use crate::telemetry::Tenant;
pub use sightings::{Restated, Sighting};

const ID_PREFIX: &str = "pod.";

impl Tenant {
    /// The pod's allocation over `span`, with no contract found yet. `index` tells apart the tenants that a
    /// GPU gains at one instant.
    pub fn allocation(&self, span: Span, index: usize) -> Result<Allocation, Invalid> {
        let id = format!("{ID_PREFIX}{}.{}.{index}", id_part(self.gpu.as_str()), span.start.millis());
        Ok(Allocation {
            id: Some(id.parse()?),
            share: self.share,
            workload: self.pod.clone(),
            account: self.namespace.clone(),
            ..Allocation::new(unmapped(&self.namespace)?, Target::Gpu(self.gpu.clone()), span)
        })
    }
}

impl Allocation {
    /// Whether [`Tenant::allocation`] made this row.
    pub(crate) fn is_of_pod(&self) -> bool {
        self.id.as_ref().is_some_and(|id| id.as_str().starts_with(ID_PREFIX))
    }
}

impl Book {
    /// The pods' rows that have no end, on `gpu` and on the instances that exporters have shown in it.
    pub fn open_pod_rows<'a>(&'a self, gpu: &GpuId) -> Vec<(&'a GpuId, &'a Allocation)> {
        let rows = self.rows_reaching(gpu, Instant::NEVER).map(|(_, row)| row).filter(|row| row.is_of_pod());
        let with_device = |row: &'a Allocation| match &row.target {
            Target::Gpu(device) if device.as_str().starts_with(gpu.as_str()) => Some((device, row)),
            _ => None,
        };
        rows.filter_map(with_device).collect()
    }
}
