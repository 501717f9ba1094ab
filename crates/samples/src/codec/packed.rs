//! A batch in the form in which it is logged. Each stream packs its own, before it joins the queue.

use std::sync::Arc;

use gpuledger_core::{Batch, GpuId, Instant, StreamId};
use prost::bytes::Bytes;

use super::blocks::{RowCoder, to_row};
use super::entry::LogEntry;
use super::fold::PackedFold;
use super::wire::Unpacked;

/// One batch, or several that were sent folded.
pub struct PackedBatch {
    /// The batch with only the earliest sample of each series, which is all that facts follow from.
    pub(crate) described: Batch,
    /// The times of the later censuses that were folded into the batch.
    pub(crate) census_times: Vec<Instant>,
    pub(crate) entries: Vec<LogEntry>,
}

/// The samples of one batch.
#[derive(Clone)]
pub(crate) struct PackedSamples {
    pub(crate) stream: StreamId,
    pub(crate) sequence: i64,
    pub(crate) actor: Option<Arc<str>>,
    /// The GPU of each series.
    pub(crate) gpus: Arc<[GpuId]>,
    /// The number of samples in each series.
    pub(crate) counts: Arc<[u32]>,
    /// The samples of one series after another, as a [`RowCoder`] writes them.
    pub(crate) rows: Bytes,
}

/// A batch's counts of samples and of series, as one number. A receipt keeps nothing else of its content.
pub(crate) fn shape_of(counts: &[u32]) -> u32 {
    let sample_count = counts.iter().fold(0, |sum: u32, count| sum.wrapping_add(*count));
    sample_count.wrapping_mul(1 << 14).wrapping_add(counts.len() as u32)
}

impl From<Batch> for PackedBatch {
    fn from(batch: Batch) -> Self {
        Self::unfold(batch, 1, Vec::new())
    }
}

impl PackedBatch {
    /// Splits a fold into its `count` batches. Each has an equal part of every series' samples.
    pub fn unfold(batch: Batch, count: usize, census_times: Vec<Instant>) -> Self {
        let gpus: Arc<[GpuId]> = batch.series.iter().map(|series| series.gpu.clone()).collect();
        let counts: Arc<[u32]> =
            batch.series.iter().map(|series| (series.samples.len() / count) as u32).collect();
        let sample_count: usize = batch.series.iter().map(|series| series.samples.len()).sum();

        // All the batches share one buffer, and `ends` says where each one's rows end.
        let mut rows = Vec::with_capacity(16 * count + 12 * sample_count);
        let mut ends = Vec::with_capacity(count);
        for index in 0..count {
            let mut coder = RowCoder::default();
            for (series, length) in batch.series.iter().zip(counts.iter()) {
                let length = *length as usize;
                for sample in &series.samples[index * length..][..length] {
                    coder.put(&mut rows, &to_row(sample));
                }
            }
            ends.push(rows.len());
        }

        let rows = Bytes::from(rows);
        let mut entries = Vec::with_capacity(count);
        let mut start = 0;
        for (index, end) in (0_i64..).zip(ends) {
            entries.push(LogEntry::Batch(PackedSamples {
                stream: batch.stream.clone(),
                sequence: batch.sequence + index,
                actor: batch.actor.clone(),
                gpus: gpus.clone(),
                counts: counts.clone(),
                rows: rows.slice(start..end),
            }));
            start = end;
        }

        Self::describing(batch, census_times, entries)
    }

    /// Like [`Self::unfold`], for a batch that may have come packed. `None` if `unpacked` is of another batch.
    pub fn of_request(
        batch: Batch,
        count: usize,
        census_times: Vec<Instant>,
        unpacked: Unpacked,
    ) -> Option<Self> {
        if unpacked.sample_count() == 0 {
            return Some(Self::unfold(batch, count, census_times));
        }
        let blocks = unpacked.blocks_of(&batch);
        let fold = PackedFold {
            stream: batch.stream.clone(),
            sequence: batch.sequence,
            batch_count: count,
            actor: batch.actor.clone(),
            gpus: batch.series.iter().map(|series| series.gpu.clone()).collect(),
            counts: blocks.iter().map(|block| (block.sample_count() / count.max(1)) as u32).collect(),
            blocks,
        };
        fold.adds_up().then(|| Self::describing(batch, census_times, vec![LogEntry::Fold(fold)]))
    }

    fn describing(mut batch: Batch, census_times: Vec<Instant>, entries: Vec<LogEntry>) -> Self {
        for series in batch.series.iter_mut().filter(|series| series.samples.len() > 1) {
            let earliest = series.samples.iter().min_by_key(|sample| sample.span.start).copied();
            series.samples = Vec::from_iter(earliest);
        }
        Self { described: batch, census_times, entries }
    }

    /// What the batch says besides its samples, and the times of the later censuses that were folded into it.
    pub fn described(&self) -> (&Batch, &[Instant]) {
        (&self.described, &self.census_times)
    }
}

/// Compares two lists, without reading them if they are the same allocation.
pub(crate) fn is_same<T: PartialEq>(a: &Arc<[T]>, b: &Arc<[T]>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}
