//! What is found in the points of metrics.

use std::collections::BTreeSet;

use gpuledger_core::Series;
use gpuledger_core::facts::Fact;
use gpuledger_core::pods::Sighting;

/// Something to point out to whoever imports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Note {
    Stale,
    Contradicted,
}

impl Note {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Stale => {
                "some values repeat while the energy counter stands still; they are stale, and that time is unobserved"
            }
            Self::Contradicted => "profiling says idle where utilization says busy; the latter is used",
        }
    }
}

/// The samples, sightings of pods and facts that a [`Board`](super::Board) gives.
#[derive(Debug, Default)]
pub struct Yield {
    pub series: Vec<Series>,
    pub sightings: Vec<Sighting>,
    /// Incidents and caveats.
    pub facts: Vec<Fact>,
    pub(super) notes: BTreeSet<Note>,
}
