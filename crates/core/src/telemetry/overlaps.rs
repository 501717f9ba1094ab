//! Samples that overlap: the one recorded first stands, and time on which they differ is disputed.

use std::collections::BTreeMap;

use super::samples::Sample;
use crate::values::{Instant, Millis, Span, SpanSet, Steps, Utilization};

/// For each of `samples`, given in the order recorded, the time `within` for which its utilization stands.
pub fn counted_times(samples: &[Sample], within: Span) -> Vec<Millis> {
    let mut covered = Covered::default();
    let mut times = Vec::with_capacity(samples.len());
    for sample in samples {
        let mut time = 0;
        if sample.utilization.is_some() {
            covered.claim(sample.span, |free| time += free.clip(within).length());
        }
        times.push(time);
    }
    times
}

/// The time in which valid samples overlap and give different utilizations.
pub(super) fn disputes(samples: &[Sample]) -> SpanSet {
    let mut by_reading: BTreeMap<Utilization, Vec<Span>> = BTreeMap::new();
    for sample in samples {
        if let Some(reading) = sample.utilization {
            by_reading.entry(reading).or_default().push(sample.span);
        }
    }

    // Each reading's spans are merged first, so that samples that agree count as one.
    let merged: Vec<SpanSet> = by_reading.into_values().map(SpanSet::from_iter).collect();
    let reading_count: Steps = merged.iter().flat_map(SpanSet::iter).map(|span| (span, 1)).collect();
    reading_count.above(1)
}

/// The time that earlier samples have taken: starts mapped to ends.
#[derive(Default)]
pub(super) struct Covered(BTreeMap<Instant, Instant>);

impl Covered {
    /// Takes `span`, and reports each part of it that was still free.
    pub(super) fn claim(&mut self, span: Span, mut on_free: impl FnMut(Span)) {
        let mut merged = span;
        let mut free_until = span.end;
        // Walks back through the taken spans that overlap or touch `span`, and merges them into it.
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
