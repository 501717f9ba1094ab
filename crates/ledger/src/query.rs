//! Answers reconciliation's questions from stored totals, and decodes samples only where a
//! boundary cuts a block or two accounts overlap.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use gpuledger_api::store::{BlockTable, Extent, Receipts};
use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, News, Sample, Span, SpanSet, Telemetry, TelemetryError, Totals};

use crate::blocks::{Summary, from_row, hull};
use crate::state::SegmentInfo;
use crate::{Error, Position, Result, Snapshot};

/// Where a run is stored.
pub(crate) struct Source {
    pub(crate) segment: Arc<SegmentInfo>,
    receipts: Option<Receipts>,
}

pub(crate) enum Content {
    Run(Rc<Source>, Option<Extent>),
    Block(Rc<Source>, Option<Extent>),
    /// From the sample logs, already cut off at the snapshot's position.
    Samples(Vec<(Position, Sample)>),
}

/// Some of one GPU's samples. Among samples of one position, a lower `order` was recorded first.
pub(crate) struct Part {
    summary: Summary,
    order: (usize, usize),
    pub(crate) content: Content,
}

pub(crate) enum Found<'a> {
    /// A run or a block that stands alone, and lies within the span with this index.
    Whole(&'a Part, usize),
    /// In the order recorded. Some may be outside the spans.
    Cut(Vec<Sample>),
}

impl Telemetry for Snapshot<'_> {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> std::result::Result<Vec<Totals>, TelemetryError> {
        self.add_up(gpu, spans).map_err(unreadable)
    }

    fn extent(&self, gpu: &GpuId) -> std::result::Result<Option<Span>, TelemetryError> {
        self.stored_extent(gpu)
            .map(|stored| stored.into_iter().chain(self.staged.get(gpu).copied()).reduce(Span::hull))
            .map_err(unreadable)
    }

    /// A previewed import's values are not known, so it is taken to cover its whole extent.
    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> std::result::Result<Vec<Span>, TelemetryError> {
        let mut spans: Vec<Span> = self.staged.get(gpu).copied().into_iter().collect();
        let is_whole = |summary: &Summary| summary.totals.utilization.covered == summary.span.length();
        let is_seen = |summary: &Summary| summary.last_position <= self.position;
        let valid = |(_, sample): (Position, Sample)| sample.utilization.map(|_| sample.span);
        for run in self.runs(gpu, within.hull().unwrap_or_default()).map_err(unreadable)? {
            self.gather(run, &|it| is_whole(it) && is_seen(it), &valid, &mut spans).map_err(unreadable)?;
        }
        Ok(spans)
    }

    fn news(
        &self,
        gpu: &GpuId,
        position: Position,
        imports: &BTreeSet<FactName>,
    ) -> std::result::Result<Vec<News>, TelemetryError> {
        self.stored_news(gpu, position, imports).map_err(unreadable)
    }
}

fn unreadable(error: Error) -> TelemetryError {
    TelemetryError(error.to_string())
}

/// Groups parts whose spans overlap, directly or through others.
fn clusters(mut parts: Vec<Part>) -> Vec<Vec<Part>> {
    parts.sort_by_key(|part| part.summary.span.start);
    let mut clusters: Vec<Vec<Part>> = Vec::new();
    let mut reach = None;
    for part in parts {
        let span = part.summary.span;
        match clusters.last_mut().filter(|_| reach > Some(span.start)) {
            Some(cluster) => cluster.push(part),
            None => clusters.push(vec![part]),
        }
        reach = reach.max(Some(span.end));
    }
    clusters
}

/// The first of the sorted `spans` that `span` overlaps.
pub(crate) fn first_reached(span: Span, spans: &[Span]) -> Option<usize> {
    let index = spans.partition_point(|it| it.end <= span.start);
    spans.get(index).filter(|it| it.start < span.end).map(|_| index)
}

impl Snapshot<'_> {
    fn add_up(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>> {
        let mut totals = vec![Totals::default(); spans.len()];
        self.find(gpu, spans, |found| {
            match found {
                Found::Whole(part, index) => totals[index] += part.summary.totals,
                Found::Cut(samples) => Totals::accumulate(&samples, spans, &mut totals),
            }
            Ok::<(), Error>(())
        })?;
        Ok(totals)
    }

    /// Hands over all that the sorted, disjoint `spans` reach, in lots that share no time.
    pub(crate) fn find<E: From<Error>>(
        &self,
        gpu: &GpuId,
        spans: &[Span],
        mut take: impl FnMut(Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let Some(whole) = spans.iter().copied().reduce(Span::hull) else { return Ok(()) };
        let reached = |mut parts: Vec<Part>| {
            parts.retain(|part| first_reached(part.summary.span, spans).is_some());
            clusters(parts)
        };
        let mut blocks = Vec::new();
        for cluster in reached(self.runs(gpu, whole)?) {
            match self.whole(&cluster, spans) {
                Some(found) => take(found)?,
                None => {
                    cluster.into_iter().try_for_each(|run| self.blocks(run).map(|own| blocks.extend(own)))?
                }
            }
        }
        for cluster in reached(blocks) {
            match self.whole(&cluster, spans) {
                Some(found) => take(found)?,
                None => take(Found::Cut(
                    self.samples(cluster, false)?.into_iter().map(|(_, sample)| sample).collect(),
                ))?,
            }
        }
        Ok(())
    }

    fn whole<'p>(&self, cluster: &'p [Part], spans: &[Span]) -> Option<Found<'p>> {
        let [part @ Part { summary, content: Content::Run(..) | Content::Block(..), .. }] = cluster else {
            return None;
        };
        let index =
            first_reached(summary.span, spans).filter(|index| spans[*index].encloses(summary.span))?;
        (summary.last_position <= self.position).then_some(Found::Whole(part, index))
    }

    /// Adds the span of each stored part that `stands_for_all` its samples, and for the others what
    /// `pick` makes of each sample.
    fn gather(
        &self,
        part: Part,
        stands_for_all: &dyn Fn(&Summary) -> bool,
        pick: &dyn Fn((Position, Sample)) -> Option<Span>,
        spans: &mut Vec<Span>,
    ) -> Result<()> {
        match part.content {
            Content::Run(..) | Content::Block(..) if stands_for_all(&part.summary) => {
                spans.push(part.summary.span)
            }
            Content::Run(..) => self
                .blocks(part)?
                .into_iter()
                .try_for_each(|it| self.gather(it, stands_for_all, pick, spans))?,
            Content::Block(..) | Content::Samples(_) => {
                spans.extend(self.samples(vec![part], true)?.into_iter().filter_map(pick))
            }
        }
        Ok(())
    }

    fn stored_extent(&self, gpu: &GpuId) -> Result<Option<Span>> {
        let mut spans = Vec::new();
        for run in self.runs(gpu, Span::ALWAYS)? {
            self.gather(run, &|it| it.last_position <= self.position, &|(_, it)| Some(it.span), &mut spans)?;
        }
        Ok(spans.into_iter().reduce(Span::hull))
    }

    /// One span for each import, from its first new sample to its last. A close commits to these,
    /// and anything finer would change when samples are sealed into blocks.
    fn stored_news(&self, gpu: &GpuId, since: Position, imports: &BTreeSet<FactName>) -> Result<Vec<News>> {
        let mut by_import = BTreeMap::from([(None, Vec::from_iter(self.staged.get(gpu).copied()))]);
        for run in self.runs_of(gpu, Span::ALWAYS, |import| imports.contains(import))? {
            let import = match &run.content {
                Content::Run(source, _) if source.segment.import.is_some() => source.segment.import.clone(),
                Content::Run(..) if run.summary.last_position <= since => continue,
                _ => None,
            };
            let is_import = import.is_some();
            let is_all_new =
                |it: &Summary| is_import || (since < it.first_position && it.last_position <= self.position);
            self.gather(
                run,
                &is_all_new,
                &|(position, it)| (position > since).then_some(it.span),
                by_import.entry(import).or_default(),
            )?;
        }
        let whole = |(import, spans): (_, Vec<Span>)| {
            Some(News { span: spans.into_iter().reduce(Span::hull)?, import })
        };
        Ok(by_import.into_iter().filter_map(whole).collect())
    }

    /// The runs of `gpu` that overlap `within` and of which the snapshot sees at least a part.
    fn runs(&self, gpu: &GpuId, within: Span) -> Result<Vec<Part>> {
        self.runs_of(gpu, within, |import| self.book.get(import).is_some())
    }

    /// Of imports, it takes those that `counts`.
    fn runs_of(&self, gpu: &GpuId, within: Span, counts: impl Fn(&FactName) -> bool) -> Result<Vec<Part>> {
        // The count and the logs are read together, so a seal cannot hide samples or show them twice.
        let state = self.ledger.state.read();
        let segment_count = state.segments.len();
        let mut parts = Vec::new();
        for head in state.heads() {
            for run in head.runs.get(gpu).into_iter().flatten() {
                let receipts = head.receipts_of(run);
                let samples: Vec<(Position, Sample)> = (run.batches.iter().zip(&run.samples))
                    .filter(|(_, sample)| sample.span.overlaps(within))
                    .map(|(batch, sample)| (receipts[*batch as usize].position, *sample))
                    .filter(|(position, _)| *position <= self.position)
                    .collect();
                if let Some(span) = hull(samples.iter().map(|(_, sample)| sample)) {
                    let summary = Summary { span, ..Summary::default() };
                    parts.push(Part {
                        summary,
                        order: (segment_count, 0),
                        content: Content::Samples(samples),
                    });
                }
            }
        }
        drop(state);
        for indexed in
            self.ledger.index.runs(gpu, within.start)?.into_iter().filter(|it| it.segment < segment_count)
        {
            let (segment, summary) =
                (self.ledger.segment(indexed.segment)?, Summary::from(indexed.run.summary));
            let is_known = match &segment.import {
                Some(import) => segment.position <= self.position && counts(import),
                None => summary.first_position <= self.position,
            };
            if is_known && summary.span.overlaps(within) {
                let source = Rc::new(Source { segment, receipts: indexed.receipts });
                parts.push(Part {
                    summary,
                    order: (indexed.segment, 0),
                    content: Content::Run(source, indexed.run.blocks),
                });
            }
        }
        Ok(parts)
    }

    fn blocks(&self, run: Part) -> Result<Vec<Part>> {
        let Content::Run(source, table) = &run.content else { return Ok(vec![run]) };
        let table: BlockTable = source.segment.file.message(table.as_ref())?;
        let blocks = table.blocks.into_iter().enumerate().map(|(index, block)| Part {
            summary: block.summary.into(),
            order: (run.order.0, index),
            content: Content::Block(source.clone(), block.columns),
        });
        Ok(blocks.filter(|block| block.summary.first_position <= self.position).collect())
    }

    /// The samples that the snapshot sees in `blocks`, in the order recorded. Their positions are
    /// read only where the order needs them, unless `is_exact`.
    fn samples(&self, mut blocks: Vec<Part>, is_exact: bool) -> Result<Vec<(Position, Sample)>> {
        blocks.sort_by_key(|block| block.order);
        let is_alone = blocks.len() == 1;
        let mut samples: Vec<(Position, Sample)> = Vec::new();
        for Part { summary, content, .. } in blocks {
            let (source, columns) = match content {
                Content::Samples(logged) => {
                    samples.extend(logged);
                    continue;
                }
                Content::Run(source, extent) | Content::Block(source, extent) => (source, extent),
            };
            let file = &source.segment.file;
            let needs_positions = is_exact || !is_alone || summary.last_position > self.position;
            let receipts = source
                .receipts
                .as_ref()
                .filter(|_| needs_positions)
                .map(|it| file.receipts(it))
                .transpose()?;
            let shared =
                if source.receipts.is_some() { summary.first_position } else { source.segment.position };
            samples.extend(file.rows(columns.as_ref())?.into_iter().map(from_row).map(|(sample, batch)| {
                let receipt = receipts.as_ref().and_then(|receipts| receipts.get(batch as usize));
                (receipt.map_or(shared, |receipt| receipt.position), sample)
            }));
        }
        samples.retain(|(position, _)| *position <= self.position);
        samples.sort_by_key(|(position, _)| *position);
        Ok(samples)
    }
}
