//! Sets of instants, and quantities that change in steps.

use super::quantity::GpuTime;
use super::time::{Instant, Millis, Span};

/// Sorted spans that neither overlap nor touch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SpanSet(Vec<Span>);

impl FromIterator<Span> for SpanSet {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().filter(|span| !span.is_empty()).collect();
        spans.sort_unstable();
        spans.dedup_by(|later, kept| {
            let joins = later.start <= kept.end;
            if joins {
                kept.end = kept.end.max(later.end);
            }
            joins
        });
        Self(spans)
    }
}

impl SpanSet {
    pub fn iter(&self) -> impl Iterator<Item = Span> + '_ {
        self.0.iter().copied()
    }

    /// The span from the set's first instant to its last, or `None` if the set is empty.
    pub fn hull(&self) -> Option<Span> {
        Some(self.0.first()?.hull(*self.0.last()?))
    }

    pub fn encloses(&self, span: Span) -> bool {
        self.length_inside(span) == span.length()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn length(&self) -> Millis {
        self.iter().map(Span::length).sum()
    }

    /// The whole of the span that holds `instant`, if one does.
    pub(crate) fn member_at(&self, instant: Instant) -> Option<Span> {
        let first = self.0.partition_point(|member| member.end <= instant);
        self.0.get(first).copied().filter(|member| member.contains(instant))
    }

    /// The parts of `span` that are in the set.
    pub(crate) fn inside(&self, span: Span) -> impl Iterator<Item = Span> + '_ {
        let first = self.0.partition_point(|member| member.end <= span.start);
        self.0[first..].iter().map_while(move |member| member.overlap(span))
    }

    /// The parts of `span` that are not in the set.
    pub(crate) fn outside(&self, span: Span) -> impl Iterator<Item = Span> + '_ {
        // An empty member at the end of `span` closes the last gap.
        let members = self.inside(span).chain([Span::new(span.end, span.end)]);
        let mut cursor = span.start;
        members.filter_map(move |member| {
            let gap = Span::new(cursor, member.start);
            cursor = member.end;
            (!gap.is_empty()).then_some(gap)
        })
    }

    pub fn length_inside(&self, span: Span) -> Millis {
        self.inside(span).map(Span::length).sum()
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.iter().flat_map(|span| other.outside(span)).collect()
    }
}

/// A step function of time: the sum of levels that each hold over a span, and zero elsewhere.
#[derive(Debug, Clone, Default)]
pub struct Steps(Vec<Step>);

/// The level that holds from `since` until the next step. The last step's level is zero.
#[derive(Debug, Clone)]
struct Step {
    since: Instant,
    level: i64,
    /// The GPU time of all earlier steps, so that any span's time takes two lookups.
    time_before: GpuTime,
}

impl Step {
    /// The GPU time from the first step to `instant`, which lies within this one.
    fn time_until(&self, instant: Instant) -> GpuTime {
        self.time_before + GpuTime::new(self.level, instant - self.since)
    }
}

impl FromIterator<(Span, i64)> for Steps {
    fn from_iter<I: IntoIterator<Item = (Span, i64)>>(levels: I) -> Self {
        let mut changes: Vec<(Instant, i64)> = levels
            .into_iter()
            .filter(|(span, _)| !span.is_empty())
            .flat_map(|(span, level)| [(span.start, level), (span.end, -level)])
            .collect();
        changes.sort_unstable();

        let mut steps = Vec::new();
        let mut level = 0;
        for simultaneous in changes.chunk_by(|(time, _), (next_time, _)| time == next_time) {
            let change: i64 = simultaneous.iter().map(|(_, change)| change).sum();
            if change != 0 {
                let (since, _) = simultaneous[0];
                level += change;
                let time_before = steps.last().map_or(GpuTime::ZERO, |last: &Step| last.time_until(since));
                steps.push(Step { since, level, time_before });
            }
        }
        Self(steps)
    }
}

impl Steps {
    /// The level at `instant`.
    pub fn at(&self, instant: Instant) -> i64 {
        let after = self.0.partition_point(|step| step.since <= instant);
        after.checked_sub(1).map_or(0, |index| self.0[index].level)
    }

    /// The instants strictly inside `span` at which the level changes.
    pub fn edges(&self, span: Span) -> impl Iterator<Item = Instant> + '_ {
        let first = self.0.partition_point(|step| step.since <= span.start);
        self.0[first..].iter().map(|step| step.since).take_while(move |since| *since < span.end)
    }

    /// The GPU time within `span`, taking each level as a number of share units.
    pub(crate) fn time_in(&self, span: Span) -> GpuTime {
        let time_until = |instant: Instant| {
            let begun = &self.0[..self.0.partition_point(|step| step.since <= instant)];
            begun.last().map_or(GpuTime::ZERO, |step| step.time_until(instant))
        };
        if span.is_empty() { GpuTime::ZERO } else { time_until(span.end) - time_until(span.start) }
    }

    /// Cuts `span` wherever the level changes, and gives the pieces whose level is above zero.
    pub(crate) fn pieces(&self, span: Span) -> impl Iterator<Item = (Span, i64)> {
        cut(span, self.edges(span))
            .into_iter()
            .map(|piece| (piece, self.at(piece.start)))
            .filter(|(_, level)| *level > 0)
    }

    /// The time in which the level is above `threshold`.
    pub(crate) fn above(&self, threshold: i64) -> SpanSet {
        stretches(&self.0).filter(|(_, level)| *level > threshold).map(|(stretch, _)| stretch).collect()
    }
}

/// The span from each step to the next, with its level.
fn stretches(steps: &[Step]) -> impl Iterator<Item = (Span, i64)> {
    steps.windows(2).map(|pair| (Span::new(pair[0].since, pair[1].since), pair[0].level))
}

/// Cuts `span` at each of `edges` that falls inside it.
pub fn cut(span: Span, edges: impl IntoIterator<Item = Instant>) -> Vec<Span> {
    if span.is_empty() {
        return Vec::new();
    }
    let mut edges: Vec<Instant> = edges.into_iter().filter(|edge| span.contains(*edge)).collect();
    edges.extend([span.start, span.end]);
    edges.sort_unstable();
    edges.dedup();
    edges.windows(2).map(|pair| Span::new(pair[0], pair[1])).collect()
}

/// Each of the sorted, disjoint `buckets` that `span` reaches: its index and the shared part.
pub(crate) fn spread(span: Span, buckets: &[Span]) -> impl Iterator<Item = (usize, Span)> + '_ {
    let first = buckets.partition_point(|bucket| bucket.end <= span.start);
    (first..buckets.len())
        .take_while(move |index| buckets[*index].start < span.end)
        .filter_map(move |index| Some((index, buckets[index].overlap(span)?)))
}
