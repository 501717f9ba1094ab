//! How metrics are to be read.

use gpuledger_core::{Millis, NodeId};

use super::labels::{Exporters, Source};
use crate::options::Table;

/// The operator's choices for reading metrics.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub table: Table,
    /// Whether pods' labels become allocations.
    pub reads_pods: bool,
    /// The node of series that name none.
    pub node: Option<NodeId>,
    /// The usual time between points, if it is not to be judged from them.
    pub interval: Option<Millis>,
}

/// What a [`Board`](super::Board) needs to know to turn its points into samples.
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub exporters: &'a Exporters,
    /// Whether the points are a live feed: more points of the scrapes so far may yet come, but what has come
    /// must be stored now.
    pub is_live: bool,
}

impl Context<'_> {
    /// Whether `source` is labelled with a pod that is not an exporter.
    pub fn names_pod(&self, source: &Source) -> bool {
        source.pod.as_ref().is_some_and(|pod| !self.exporters.has(pod))
    }
}
