//! Groups the parts of a scan by time. Samples are decoded only where a boundary cuts a block or blocks overlap.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::FactName;
use gpuledger_core::{Span, Totals};

use super::scan::{Content, Part, Scan};
use crate::codec::{Rows, span_of};
use crate::error::{Error, Result};
use crate::position::Position;

/// Samples that a search has found, which share no time with any others that it finds.
pub(super) enum Found<'a> {
    /// A run or a block that stands alone, and lies within the span with this index.
    Whole(&'a Part, usize),
    /// Decoded rows, in the order recorded. Some may be outside the spans.
    Cut(Rows),
}

impl Found<'_> {
    /// Adds the samples to the totals of `spans`, which are those that were searched.
    pub(super) fn add_to(&self, spans: &[Span], totals: &mut [Totals]) {
        match self {
            Self::Whole(part, index) => totals[*index] += part.summary.totals,
            Self::Cut(rows) => rows.accumulate(spans, totals),
        }
    }
}

/// Widens the hull of `import` to take in `span`.
fn widen(hulls: &mut BTreeMap<Option<FactName>, Span>, import: Option<FactName>, span: Span) {
    hulls.entry(import).and_modify(|known| *known = known.hull(span)).or_insert(span);
}

/// Groups parts whose spans overlap, directly or through others. Gives the length of each group.
fn cluster(parts: &mut [Part]) -> Vec<usize> {
    if !parts.is_sorted_by_key(|part| part.summary.span.start) {
        parts.sort_by_cached_key(|part| part.summary.span.start);
    }
    let mut lengths: Vec<usize> = Vec::with_capacity(parts.len());
    let mut latest_end = None;
    for span in parts.iter().map(|part| part.summary.span) {
        match lengths.last_mut().filter(|_| latest_end > Some(span.start)) {
            Some(length) => *length += 1,
            None => lengths.push(1),
        }
        latest_end = latest_end.max(Some(span.end));
    }
    lengths
}

/// The first of the sorted `spans` that `span` overlaps.
pub(super) fn first_reached(span: Span, spans: &[Span]) -> Option<usize> {
    let index = spans.partition_point(|other| other.end <= span.start);
    spans.get(index).filter(|other| other.start < span.end).map(|_| index)
}

/// The cluster as one whole, if it is a single part that has totals and lies within one of `spans`.
fn whole<'p>(cluster: &'p [Part], spans: &[Span]) -> Option<Found<'p>> {
    let [part] = cluster else { return None };
    let index =
        first_reached(part.summary.span, spans).filter(|index| spans[*index].encloses(part.summary.span))?;
    part.has_totals().then_some(Found::Whole(part, index))
}

impl Scan<'_> {
    /// Hands over all that the sorted, disjoint `spans` reach, in lots that share no time.
    pub(super) fn find<E: From<Error>>(
        &self,
        spans: &[Span],
        mut take: impl FnMut(Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let Some(hull) = spans.iter().copied().reduce(Span::hull) else { return Ok(()) };
        let is_reached = |span: Span| first_reached(span, spans).is_some();
        let mut runs = self.runs(hull)?;
        runs.retain(|run| is_reached(run.summary.span));
        let lengths = cluster(&mut runs);

        let mut runs = runs.into_iter();
        let mut blocks = Vec::new();
        for length in lengths {
            if let Some(found) = whole(&runs.as_slice()[..length], spans) {
                take(found)?;
                runs.next();
                continue;
            }

            // These runs overlap or are cut, so their blocks are clustered in turn.
            for run in runs.by_ref().take(length) {
                self.add_blocks(run, is_reached, &mut blocks)?;
            }
            let mut start = 0;
            for length in cluster(&mut blocks) {
                let overlapping = &mut blocks[start..start + length];
                match whole(overlapping, spans) {
                    Some(found) => take(found)?,
                    None => take(Found::Cut(self.merged_rows(overlapping)?))?,
                }
                start += length;
            }
            blocks.clear();
        }
        Ok(())
    }

    /// The span from the GPU's first sample to its last. The first and the last catalog mostly settle that,
    /// so they are read first, and those between can be skipped.
    pub(super) fn extent(&self) -> Result<Option<Span>> {
        let mut parts = self.logged(|_| true)?;
        let mut extent = None;
        let (first, later) = self.layout.catalogs.split_at(self.layout.catalogs.len().min(1));
        for catalog in first.iter().chain(later.iter().rev()) {
            extent = parts.drain(..).map(|part| part.summary.span).chain(extent).reduce(Span::hull);
            if extent.is_none_or(|known| !known.encloses(catalog.span)) {
                self.sealed(catalog, Span::ALWAYS, |import| self.stands(import), &mut parts)?;
            }
        }
        Ok(parts.iter().map(|part| part.summary.span).chain(extent).reduce(Span::hull))
    }

    pub(super) fn late_spans(
        &self,
        since: Position,
        imports: &BTreeSet<FactName>,
    ) -> Result<BTreeMap<Option<FactName>, Span>> {
        let mut parts = self.logged(|summary| summary.last_position > since)?;
        for catalog in &self.layout.catalogs {
            let mut imported = catalog.segments.iter().filter_map(|segment| segment.import.as_ref());
            if catalog.last_position > since
                || (!imports.is_empty() && imported.any(|import| imports.contains(import)))
            {
                self.sealed(catalog, Span::ALWAYS, |import| imports.contains(import), &mut parts)?;
            }
        }

        let mut by_import = BTreeMap::new();
        while let Some(part) = parts.pop() {
            let import = match &part.content {
                Content::Table(stored) | Content::Block(stored) => {
                    self.layout.segments[stored.segment].import.clone()
                }
                _ => None,
            };
            match part.content {
                _ if import.is_some() || part.summary.first_position > since => {
                    widen(&mut by_import, import, part.summary.span)
                }
                _ if part.summary.last_position <= since => {}
                Content::Table(_) => self.add_blocks(part, |_| true, &mut parts)?,
                _ => {
                    let rows = self.placed_rows(&part)?.into_iter().filter(|(position, _)| *position > since);
                    if let Some(span) = rows.map(|(_, row)| span_of(&row)).reduce(Span::hull) {
                        widen(&mut by_import, None, span);
                    }
                }
            }
        }
        Ok(by_import)
    }
}
