//! A cost or a quantity that accrues at many paces, added up over time, so that any span's takes two lookups.

use std::collections::BTreeMap;

use crate::values::exact::{self, Exact};
use crate::values::{Instant, Span};

/// From `since` on, the value grows by `pace` in each millisecond.
struct Change {
    since: Instant,
    pace: Exact,
    value_before: Exact,
}

impl Change {
    fn value_until(&self, instant: Instant) -> Exact {
        &self.value_before + &self.pace * exact::whole((instant - self.since).into())
    }
}

/// The changes of pace, in order of time.
pub(super) struct RunningValue(Vec<Change>);

impl RunningValue {
    /// Each of `paces` is what accrues in each millisecond of its span.
    pub(super) fn new(paces: impl Iterator<Item = (Span, Exact)>) -> Self {
        let mut differences: BTreeMap<Instant, Exact> = BTreeMap::new();
        for (span, pace) in paces {
            *differences.entry(span.start).or_default() += &pace;
            *differences.entry(span.end).or_default() -= pace;
        }

        let mut changes: Vec<Change> = Vec::with_capacity(differences.len());
        for (since, difference) in differences {
            changes.push(match changes.last() {
                Some(last) => {
                    Change { since, pace: &last.pace + difference, value_before: last.value_until(since) }
                }
                None => Change { since, pace: difference, value_before: exact::zero() },
            });
        }
        Self(changes)
    }

    pub(super) fn value_in(&self, span: Span) -> Exact {
        let value_until = |instant: Instant| {
            let begun = &self.0[..self.0.partition_point(|change| change.since <= instant)];
            begun.last().map_or_else(exact::zero, |change| change.value_until(instant))
        };
        value_until(span.end) - value_until(span.start)
    }
}
