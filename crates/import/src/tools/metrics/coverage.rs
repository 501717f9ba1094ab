//! The time that a device's samples already cover, so that each instant is given out once.

use gpuledger_core::{Instant, Millis, Span};

/// Older spans are forgotten. Their time may then be covered again, and the ledger counts it once.
const SPANS_KEPT: usize = 64;

/// Sorted spans that neither overlap nor touch.
#[derive(Debug, Clone, Default)]
pub(super) struct Coverage(Vec<Span>);

impl Coverage {
    /// The parts of `span` that are not covered.
    pub(super) fn free(&self, span: Span) -> Vec<Span> {
        let mut free = Vec::new();
        let mut cursor = span.start;
        let later = &self.0[self.0.partition_point(|known| known.end <= span.start)..];
        for known in later.iter().take_while(|known| known.start < span.end) {
            if cursor < known.start {
                free.push(Span::new(cursor, known.start));
            }
            cursor = known.end;
        }
        if cursor < span.end {
            free.push(Span::new(cursor, span.end));
        }
        free
    }

    /// Covers `span`, and returns the parts of it that were free.
    pub(super) fn claim(&mut self, span: Span) -> Vec<Span> {
        let free = self.free(span);
        if !free.is_empty() {
            let first = self.0.partition_point(|known| known.end < span.start);
            let after = self.0.partition_point(|known| known.start <= span.end);
            let merged = self.0[first..after].iter().copied().fold(span, Span::hull);
            self.0.splice(first..after, [merged]);
        }
        free
    }

    /// `span`, stretched over the sliver that the jitter of scrapes would leave on either side of it.
    pub(super) fn snapped(&self, span: Span, usual: Millis) -> Span {
        let start = self.end_before(span.start).filter(|end| span.start - *end <= usual / 2);
        let next =
            self.0.get(self.0.partition_point(|known| known.start < span.end)).map(|known| known.start);
        Span::new(
            start.unwrap_or(span.start),
            next.filter(|next| *next - span.end <= usual / 10).unwrap_or(span.end),
        )
    }

    /// The end of the last span that ends by `time`.
    pub(super) fn end_before(&self, time: Instant) -> Option<Instant> {
        Some(self.0[..self.0.partition_point(|known| known.end <= time)].last()?.end)
    }

    /// How much of `span` is covered.
    pub(super) fn length_inside(&self, span: Span) -> Millis {
        span.length() - self.free(span).into_iter().map(Span::length).sum::<Millis>()
    }

    pub(super) fn trim(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(SPANS_KEPT));
    }
}
