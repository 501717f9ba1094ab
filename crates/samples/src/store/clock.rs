//! When streamed batches were recorded, for reading the ledger as of a time.

use gpuledger_api::store::SealedLog;
use gpuledger_core::Instant;

use super::sample_store::SampleStore;
use crate::codec::columns;
use crate::error::Result;
use crate::position::{FastStretch, Position, Tick, record_time_of};
use crate::segment::SegmentInfo;

/// A bound on the frames of one seal, far above what the logs are allowed to hold.
const FRAMES_MAX: i64 = 1 << 28;

impl SampleStore {
    /// The position of the last batch that was recorded by `time`. `latest` is the last position given out.
    pub fn position_at(
        &self,
        time: Instant,
        latest: Position,
        fast: &[FastStretch],
    ) -> Result<Option<Position>> {
        let is_by_then = |tick: &Tick| tick.earliest_time(fast) <= time;
        let straddles = |log: &SealedLog| {
            let [first, last] = end_ticks(log);
            is_by_then(&first) && !is_by_then(&last)
        };
        let last_by_then = |ticks: &[Tick]| Some(ticks[..ticks.partition_point(is_by_then)].last()?.position);
        let positions = self.search_clocks(latest, straddles, last_by_then)?;
        Ok(positions.into_iter().max())
    }

    /// When the first batch at or after `position` was recorded. `latest` is the last position given out.
    pub fn record_time(&self, position: Position, latest: Position) -> Result<Option<Instant>> {
        let holds = |log: &SealedLog| (log.first_position..=log.last_position).contains(&position);
        let times = self.search_clocks(latest, holds, |ticks| record_time_of(ticks, position))?;
        Ok(times.into_iter().min())
    }

    /// Applies `search` to the ticks of each log, sealed or not. Unless a sealed log `is_needed` whole,
    /// `search` sees only its first and last tick, which saves a read.
    fn search_clocks<T>(
        &self,
        latest: Position,
        is_needed: impl Fn(&SealedLog) -> bool,
        search: impl Fn(&[Tick]) -> Option<T>,
    ) -> Result<Vec<T>> {
        let layout = self.layout();
        let mut found = Vec::new();
        for head in layout.heads() {
            let ticks = &head.read().clock;
            // A frame is in its head a moment before its position is given out.
            let known_count = ticks.partition_point(|tick| tick.position <= latest);
            found.extend(search(&ticks[..known_count]));
        }
        for segment in &layout.segments {
            let Some(log) = &segment.log else { continue };
            let ticks = if is_needed(log) { read_ticks(segment, log)? } else { end_ticks(log).to_vec() };
            found.extend(search(&ticks));
        }
        Ok(found)
    }
}

fn tick(position: Position, time_ms: i64) -> Tick {
    Tick { position, recorded: Instant::EPOCH + time_ms }
}

fn end_ticks(log: &SealedLog) -> [Tick; 2] {
    [tick(log.first_position, log.first_record_time_ms), tick(log.last_position, log.last_record_time_ms)]
}

fn read_ticks(segment: &SegmentInfo, log: &SealedLog) -> Result<Vec<Tick>> {
    let count_max = log.last_position.saturating_sub(log.first_position).clamp(0, FRAMES_MAX) as usize + 1;
    let pointer = log.clock.as_ref().into();
    let [positions, times] = segment.open()?.read(pointer, |bytes| columns::unpack(bytes, count_max))?;
    Ok(positions.into_iter().zip(times).map(|(position, time_ms)| tick(position, time_ms)).collect())
}
