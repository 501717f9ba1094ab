//! What a collector or an importer delivers: samples, with what it knows of their GPUs and their node.

use std::sync::Arc;

use super::samples::Sample;
use crate::facts::{Caveat, Partition};
use crate::values::{GpuId, Instant, Model, NodeId, Share, StreamId};

/// The unit of delivery. Its stream and sequence identify it, so that it is counted once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub stream: StreamId,
    pub sequence: i64,
    pub series: Vec<Series>,
    pub census: Option<Census>,
    pub caveats: Vec<Caveat>,
    /// Who sent the batch, if that is known.
    pub actor: Option<Arc<str>>,
}

/// One GPU's samples, in the order in which they were recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Series {
    pub gpu: GpuId,
    pub node: Option<NodeId>,
    pub device: Device,
    pub samples: Vec<Sample>,
}

impl Series {
    /// When a collector found the device or, failing that, the start of its earliest sample.
    pub(crate) fn first_seen(&self) -> Option<Instant> {
        self.device.found.or_else(|| self.earliest_sample())
    }

    fn earliest_sample(&self) -> Option<Instant> {
        self.samples.iter().map(|sample| sample.span.start).min()
    }

    /// When the device came back, if this series shows that it is there after it was taken to be `gone`.
    pub(crate) fn seen_since(&self, gone: Instant) -> Option<Instant> {
        let seen = self.device.found.max(self.earliest_sample()).filter(|seen| *seen >= gone)?;
        Some(self.device.found.map_or(seen, |found| found.max(gone)))
    }
}

/// What the sender of samples knows of their GPU.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Device {
    /// The name that NVML gives, such as `NVIDIA H100 80GB HBM3`.
    pub product_name: Option<Model>,
    pub serial: String,
    /// When a running collector found the GPU; `None` for a recording.
    pub found: Option<Instant>,
    /// The device's place in its GPU, if it is a MIG instance.
    pub partition: Option<Partition>,
    /// Reports on the GPU's health, in order of time.
    pub health: Vec<HealthReport>,
}

/// A collector's word that a GPU is faulty or healthy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HealthReport {
    /// When the fault or the healthy polls began.
    pub time: Instant,
    /// The evidence of a fault, or `None` if the GPU is healthy.
    pub fault: Option<String>,
}

/// The GPUs that a node's driver lists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Census {
    /// Whether the collector sees all of the node's GPUs. If not, as in a guest, a GPU that is not listed may
    /// still be there.
    pub is_whole: bool,
    /// The GPUs whose MIG layout could not be read. The batch has a series for every instance in the other
    /// GPUs. With `None`, the census says nothing of instances.
    pub unread_layouts: Option<Vec<GpuId>>,
    pub node: NodeId,
    pub time: Instant,
    pub gpus: Vec<GpuId>,
    /// All the pods that hold the GPUs, if the collector asked the kubelet and got an answer.
    pub tenants: Option<Vec<Tenant>>,
}

/// A pod that holds a GPU or a MIG instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tenant {
    pub gpu: GpuId,
    /// For an instance, a whole share is the instance's own, and any other is of the whole GPU.
    pub share: Share,
    pub namespace: String,
    pub pod: String,
}
