//! One GPU's samples from one stream or import, held in memory about as tightly as on disk.

use std::sync::Arc;

use gpuledger_core::Span;

use super::blocks::{BLOCK_SAMPLES_MAX, Row, RowCoder, Rows, span_of};
use super::listings::Summary;
use crate::position::Position;

/// Room for any one row.
const ROW_BYTES_MAX: usize = 64;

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
    tail_positions: (Position, Position),
    coder: RowCoder,
}

impl RunBuffer {
    pub(crate) fn push(&mut self, row: &Row, position: Position) {
        if self.tail_count == 0 {
            (self.tail_span, self.tail_positions.0) = (span_of(row), position);
        }
        (self.tail_span, self.tail_positions.1) = (self.tail_span.hull(span_of(row)), position);
        // Doubling would leave a quarter of a large fleet's memory unused.
        if self.tail.capacity() - self.tail.len() < ROW_BYTES_MAX {
            self.tail.reserve_exact(2 * ROW_BYTES_MAX + self.tail.len() / 4);
        }
        self.coder.put(&mut self.tail, row);
        self.tail_count += 1;
        if self.tail_count == BLOCK_SAMPLES_MAX {
            self.blocks.extend(self.tail_as_block());
            (self.tail_count, self.coder) = Default::default();
            self.tail.clear();
        }
    }

    /// Its summary has no totals.
    pub(crate) fn tail(&self) -> Option<(Summary, &[u8])> {
        let (span, (first_position, last_position)) = (self.tail_span, self.tail_positions);
        (self.tail_count > 0).then(|| {
            (Summary { span, first_position, last_position, ..Summary::default() }, self.tail.as_slice())
        })
    }

    pub(crate) fn tail_as_block(&self) -> Option<HeldBlock> {
        let (summary, rows) = self.tail().map(|(summary, bytes)| (summary, Rows::decode(bytes)))?;
        Some(HeldBlock {
            summary: Summary { totals: rows.totals(), ..summary },
            bytes: rows.pack(0..rows.len()).into(),
        })
    }
}

/// Whether so much has gathered that it should become a segment. A run costs a few hundred bytes
/// however short it is, so the more there are, the longer it pays to wait, up to `weight_max`.
pub(crate) fn segments_due(weight: usize, run_count: usize, weight_max: usize) -> usize {
    const WEIGHT_MIN: usize = 2_000_000;
    const WEIGHT_PER_RUN: usize = 4096;
    /// A run's own memory, in samples.
    const RUN_WEIGHT: usize = 48;
    (weight + run_count * RUN_WEIGHT) / (run_count * WEIGHT_PER_RUN).max(WEIGHT_MIN).min(weight_max).max(1)
}
