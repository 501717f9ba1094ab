//! The options of an import, which supply what a file does not say itself.

mod gres;
mod metric_table;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use gpuledger_core::{Instant, Millis, NodeId, Zone};

use crate::values::DateOrder;

pub use gres::Gres;
pub(crate) use gres::{Each, FAMILIES};
pub use metric_table::Table;
pub(crate) use metric_table::{Measure, Metric, Role, Unit};

/// Supplies what a file does not say itself.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The zone of times that have no offset. A contract has a zone of its own.
    pub zone: Zone,
    pub date_order: Option<DateOrder>,
    /// The node of a log or of metrics that name none.
    pub node: Option<NodeId>,
    /// The column titles of a file that has no header.
    pub columns: Vec<String>,
    /// When a log or metrics without timestamps began.
    pub start: Option<Instant>,
    /// The usual time between the points of a log or of metrics.
    pub interval: Option<Millis>,
    /// Pairs of a column's title and the field that it holds, either way round.
    pub renames: Vec<(String, String)>,
    /// Whether an exporter's pod labels become allocations.
    pub reads_pods: bool,
    pub metrics: Table,
    /// What a Slurm site's own resources are.
    pub gres: Vec<Gres>,
    /// The reader sets this to how much it has read, out of [`Input::size`](crate::Input::size).
    pub progress: Arc<AtomicU64>,
}
