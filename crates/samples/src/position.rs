//! Positions, and the times at which they were recorded.

use gpuledger_core::Instant;

/// A moment of the ledger's history. Each write and each batch of samples takes the next.
pub type Position = i64;

/// The last position of one write to disk, and when it was recorded. Neither ever goes backwards.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tick {
    pub position: Position,
    pub recorded: Instant,
}

impl Tick {
    pub fn advance_to(&mut self, other: Self) {
        self.position = self.position.max(other.position);
        self.recorded = self.recorded.max(other.recorded);
    }
}

/// The last position among the sorted `ticks` that was recorded at or before `time`.
pub fn last_position_by(ticks: &[Tick], time: Instant) -> Option<Position> {
    let earlier_count = ticks.partition_point(|tick| tick.recorded <= time);
    ticks[..earlier_count].last().map(|tick| tick.position)
}

/// The record time of the first of the sorted `ticks` that reaches `position`.
pub fn record_time_of(ticks: &[Tick], position: Position) -> Option<Instant> {
    let earlier_count = ticks.partition_point(|tick| tick.position < position);
    ticks.get(earlier_count).map(|tick| tick.recorded)
}
