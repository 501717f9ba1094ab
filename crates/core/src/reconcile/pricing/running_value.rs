//! A cost or a quantity that accrues at many paces, added up over time, so that any span's takes two lookups.

use std::collections::BTreeMap;

use num_traits::{FromPrimitive, NumAssignRef, NumRef};

use crate::values::{Instant, Span};

/// A number that loses nothing in sums and products.
pub(super) trait Number: Default + Clone + NumRef + NumAssignRef + FromPrimitive {}

impl<N: Default + Clone + NumRef + NumAssignRef + FromPrimitive> Number for N {}

/// From `since` on, the value grows by `pace` in each millisecond.
struct Change<N> {
    since: Instant,
    pace: N,
    value_before: N,
}

impl<N: Number> Change<N> {
    fn value_until(&self, instant: Instant) -> N {
        N::from_i64(instant - self.since).unwrap_or_default() * &self.pace + &self.value_before
    }
}

/// The changes of pace, in order of time.
pub(super) struct RunningValue<N>(Vec<Change<N>>);

impl<N: Number> RunningValue<N> {
    /// Each of `paces` is what accrues in each millisecond of its span.
    pub(super) fn new(paces: impl Iterator<Item = (Span, N)>) -> Self {
        let mut differences: BTreeMap<Instant, N> = BTreeMap::new();
        for (span, pace) in paces {
            *differences.entry(span.start).or_default() += &pace;
            *differences.entry(span.end).or_default() -= pace;
        }

        let mut changes: Vec<Change<N>> = Vec::with_capacity(differences.len());
        for (since, difference) in differences {
            changes.push(match changes.last() {
                Some(last) => {
                    Change { since, pace: difference + &last.pace, value_before: last.value_until(since) }
                }
                None => Change { since, pace: difference, value_before: N::zero() },
            });
        }
        Self(changes)
    }

    pub(super) fn value_in(&self, span: Span) -> N {
        let value_until = |instant: Instant| {
            let begun = &self.0[..self.0.partition_point(|change| change.since <= instant)];
            begun.last().map_or_else(N::zero, |change| change.value_until(instant))
        };
        value_until(span.end) - value_until(span.start)
    }
}
