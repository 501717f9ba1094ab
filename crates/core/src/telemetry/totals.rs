//! Adds samples up over spans of time.

use std::ops::AddAssign;

use super::overlaps::{Covered, disputes};
use super::samples::Sample;
use crate::values::{Instant, Millis, Span, Utilization, spread};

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
    /// Utilization, SM activity and tensor activity are in basis points.
    pub utilization: Mean,
    pub sm_activity: Mean,
    pub tensor_activity: Mean,
    pub memory_used_mib: Mean,
    pub memory_peak_mib: u32,
    /// Unlike the others, this `sum` is not weighted by time: it is in joules.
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

/// One of the things that a sample measures. Overlaps are settled for each measure separately, because a
/// sample without utilization may still hold energy.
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

    /// Adds to `totals` what falls in `part` of a sample whose span is `whole`.
    #[inline(always)]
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
        // Samples that follow each other cannot overlap, so nothing has to be settled between them.
        let is_sequential = samples.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start);
        for measure in Measure::ALL {
            let mut covered = Covered::default();
            for sample in samples {
                let Some(reading) = measure.reading(sample) else { continue };
                let mut count = |standing: Span| {
                    for (index, part) in spread(standing, spans) {
                        measure.count(reading, sample.span, part, &mut totals[index]);
                    }
                };
                if is_sequential { count(sample.span) } else { covered.claim(sample.span, count) }
            }
        }

        if !is_sequential {
            for (index, part) in disputes(samples).iter().flat_map(|span| spread(span, spans)) {
                totals[index].disputed += part.length();
            }
        }

        for sample in samples.iter().filter(|sample| sample.is_invalid()) {
            let first_millisecond = Span::moment_before(sample.span.start + 1);
            for (index, _) in spread(first_millisecond, spans) {
                totals[index].invalid_count += 1;
            }
        }
    }

    /// Adds the `part` of a sample that overlaps no other.
    pub fn add_part(&mut self, sample: &Sample, part: Span) {
        for measure in Measure::ALL {
            if let Some(reading) = measure.reading(sample) {
                measure.count(reading, sample.span, part, self);
            }
        }
        self.invalid_count += u64::from(sample.is_invalid() && part.start == sample.span.start);
    }

    /// The totals of `samples` over all time.
    pub fn of(samples: &[Sample]) -> Self {
        let mut totals = [Self::default()];
        Self::accumulate(samples, &[Span::ALWAYS], &mut totals);
        totals[0]
    }
}
