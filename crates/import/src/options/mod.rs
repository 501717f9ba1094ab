//! What a file may leave unsaid.

mod gres;
mod metric_table;

use gpuledger_core::{Instant, Millis, NodeId, Zone};

use crate::values::DateOrder;

pub use gres::Gres;
pub(crate) use gres::{Each, FAMILIES};
pub use metric_table::Table;
pub(crate) use metric_table::{Measure, Metric, Role, Unit};

/// What a file may leave unsaid.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// For times without an offset, outside contracts.
    pub zone: Zone,
    pub date_order: Option<DateOrder>,
    /// These four are for logs and metrics.
    pub node: Option<NodeId>,
    pub columns: Vec<String>,
    pub start: Option<Instant>,
    pub interval: Option<Millis>,
    /// Pairs of a column's title and the field that it holds, either way round.
    pub renames: Vec<(String, String)>,
    /// Whether an exporter's pod labels become allocations.
    pub reads_pods: bool,
    pub metrics: Table,
    /// What a Slurm site's own resources are.
    pub gres: Vec<Gres>,
    /// Set to how much of the input has been read, of [`Input::size`].
    pub progress: std::sync::Arc<std::sync::atomic::AtomicU64>,
}
