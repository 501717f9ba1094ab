//! Finds the items whose spans overlap a given one, without going through them all.

use super::time::{Instant, Span};

/// Items in order of start, read as a binary tree in which each range's middle item is its root.
#[derive(Debug, Clone)]
pub(crate) struct SpanIndex<T> {
    items: Vec<(Span, T)>,
    /// For each item, the latest end in the range that it is the root of.
    latest_ends: Vec<Instant>,
}

impl<T> FromIterator<(Span, T)> for SpanIndex<T> {
    fn from_iter<I: IntoIterator<Item = (Span, T)>>(items: I) -> Self {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|(span, _)| span.start);
        let mut latest_ends = Vec::from_iter(items.iter().map(|(span, _)| span.end));
        spread_latest_end(&mut latest_ends);
        Self { items, latest_ends }
    }
}

/// Gives each root the latest end of its range, and returns that of the whole.
fn spread_latest_end(ends: &mut [Instant]) -> Instant {
    let (before, rest) = ends.split_at_mut(ends.len() / 2);
    let Some((root, after)) = rest.split_first_mut() else { return Instant::EPOCH };
    *root = spread_latest_end(before).max(spread_latest_end(after)).max(*root);
    *root
}

impl<T> SpanIndex<T> {
    /// The items that overlap `span`, in order of start.
    pub(crate) fn overlapping(&self, span: Span) -> Vec<&T> {
        let mut found = Vec::new();
        self.search(0..self.items.len(), span, &mut found);
        found
    }

    fn search<'a>(&'a self, range: std::ops::Range<usize>, span: Span, found: &mut Vec<&'a T>) {
        let root = range.start + range.len() / 2;
        if range.is_empty() || self.latest_ends[root] <= span.start {
            return;
        }
        self.search(range.start..root, span, found);
        let (own, item) = &self.items[root];
        if own.overlaps(span) {
            found.push(item);
        }
        if own.start < span.end {
            self.search(root + 1..range.end, span, found);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_finds_just_what_a_search_of_every_item_does() {
        let mut random = SmallRng::seed_from_u64(1);
        let mut span = || {
            let start = Instant::EPOCH + random.random_range(0..100);
            Span::new(start, start + random.random_range(0..6_i64).pow(3))
        };
        for count in 0..60 {
            let spans = Vec::from_iter((0..count).map(|_| span()));
            let index: SpanIndex<usize> = spans.iter().copied().zip(0..).collect();
            for asked in (0..30).map(|_| span()) {
                let mut found = Vec::from_iter(index.overlapping(asked).into_iter().copied());
                found.sort_unstable();
                assert_eq!(found, Vec::from_iter((0..count).filter(|at| spans[*at].overlaps(asked))));
            }
        }
    }
}
