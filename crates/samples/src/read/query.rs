//! Answers reconciliation's questions from stored totals, and decodes samples only where a
//! boundary cuts a block or two accounts overlap.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, Instant, News, Sample, Span, SpanSet, Telemetry, TelemetryError, Totals};
use rayon::prelude::*;

use crate::blocks::{Rows, from_row, span_of};
use crate::parts::{Content, Finder, Part};
use crate::{Error, Position, Result, Snapshot};

type Answer<T> = std::result::Result<T, TelemetryError>;

pub(crate) enum Found<'a> {
    /// A run or a block that stands alone, and lies within the span with this index.
    Whole(&'a Part, usize),
    /// In the order recorded. Some may be outside the spans.
    Cut(Rows),
}

/// Fewer are done before another thread has woken.
const SHARED_READS_MIN: usize = 32;

impl Telemetry for Snapshot<'_> {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Answer<Vec<Totals>> {
        let mut totals = vec![Totals::default(); spans.len()];
        Finder::new(self, gpu).find(spans, |found| {
            match found {
                Found::Whole(part, index) => totals[index] += part.summary.totals,
                Found::Cut(rows) => rows.accumulate(spans, &mut totals),
            }
            Ok::<(), Error>(())
        })?;
        Ok(totals)
    }

    fn totals_of_each(&self, asked: &[(&GpuId, &[Span])]) -> Answer<Vec<Vec<Totals>>> {
        let read = |(gpu, spans): &(&GpuId, &[Span])| self.totals(gpu, spans);
        // On the pool's own threads, other contracts keep the cores busy.
        if asked.len() < SHARED_READS_MIN || rayon::current_thread_index().is_some() {
            return asked.iter().map(read).collect();
        }
        asked.par_iter().map(read).collect()
    }

    fn extent(&self, gpu: &GpuId) -> Answer<Option<Span>> {
        Ok(Finder::new(self, gpu)
            .extent()?
            .into_iter()
            .chain(self.staged.get(gpu).copied())
            .reduce(Span::hull))
    }

    /// A previewed import's values are not known, so it is taken to cover its whole extent.
    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Answer<Vec<Span>> {
        let (finder, mut spans) = (Finder::new(self, gpu), Vec::from_iter(self.staged.get(gpu).copied()));
        let mut parts = finder.runs(within.hull().unwrap_or_default())?;
        while let Some(part) = parts.pop() {
            let span = part.summary.span;
            match part.content {
                _ if part.has_totals() && part.summary.totals.utilization.covered == span.length() => {
                    spans.push(span)
                }
                Content::Table(_) => finder.add_blocks(part, |_| true, &mut parts)?,
                _ => spans.extend(
                    finder
                        .rows(&part)?
                        .iter()
                        .map(from_row)
                        .filter(|it| it.utilization.is_some())
                        .map(|it| it.span),
                ),
            }
        }
        Ok(spans)
    }

    /// One span for each import, from its first new sample to its last. A close commits to these,
    /// and anything finer would change when samples are sealed into blocks.
    fn news(&self, gpu: &GpuId, position: Position, imports: &BTreeSet<FactName>) -> Answer<Vec<News>> {
        let mut by_import = Finder::new(self, gpu).news(position, imports)?;
        if let Some(staged) = self.staged.get(gpu) {
            widen(&mut by_import, None, *staged);
        }
        Ok(by_import.into_iter().map(|(import, span)| News { span, import }).collect())
    }
}

impl Snapshot<'_> {
    /// The end of the samples that came live, and not in an import. The epoch if there are none.
    pub fn streamed_until(&self, gpu: &GpuId) -> Result<Instant> {
        let streamed = Finder::new(self, gpu).news(0, &BTreeSet::new())?;
        Ok(streamed.get(&None).map_or(Instant::EPOCH, |span| span.end))
    }

    /// Hands over the samples that reach into `span`, as recorded, in lots that share no time.
    pub fn samples<E: From<Error>>(
        &self,
        gpu: &GpuId,
        span: Span,
        mut take: impl FnMut(Vec<Sample>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let finder = Finder::new(self, gpu);
        let mut take =
            |rows: Rows| take(rows.iter().map(from_row).filter(|it| it.span.overlaps(span)).collect());
        finder.find(&[span], |found| match found {
            Found::Cut(rows) => take(rows),
            Found::Whole(part, _) => {
                let mut blocks = Vec::new();
                finder.add_blocks(part.clone(), |_| true, &mut blocks)?;
                blocks.iter().try_for_each(|block| take(finder.rows(block)?))
            }
        })
    }
}

impl From<Error> for TelemetryError {
    fn from(error: Error) -> Self {
        if error.is_of_disk() || matches!(error, Error::Archive(_)) {
            Self::Unreachable(error.to_string())
        } else {
            Self::Damaged(error.to_string())
        }
    }
}

fn widen(hulls: &mut BTreeMap<Option<FactName>, Span>, import: Option<FactName>, span: Span) {
    hulls.entry(import).and_modify(|known| *known = known.hull(span)).or_insert(span);
}

/// Groups parts whose spans overlap, directly or through others. Gives the length of each group.
fn cluster(parts: &mut [Part]) -> Vec<usize> {
    if !parts.is_sorted_by_key(|part| part.summary.span.start) {
        parts.sort_by_cached_key(|part| part.summary.span.start);
    }
    let (mut lengths, mut reach): (Vec<usize>, _) = (Vec::with_capacity(parts.len()), None);
    for span in parts.iter().map(|part| part.summary.span) {
        match lengths.last_mut().filter(|_| reach > Some(span.start)) {
            Some(length) => *length += 1,
            None => lengths.push(1),
        }
        reach = reach.max(Some(span.end));
    }
    lengths
}

/// The first of the sorted `spans` that `span` overlaps.
pub(crate) fn first_reached(span: Span, spans: &[Span]) -> Option<usize> {
    let index = spans.partition_point(|it| it.end <= span.start);
    spans.get(index).filter(|it| it.start < span.end).map(|_| index)
}

fn whole<'p>(cluster: &'p [Part], spans: &[Span]) -> Option<Found<'p>> {
    let [part] = cluster else { return None };
    let index =
        first_reached(part.summary.span, spans).filter(|it| spans[*it].encloses(part.summary.span))?;
    part.has_totals().then_some(Found::Whole(part, index))
}

impl Finder<'_> {
    /// Hands over all that the sorted, disjoint `spans` reach, in lots that share no time.
    pub(crate) fn find<E: From<Error>>(
        &self,
        spans: &[Span],
        mut take: impl FnMut(Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let Some(hull) = spans.iter().copied().reduce(Span::hull) else { return Ok(()) };
        let is_reached = |span: Span| first_reached(span, spans).is_some();
        let (mut runs, mut blocks) = (self.runs(hull)?, Vec::new());
        runs.retain(|run| is_reached(run.summary.span));
        let (lengths, mut runs) = (cluster(&mut runs), runs.into_iter());
        for length in lengths {
            if let Some(found) = whole(&runs.as_slice()[..length], spans) {
                take(found)?;
                runs.next();
                continue;
            }
            runs.by_ref().take(length).try_for_each(|run| self.add_blocks(run, is_reached, &mut blocks))?;
            let mut start = 0;
            for length in cluster(&mut blocks) {
                let alike = &mut blocks[start..start + length];
                match whole(alike, spans) {
                    Some(found) => take(found)?,
                    None => take(Found::Cut(self.merged_rows(alike)?))?,
                }
                start += length;
            }
            blocks.clear();
        }
        Ok(())
    }

    /// The first and the last catalog mostly settle it, and those between need not be read.
    fn extent(&self) -> Result<Option<Span>> {
        let mut parts = self.logged(|_| true)?;
        let mut extent = None;
        let (ends, between) = self.store.catalogs.split_at(self.store.catalogs.len().min(1));
        for catalog in ends.iter().chain(between.iter().rev()) {
            extent = parts.drain(..).map(|it| it.summary.span).chain(extent).reduce(Span::hull);
            if extent.is_none_or(|known| !known.encloses(catalog.span)) {
                self.sealed(catalog, Span::ALWAYS, |import| self.stands(import), &mut parts)?;
            }
        }
        Ok(parts.iter().map(|it| it.summary.span).chain(extent).reduce(Span::hull))
    }

    fn news(
        &self,
        since: Position,
        imports: &BTreeSet<FactName>,
    ) -> Result<BTreeMap<Option<FactName>, Span>> {
        let (mut parts, mut by_import) = (self.logged(|it| it.last_position > since)?, BTreeMap::new());
        for catalog in &self.store.catalogs {
            let mut imported = catalog.segments.iter().filter_map(|it| it.import.as_ref());
            if catalog.last_position > since
                || (!imports.is_empty() && imported.any(|it| imports.contains(it)))
            {
                self.sealed(catalog, Span::ALWAYS, |import| imports.contains(import), &mut parts)?;
            }
        }
        while let Some(part) = parts.pop() {
            let import = match &part.content {
                Content::Table(it) | Content::Block(it) => self.store.segments[it.segment].import.clone(),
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
                    rows.map(|(_, row)| span_of(&row))
                        .reduce(Span::hull)
                        .into_iter()
                        .for_each(|it| widen(&mut by_import, None, it));
                }
            }
        }
        Ok(by_import)
    }
}
