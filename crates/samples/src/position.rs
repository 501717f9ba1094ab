//! Positions, and the times at which they were recorded.

use std::ops::Range;

use gpuledger_core::{Instant, Span};

/// A moment of the ledger's history. Each write and each batch of samples takes the next.
pub type Position = i64;

/// The last position of one write to disk, and when it was recorded. The time goes backwards only
/// where the ledger has recorded that its clock had been fast.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tick {
    pub position: Position,
    pub recorded: Instant,
}

impl Tick {
    /// Becomes `other`, unless that is at an earlier position.
    pub fn advance_to(&mut self, other: Self) {
        if other.position >= self.position {
            *self = other;
        }
    }
}

/// Positions that were recorded under a clock that was fast.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FastStretch {
    pub positions: Range<Position>,
    /// They were really recorded at some time in this span.
    pub real: Span,
}

impl Tick {
    /// The earliest time at which this can really have been recorded. It never goes backwards.
    pub fn earliest_time(self, fast: &[FastStretch]) -> Instant {
        let around = fast.iter().filter(|stretch| stretch.positions.contains(&self.position));
        around.map(|stretch| stretch.real.start).fold(self.recorded, Instant::min)
    }
}

/// The record time of the first of the sorted `ticks` that reaches `position`.
pub(crate) fn record_time_of(ticks: &[Tick], position: Position) -> Option<Instant> {
    let earlier_count = ticks.partition_point(|tick| tick.position < position);
    ticks.get(earlier_count).map(|tick| tick.recorded)
}
