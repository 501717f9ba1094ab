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

    /// From its first instant to its last.
    pub fn hull(&self) -> Option<Span> {
        Some(self.0.first()?.hull(*self.0.last()?))
    }

    pub fn encloses(&self, span: Span) -> bool {
        self.length_inside(span) == span.length()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn length(&self) -> Millis {
        self.iter().map(Span::length).sum()
    }

    /// The parts of `span` that are in the set.
    pub(crate) fn inside(&self, span: Span) -> impl Iterator<Item = Span> + '_ {
        let first = self.0.partition_point(|member| member.end <= span.start);
        self.0[first..].iter().map_while(move |member| member.overlap(span))
    }

    /// The parts of `span` that are not in the set.
    pub(crate) fn outside(&self, span: Span) -> impl Iterator<Item = Span> + '_ {
        let mut cursor = span.start;
        self.inside(span).chain([Span::new(span.end, span.end)]).filter_map(move |member| {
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

/// A sum of levels that each hold over a span; zero elsewhere.
#[derive(Debug, Clone, Default)]
pub struct Steps(Vec<(Instant, i64)>);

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
        for together in changes.chunk_by(|a, b| a.0 == b.0) {
            let change: i64 = together.iter().map(|(_, change)| change).sum();
            if change != 0 {
                level += change;
                steps.push((together[0].0, level));
            }
        }
        Self(steps)
    }
}

impl Steps {
    pub fn at(&self, instant: Instant) -> i64 {
        let after = self.0.partition_point(|(since, _)| *since <= instant);
        after.checked_sub(1).map_or(0, |index| self.0[index].1)
    }

    /// The instants strictly inside `span` at which the level changes.
    pub fn edges(&self, span: Span) -> impl Iterator<Item = Instant> + '_ {
        let first = self.0.partition_point(|(since, _)| *since <= span.start);
        self.0[first..].iter().map(|(since, _)| *since).take_while(move |since| *since < span.end)
    }

    /// The level, taken as share units, × time.
    pub(crate) fn time_in(&self, span: Span) -> GpuTime {
        let first = self.0.partition_point(|(since, _)| *since <= span.start).saturating_sub(1);
        (self.0[first..].windows(2))
            .take_while(|pair| pair[0].0 < span.end)
            .map(|pair| GpuTime::new(pair[0].1, Span::new(pair[0].0, pair[1].0).clip(span).length()))
            .sum()
    }

    /// The stretches of `span` with one level above zero each.
    pub(crate) fn pieces(&self, span: Span) -> impl Iterator<Item = (Span, i64)> {
        cut(span, self.edges(span))
            .into_iter()
            .map(|it| (it, self.at(it.start)))
            .filter(|(_, level)| *level > 0)
    }

    pub(crate) fn above(&self, threshold: i64) -> SpanSet {
        self.0
            .windows(2)
            .filter(|pair| pair[0].1 > threshold)
            .map(|pair| Span::new(pair[0].0, pair[1].0))
            .collect()
    }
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
