//! One reading of exporters' metrics, for files, backfills and remote-write alike.
//!
//! A [`Source`] is what one series' labels say. Its points are added to its GPU's [`Board`], which
//! gives samples, sightings of pods and Xids as a [`Yield`].

mod backfill;
mod board;
mod coverage;
pub mod dcgm;
mod device;
mod exposition;
mod grafana;
mod http;
mod labels;
mod pieces;
mod prometheus;
mod scrapes;
mod stream;
mod tenancy;

use std::collections::BTreeSet;

use gpuledger_core::facts::Fact;
use gpuledger_core::pods::Sighting;
use gpuledger_core::{Millis, NodeId, Series};

pub use crate::options::Table;
pub(crate) use crate::options::Unit;
pub use backfill::Backfill;
pub use board::Board;
pub(crate) use exposition::{is_exposition, read_exposition};
pub(crate) use grafana::read_grafana;
pub use labels::{Exporters, Labels, Source};
pub(crate) use prometheus::{is_series, read_prometheus};
pub use stream::number;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub table: Table,
    /// Whether pods' labels become allocations.
    pub reads_pods: bool,
    /// For series that name no node.
    pub node: Option<NodeId>,
    /// The usual time between points, if it is not to be judged from them.
    pub interval: Option<Millis>,
}

pub struct Context<'a> {
    pub settings: &'a Settings,
    pub exporters: &'a Exporters,
    /// More of the scrapes so far may yet come, and what has come must be stored now.
    pub is_live: bool,
}

impl Context<'_> {
    /// Whether `source` is labelled with a pod that is not an exporter.
    pub fn names_pod(&self, source: &Source) -> bool {
        source.pod.as_ref().is_some_and(|pod| !self.exporters.has(pod))
    }
}

/// Something to point out to whoever imports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Note {
    Stale,
    Contradicted,
}

impl Note {
    fn words(self) -> &'static str {
        match self {
            Self::Stale => {
                "some values repeat while the energy counter stands still; they are stale, and that time is unobserved"
            }
            Self::Contradicted => "profiling says idle where utilization says busy; the latter is used",
        }
    }
}

#[derive(Debug, Default)]
pub struct Yield {
    pub series: Vec<Series>,
    pub sightings: Vec<Sighting>,
    /// Incidents and caveats.
    pub facts: Vec<Fact>,
    notes: BTreeSet<Note>,
}

/// Whether a metric that is not in the table is named like a GPU's utilization, and so should have been.
pub fn looks_like_utilization(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["gpu_util", "utilization_gpu", "gpu_busy", "gpu_duty_cycle"].iter().any(|part| name.contains(part))
}
