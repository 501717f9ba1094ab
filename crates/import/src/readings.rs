//! Turns one GPU's point readings into samples that cover time.

use gpuledger_core::{Instant, Method, Millis, Sample, Span, Utilization};

/// The usual interval is the median of this many gaps.
const GAPS_CONSIDERED: usize = 101;
/// A longer gap than this many usual intervals is a hole in the log.
pub const INTERVALS_BRIDGED: Millis = 3;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) time: Instant,
    pub(crate) utilization: Option<Utilization>,
    pub(crate) sm_activity: Option<Utilization>,
    pub(crate) tensor_activity: Option<Utilization>,
    pub(crate) memory_used_mib: Option<u32>,
    /// Since the reading before.
    pub(crate) energy_joules: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct Readings {
    pub(crate) waiting: Vec<Reading>,
    usual: Option<Millis>,
    /// The latest reading that has become a sample.
    previous: Option<Instant>,
}

impl Readings {
    pub(crate) fn new(usual: Option<Millis>) -> Self {
        Self { waiting: Vec::new(), usual, previous: None }
    }

    /// The first gaps between the waiting readings, shortest first.
    pub(crate) fn gaps(&mut self) -> Vec<Millis> {
        self.waiting.sort_by_key(|reading| reading.time);
        let gaps = self.waiting.windows(2).map(|pair| pair[1].time - pair[0].time);
        let mut gaps: Vec<Millis> = gaps.filter(|gap| *gap > 0).take(GAPS_CONSIDERED).collect();
        gaps.sort_unstable();
        gaps
    }

    /// How many waiting readings have the time of the one before them, and how many of those differ from it.
    pub(crate) fn repeats(&mut self) -> (usize, usize) {
        self.waiting.sort_by_key(|reading| reading.time);
        let repeats = self.waiting.windows(2).filter(|pair| pair[0].time == pair[1].time);
        (repeats.clone().count(), repeats.filter(|pair| pair[0].utilization != pair[1].utilization).count())
    }

    /// Leaves readings waiting while the usual interval is unknown, or more could yet change it.
    pub(crate) fn take_samples(&mut self, is_last: bool) -> Vec<Sample> {
        let gaps = self.gaps();
        if self.usual.is_none() && (is_last || gaps.len() == GAPS_CONSIDERED) {
            self.usual = gaps.get(gaps.len().saturating_sub(1) / 2).copied();
        }
        let Some(usual) = self.usual else {
            self.waiting.dedup_by_key(|reading| reading.time);
            return Vec::new();
        };
        let sample = |Reading {
                          time,
                          utilization,
                          sm_activity,
                          tensor_activity,
                          memory_used_mib,
                          energy_joules,
                      }: Reading| {
            let gap = self.previous.replace(time).map(|previous| time - previous);
            let length = gap.filter(|gap| (0..=INTERVALS_BRIDGED * usual).contains(gap)).unwrap_or(usual);
            let span = Span::new(time + -length, time).overlap(Span::ALWAYS)?;
            let energy_joules = energy_joules.filter(|_| gap == Some(length));
            Some(Sample {
                sm_activity,
                tensor_activity,
                energy_joules,
                memory_used_mib,
                method: Method::PointReading,
                ..Sample::new(span, utilization)
            })
        };
        std::mem::take(&mut self.waiting).into_iter().filter_map(sample).collect()
    }
}
