//! One GPU's samples from one stream or import, held in memory about as tightly as on disk.

use std::sync::Arc;

use gpuledger_core::Span;

use super::blocks::{BLOCK_SAMPLES_MAX, Row, RowCoder, Rows, span_of};
use super::listings::Summary;
use crate::position::Position;

/// Room for any one row.
const ROW_BYTES_MAX: usize = 64;

/// A packed block that is not in a segment yet.
#[derive(Debug, Clone)]
pub(crate) struct HeldBlock {
    pub(crate) summary: Summary,
    pub(crate) bytes: Arc<[u8]>,
}

#[derive(Debug, Default)]
pub(crate) struct RunBuffer {
    pub(crate) blocks: Vec<HeldBlock>,
    /// The rows that do not fill a block yet.
    tail: Vec<u8>,
    tail_count: usize,
    tail_span: Span,
    tail_first_position: Position,
    tail_last_position: Position,
    coder: RowCoder,
}

impl RunBuffer {
    pub(crate) fn push(&mut self, row: &Row, position: Position) {
        if self.tail_count == 0 {
            self.tail_span = span_of(row);
            self.tail_first_position = position;
        }
        self.tail_span = self.tail_span.hull(span_of(row));
        self.tail_last_position = position;

        // Doubling would leave a quarter of a large fleet's memory unused.
        if self.tail.capacity() - self.tail.len() < ROW_BYTES_MAX {
            self.tail.reserve_exact(2 * ROW_BYTES_MAX + self.tail.len() / 4);
        }
        self.coder.put(&mut self.tail, row);
        self.tail_count += 1;

        if self.tail_count == BLOCK_SAMPLES_MAX {
            self.end_block();
        }
    }

    /// Adds a whole block after the rows so far.
    pub(crate) fn push_block(&mut self, block: HeldBlock) {
        self.end_block();
        self.blocks.push(block);
    }

    fn end_block(&mut self) {
        self.blocks.extend(self.tail_as_block());
        self.tail_count = 0;
        self.coder = RowCoder::default();
        self.tail.clear();
    }

    /// The rows that do not fill a block yet, if there are any, with a summary that has no totals.
    pub(crate) fn tail(&self) -> Option<(Summary, &[u8])> {
        if self.tail_count == 0 {
            return None;
        }
        let summary = Summary {
            span: self.tail_span,
            first_position: self.tail_first_position,
            last_position: self.tail_last_position,
            ..Summary::default()
        };
        Some((summary, &self.tail))
    }

    pub(crate) fn tail_as_block(&self) -> Option<HeldBlock> {
        let (summary, bytes) = self.tail()?;
        let rows = Rows::decode(bytes);
        Some(HeldBlock {
            summary: Summary { totals: rows.totals(), ..summary },
            bytes: rows.pack(0..rows.len()).into(),
        })
    }
}

/// How many segments' worth has gathered, given its `weight` in samples. A run costs a few hundred bytes
/// however short it is, so the more there are, the longer it pays to wait, up to `weight_max`.
pub(crate) fn segments_due(weight: usize, run_count: usize, weight_max: usize) -> usize {
    const WEIGHT_MIN: usize = 2_000_000;
    const WEIGHT_PER_RUN: usize = 4096;
    /// A run's own memory, in samples.
    const RUN_WEIGHT: usize = 48;

    let segment_weight = (run_count * WEIGHT_PER_RUN).max(WEIGHT_MIN).min(weight_max).max(1);
    (weight + run_count * RUN_WEIGHT) / segment_weight
}
