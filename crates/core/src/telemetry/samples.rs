//! What a GPU did over an interval, and how overlapping accounts of it add up.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use crate::facts::Partition;
use crate::values::{
    GpuId, Instant, Millis, NodeId, Share, Span, SpanSet, Steps, StreamId, Utilization, spread,
};

/// How a sample's utilization was measured. The numbers are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// Given as an interval by whoever supplied it.
    #[default]
    Unspecified = 0,
    /// One reading that stands for the time since the previous one.
    PointReading = 1,
    /// The mean of frequent polls.
    Polling = 2,
    DriverBuffer = 3,
    Gpm = 4,
    /// Polled, because GPM said idle while the polls said busy.
    GpmContradicted = 5,
    /// The device offers no utilization, so having none is not invalid.
    Unavailable = 6,
}

impl Method {
    pub fn from_number(number: i64) -> Option<Self> {
        [
            Self::Unspecified,
            Self::PointReading,
            Self::Polling,
            Self::DriverBuffer,
            Self::Gpm,
            Self::GpmContradicted,
            Self::Unavailable,
        ]
        .into_iter()
        .find(|method| *method as i64 == number)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sample {
    pub span: Span,
    /// `None` makes the sample invalid: it covers no time.
    pub utilization: Option<Utilization>,
    pub sm_activity: Option<Utilization>,
    pub tensor_activity: Option<Utilization>,
    pub memory_used_mib: Option<u32>,
    pub energy_joules: Option<u32>,
    pub method: Method,
}

impl Sample {
    pub fn new(span: Span, utilization: Option<Utilization>) -> Self {
        Self { span, utilization, ..Self::default() }
    }

    pub fn is_invalid(&self) -> bool {
        self.utilization.is_none() && self.method != Method::Unavailable
    }
}

/// What the sender of samples knows of their GPU.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Device {
    /// As NVML gives it, such as `NVIDIA H100 80GB HBM3`.
    pub product_name: Option<crate::Model>,
    pub serial: String,
    /// When a running collector found the GPU; `None` for a recording.
    pub found: Option<Instant>,
    /// If it is a MIG device.
    pub partition: Option<Partition>,
    /// In order of time.
    pub health: Vec<HealthReport>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HealthReport {
    /// When the fault or the healthy polls began.
    pub time: Instant,
    /// The evidence; `None` means healthy.
    pub fault: Option<String>,
}

/// The GPUs that a node's driver lists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Census {
    /// Otherwise, as in a guest, a GPU that is not listed may still be there.
    pub is_whole: bool,
    /// If given, its batch has a series for every MIG instance in its GPUs, but for these GPUs.
    pub unread_layouts: Option<Vec<GpuId>>,
    pub node: NodeId,
    pub time: Instant,
    pub gpus: Vec<GpuId>,
    /// All the pods that hold them, if the collector asks the kubelet and it answered.
    pub tenants: Option<Vec<Tenant>>,
}

/// One GPU's samples, in the order in which they were recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Series {
    pub gpu: GpuId,
    pub node: Option<NodeId>,
    pub device: Device,
    pub samples: Vec<Sample>,
}

impl Series {
    pub(crate) fn first_seen(&self) -> Option<Instant> {
        self.device.found.or_else(|| self.earliest_sample())
    }

    fn earliest_sample(&self) -> Option<Instant> {
        self.samples.iter().map(|sample| sample.span.start).min()
    }

    /// When it was back, if it shows that its device is there after it was taken to be `gone`.
    pub(crate) fn seen_since(&self, gone: Instant) -> Option<Instant> {
        let seen = self.device.found.max(self.earliest_sample()).filter(|seen| *seen >= gone)?;
        Some(self.device.found.map_or(seen, |found| found.max(gone)))
    }
}

/// The unit of delivery. Its stream and sequence identify it, so that it is counted once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub stream: StreamId,
    pub sequence: i64,
    pub series: Vec<Series>,
    pub census: Option<Census>,
    pub caveats: Vec<crate::facts::Caveat>,
    /// Who sent it, if that is known.
    pub actor: Option<Arc<str>>,
}

/// A reading weighted by time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mean {
    /// The time for which there was a reading.
    pub covered: Millis,
    /// Reading × milliseconds.
    pub sum: i128,
}

impl AddAssign for Mean {
    fn add_assign(&mut self, other: Self) {
        self.covered += other.covered;
        self.sum += other.sum;
    }
}

/// The samples of one GPU over some time, with every instant counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// These three are in basis points.
    pub utilization: Mean,
    pub sm_activity: Mean,
    pub tensor_activity: Mean,
    pub memory_used_mib: Mean,
    pub memory_peak_mib: u32,
    /// Its `sum` is in joules.
    pub energy: Mean,
    /// Samples without a valid utilization, counted where they start.
    pub invalid_count: u64,
    /// The time for which samples gave different utilizations.
    pub disputed: Millis,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.utilization += other.utilization;
        self.sm_activity += other.sm_activity;
        self.tensor_activity += other.tensor_activity;
        self.memory_used_mib += other.memory_used_mib;
        self.memory_peak_mib = self.memory_peak_mib.max(other.memory_peak_mib);
        self.energy += other.energy;
        self.invalid_count += other.invalid_count;
        self.disputed += other.disputed;
    }
}

/// Overlaps are settled for each measure apart: a sample without utilization may still hold energy.
#[derive(Clone, Copy)]
enum Measure {
    Utilization,
    SmActivity,
    TensorActivity,
    Memory,
    Energy,
}

impl Measure {
    const ALL: [Self; 5] =
        [Self::Utilization, Self::SmActivity, Self::TensorActivity, Self::Memory, Self::Energy];

    fn reading(self, sample: &Sample) -> Option<u32> {
        let points = |reading: Option<Utilization>| reading.map(|reading| reading.basis_points().into());
        match self {
            Self::Utilization => points(sample.utilization),
            Self::SmActivity => points(sample.sm_activity),
            Self::TensorActivity => points(sample.tensor_activity),
            Self::Memory => sample.memory_used_mib,
            Self::Energy => sample.energy_joules,
        }
    }

    fn count(self, reading: u32, whole: Span, part: Span, totals: &mut Totals) {
        let weighted = Mean { covered: part.length(), sum: i128::from(reading) * i128::from(part.length()) };
        match self {
            Self::Utilization => totals.utilization += weighted,
            Self::SmActivity => totals.sm_activity += weighted,
            Self::TensorActivity => totals.tensor_activity += weighted,
            Self::Memory => {
                totals.memory_used_mib += weighted;
                totals.memory_peak_mib = totals.memory_peak_mib.max(reading);
            }
            Self::Energy => {
                // A difference of running totals, so that the parts of a cut sample add up.
                let until = |end: Instant| {
                    i128::from(reading) * i128::from(end - whole.start) / i128::from(whole.length())
                };
                let sum = if part == whole { reading.into() } else { until(part.end) - until(part.start) };
                totals.energy += Mean { covered: part.length(), sum };
            }
        }
    }
}

impl Totals {
    /// Adds `samples`, given in the order recorded, to the totals of the sorted, disjoint `spans`.
    /// Where samples overlap, the one recorded first stands.
    pub fn accumulate(samples: &[Sample], spans: &[Span], totals: &mut [Self]) {
        let is_orderly = samples.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start);
        for measure in Measure::ALL {
            let mut covered = Covered::default();
            for sample in samples {
                let Some(reading) = measure.reading(sample) else { continue };
                let mut count = |standing: Span| {
                    for (index, part) in spread(standing, spans) {
                        measure.count(reading, sample.span, part, &mut totals[index]);
                    }
                };
                if is_orderly { count(sample.span) } else { covered.claim(sample.span, count) }
            }
        }
        if !is_orderly {
            for (index, part) in disputes(samples).iter().flat_map(|span| spread(span, spans)) {
                totals[index].disputed += part.length();
            }
        }
        for sample in samples.iter().filter(|sample| sample.is_invalid()) {
            for (index, _) in spread(Span::moment_before(sample.span.start + 1), spans) {
                totals[index].invalid_count += 1;
            }
        }
    }

    pub fn of(samples: &[Sample]) -> Self {
        let mut totals = [Self::default()];
        Self::accumulate(samples, &[Span::ALWAYS], &mut totals);
        totals[0]
    }
}

/// For each of `samples`, given in the order recorded, the time `within` for which its utilization stands.
pub fn counted_times(samples: &[Sample], within: Span) -> Vec<Millis> {
    let mut covered = Covered::default();
    let counted = |sample: &Sample| {
        let mut time = 0;
        if sample.utilization.is_some() {
            covered.claim(sample.span, |free| time += free.clip(within).length());
        }
        time
    };
    samples.iter().map(counted).collect()
}

/// Where valid samples overlap and differ.
fn disputes(samples: &[Sample]) -> SpanSet {
    let mut by_reading: BTreeMap<Utilization, Vec<Span>> = BTreeMap::new();
    for (reading, span) in samples.iter().filter_map(|it| Some((it.utilization?, it.span))) {
        by_reading.entry(reading).or_default().push(span);
    }
    let accounts: Vec<SpanSet> = by_reading.into_values().map(SpanSet::from_iter).collect();
    accounts.iter().flat_map(SpanSet::iter).map(|span| (span, 1)).collect::<Steps>().above(1)
}

/// The time that earlier samples have taken: starts mapped to ends.
#[derive(Default)]
struct Covered(BTreeMap<Instant, Instant>);

impl Covered {
    /// Takes `span`, and reports each part of it that was still free.
    fn claim(&mut self, span: Span, mut on_free: impl FnMut(Span)) {
        let mut merged = span;
        let mut free_until = span.end;
        while let Some((&start, &end)) =
            self.0.range(..=span.end).next_back().filter(|(_, end)| **end >= span.start)
        {
            if end < free_until {
                on_free(Span::new(end, free_until));
            }
            free_until = start;
            merged = merged.hull(Span::new(start, end));
            self.0.remove(&start);
        }
        if span.start < free_until {
            on_free(Span::new(span.start, free_until));
        }
        self.0.insert(merged.start, merged.end);
    }
}

/// A pod that holds a GPU or a MIG instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tenant {
    pub gpu: GpuId,
    /// For an instance, a whole share is the instance's own, and any other is of the whole GPU.
    pub share: Share,
    pub namespace: String,
    pub pod: String,
}
