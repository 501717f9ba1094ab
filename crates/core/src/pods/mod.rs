//! Pods' time on GPUs becomes allocations: from a kubelet's census, or from an exporter's labels.

mod census;
mod sightings;

pub use sightings::{Restated, Sighting};

use crate::accounts::{id_part, unmapped};
use crate::facts::{Allocation, Target};
use crate::{Book, GpuId, Instant, Invalid, Share, Span};

const ID_PREFIX: &str = "pod.";

/// A pod that holds a GPU or a MIG instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tenant {
    pub gpu: GpuId,
    /// For an instance, a whole share is the instance's own, and any other is of the whole GPU.
    pub share: Share,
    pub namespace: String,
    pub pod: String,
}

impl Tenant {
    /// `index` tells apart the tenants that a GPU gains at one instant.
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
    /// Whether it was made here.
    pub(crate) fn is_of_pod(&self) -> bool {
        self.id.as_ref().is_some_and(|id| id.as_str().starts_with(ID_PREFIX))
    }
}

impl Book {
    /// The pods' rows on a GPU or an instance that have no end.
    pub fn open_pod_rows<'a>(&'a self, device: &GpuId) -> impl Iterator<Item = &'a Allocation> + use<'a> {
        let rows = self.allocations_on(&Target::Gpu(device.clone()), Instant::NEVER);
        rows.map(|(_, row)| row).filter(|row| row.is_of_pod())
    }
}
