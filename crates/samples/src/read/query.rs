//! Answers reconciliation's questions about one GPU, from stored totals where it can.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, Sample, Span, Totals};

use super::reader::SampleReader;
use super::scan::{Content, Scan};
use super::search::Found;
use crate::codec::{Rows, from_row};
use crate::error::{Error, Result};
use crate::position::Position;

impl SampleReader<'_> {
    /// The totals within each of the sorted, disjoint `spans`.
    pub fn totals(self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>> {
        let mut totals = vec![Totals::default(); spans.len()];
        Scan::new(self, gpu).find(spans, |found| {
            found.add_to(spans, &mut totals);
            Ok::<(), Error>(())
        })?;
        Ok(totals)
    }

    /// The span from the GPU's first sample to its last.
    pub fn extent(self, gpu: &GpuId) -> Result<Option<Span>> {
        Scan::new(self, gpu).extent()
    }

    /// The spans that have a reading of utilization, in no order. Some may be outside `within`.
    pub fn observed(self, gpu: &GpuId, within: Span) -> Result<Vec<Span>> {
        let scan = Scan::new(self, gpu);
        let mut parts = scan.runs(within)?;
        let mut spans = Vec::new();
        while let Some(part) = parts.pop() {
            let span = part.summary.span;
            let has_no_gap = part.has_totals() && part.summary.totals.utilization.covered == span.length();
            if has_no_gap {
                spans.push(span);
            } else if matches!(part.content, Content::Table(_)) {
                scan.add_blocks(part, |_| true, &mut parts)?;
            } else {
                let rows = scan.rows(&part)?;
                let readings = rows.iter().map(from_row).filter(|sample| sample.utilization.is_some());
                spans.extend(readings.map(|sample| sample.span));
            }
        }
        Ok(spans)
    }

    /// The hull of the samples of each of `imports` and, under `None`, of those streamed after `since`.
    /// A close commits to these spans, and anything finer would change when samples are sealed into blocks.
    pub fn late_spans(
        self,
        gpu: &GpuId,
        since: Position,
        imports: &BTreeSet<FactName>,
    ) -> Result<BTreeMap<Option<FactName>, Span>> {
        Scan::new(self, gpu).late_spans(since, imports)
    }

    /// Hands over the samples that reach into `span`, as recorded, in lots that share no time.
    pub fn samples<E: From<Error>>(
        self,
        gpu: &GpuId,
        span: Span,
        mut take: impl FnMut(Vec<Sample>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let scan = Scan::new(self, gpu);
        let mut take_rows = |rows: Rows| {
            take(rows.iter().map(from_row).filter(|sample| sample.span.overlaps(span)).collect())
        };
        scan.find(&[span], |found| match found {
            Found::Cut(rows) => take_rows(rows),
            Found::Whole(part, _) => {
                let mut blocks = Vec::new();
                scan.add_blocks(part.clone(), |_| true, &mut blocks)?;
                for block in &blocks {
                    take_rows(scan.rows(block)?)?;
                }
                Ok(())
            }
        })
    }
}
