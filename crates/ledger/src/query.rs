//! Answers reconciliation's questions from stored totals, and decodes samples only where a
//! boundary cuts a block or two accounts overlap.

use std::rc::Rc;
use std::sync::Arc;

use gpuledger_api::store::{BlockTable, Extent, Receipts};
use gpuledger_core::{GpuId, Sample, Span, Telemetry, TelemetryError, Totals};

use crate::blocks::{Summary, from_row, hull};
use crate::state::SegmentInfo;
use crate::{Position, Result, Snapshot};

/// Where a run is stored.
struct Source {
    segment: Arc<SegmentInfo>,
    receipts: Option<Receipts>,
}

enum Content {
    Run(Rc<Source>, Option<Extent>),
    Block(Rc<Source>, Option<Extent>),
    /// From the sample logs, already cut off at the snapshot's position.
    Samples(Vec<(Position, Sample)>),
}

/// Some of one GPU's samples. Among samples of one position, a lower `order` was recorded first.
struct Part {
    summary: Summary,
    order: (usize, usize),
    content: Content,
}

impl Telemetry for Snapshot<'_> {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> std::result::Result<Vec<Totals>, TelemetryError> {
        self.add_up(gpu, spans).map_err(|error| TelemetryError(error.to_string()))
    }

    fn extent(&self, gpu: &GpuId) -> std::result::Result<Option<Span>, TelemetryError> {
        self.stored_extent(gpu)
            .map(|stored| stored.into_iter().chain(self.staged.get(gpu).copied()).reduce(Span::hull))
            .map_err(|error| TelemetryError(error.to_string()))
    }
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
fn first_reached(span: Span, spans: &[Span]) -> Option<usize> {
    let index = spans.partition_point(|it| it.end <= span.start);
    spans.get(index).filter(|it| it.start < span.end).map(|_| index)
}

impl Snapshot<'_> {
    fn add_up(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>> {
        let mut totals = vec![Totals::default(); spans.len()];
        let Some(whole) = spans.iter().copied().reduce(Span::hull) else { return Ok(totals) };
        let mut blocks = Vec::new();
        for run in self.add_summaries(self.runs(gpu, whole)?, spans, &mut totals).into_iter().flatten() {
            blocks.extend(self.blocks(run)?);
        }
        for cluster in self.add_summaries(blocks, spans, &mut totals) {
            Totals::accumulate(&self.samples(cluster)?, spans, &mut totals);
        }
        Ok(totals)
    }

    /// Adds each part that stands alone and lies within one span. Returns the rest, clustered.
    fn add_summaries(&self, mut parts: Vec<Part>, spans: &[Span], totals: &mut [Totals]) -> Vec<Vec<Part>> {
        parts.retain(|part| first_reached(part.summary.span, spans).is_some());
        let mut clusters = clusters(parts);
        clusters.retain(|cluster| {
            let [Part { summary, content: Content::Run(..) | Content::Block(..), .. }] = cluster.as_slice()
            else {
                return true;
            };
            let within =
                first_reached(summary.span, spans).filter(|index| spans[*index].encloses(summary.span));
            match within.filter(|_| summary.last_position <= self.position) {
                Some(index) => {
                    totals[index] += summary.totals;
                    false
                }
                None => true,
            }
        });
        clusters
    }

    fn stored_extent(&self, gpu: &GpuId) -> Result<Option<Span>> {
        let mut spans = Vec::new();
        for run in self.runs(gpu, Span::ALWAYS)? {
            if run.summary.last_position <= self.position {
                spans.push(run.summary.span);
            } else {
                spans.extend(hull(&self.samples(self.blocks(run)?)?));
            }
        }
        Ok(spans.into_iter().reduce(Span::hull))
    }

    /// The runs of `gpu` that overlap `within` and of which the snapshot sees at least a part.
    fn runs(&self, gpu: &GpuId, within: Span) -> Result<Vec<Part>> {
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
                Some(import) => segment.position <= self.position && self.book.get(import).is_some(),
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

    /// The samples that the snapshot sees in `blocks`, in the order recorded.
    fn samples(&self, mut blocks: Vec<Part>) -> Result<Vec<Sample>> {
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
            let needs_positions = !is_alone || summary.last_position > self.position;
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
        Ok(samples.into_iter().map(|(_, sample)| sample).collect())
    }
}
