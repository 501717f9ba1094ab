//! Turns one GPU's readings in a log into samples that cover time.

use gpuledger_core::{Instant, Method, Millis, Sample, Utilization};

use crate::values::{FIRST_GAPS, NEIGHBOURS, cover};

#[derive(Debug, Clone, Copy)]
pub(super) struct Reading {
    pub(super) time: Instant,
    pub(super) utilization: Option<Utilization>,
    pub(super) memory_used_mib: Option<u32>,
}

/// One GPU's readings that have not become samples yet.
#[derive(Debug)]
pub(super) struct Readings {
    pub(super) waiting: Vec<Reading>,
    given_interval: Option<Millis>,
    /// The times of the latest readings that have become samples. Later readings are judged beside them.
    earlier_times: Vec<Instant>,
}

impl Readings {
    pub(super) fn new(given_interval: Option<Millis>) -> Self {
        Self { waiting: Vec::new(), given_interval, earlier_times: Vec::new() }
    }

    /// The first gaps between the waiting readings, shortest first.
    pub(super) fn gaps(&mut self) -> Vec<Millis> {
        self.waiting.sort_by_key(|reading| reading.time);
        let gaps = self.waiting.windows(2).map(|pair| pair[1].time - pair[0].time);
        let mut gaps: Vec<Millis> = gaps.filter(|gap| *gap > 0).take(FIRST_GAPS).collect();
        gaps.sort_unstable();
        gaps
    }

    /// How many waiting readings have the time of the one before them, and how many of those differ from it.
    pub(super) fn repeats(&mut self) -> (usize, usize) {
        self.waiting.sort_by_key(|reading| reading.time);
        let repeats = self.waiting.windows(2).filter(|pair| pair[0].time == pair[1].time);
        (repeats.clone().count(), repeats.filter(|pair| pair[0].utilization != pair[1].utilization).count())
    }

    /// Turns the waiting readings into samples, except those whose span later readings could still change.
    pub(super) fn take_samples(&mut self, is_last: bool) -> Vec<Sample> {
        self.waiting.sort_by_key(|reading| reading.time);
        self.waiting.dedup_by_key(|reading| reading.time);
        let Some(first) = self.waiting.first().map(|reading| reading.time) else { return Vec::new() };

        let mut times: Vec<Instant> =
            self.earlier_times.iter().copied().filter(|time| *time < first).collect();
        let earlier_count = times.len();
        times.extend(self.waiting.iter().map(|reading| reading.time));
        let ready_count = match is_last {
            true if times.len() == 1 && self.given_interval.is_none() => 0,
            true => self.waiting.len(),
            false if times.len() <= FIRST_GAPS => 0,
            false => self.waiting.len().saturating_sub(NEIGHBOURS),
        };

        let sample = |(index, reading): (usize, Reading)| {
            let span = cover(&times, earlier_count + index, self.given_interval)?.span;
            let bare = Sample::new(span, reading.utilization);
            Some(Sample { memory_used_mib: reading.memory_used_mib, method: Method::PointReading, ..bare })
        };
        let samples = self.waiting.drain(..ready_count).enumerate().filter_map(sample).collect();

        let done = &times[..earlier_count + ready_count];
        self.earlier_times = done[done.len().saturating_sub(NEIGHBOURS + 1)..].to_vec();
        samples
    }
}
