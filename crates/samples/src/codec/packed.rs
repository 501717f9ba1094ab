//! A batch in the form in which it is logged. Each stream packs its own, before it joins the queue.

use std::sync::Arc;

use gpuledger_core::{Batch, GpuId, Instant, StreamId};
use prost::bytes::Bytes;

use super::blocks::{RowCoder, to_row};

/// One batch, or several that were sent folded.
pub struct PackedBatch {
    /// The batch with only the earliest sample of each series, which is all that facts follow from.
    pub(crate) described: Batch,
    /// The times of the later censuses that were folded into the batch.
    pub(crate) census_times: Vec<Instant>,
    pub(crate) samples: Vec<PackedSamples>,
}

/// The samples of one batch.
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

impl PackedSamples {
    /// The counts of samples and of series, as one number. A receipt keeps nothing else of a batch's content.
    pub(crate) fn shape(&self) -> u32 {
        let sample_count = self.counts.iter().fold(0, |sum: u32, count| sum.wrapping_add(*count));
        sample_count.wrapping_mul(1 << 14).wrapping_add(self.counts.len() as u32)
    }
}

impl From<Batch> for PackedBatch {
    fn from(batch: Batch) -> Self {
        Self::unfold(batch, 1, Vec::new())
    }
}

impl PackedBatch {
    /// Splits a fold into its `count` batches. Each has an equal part of every series' samples.
    pub fn unfold(mut batch: Batch, count: usize, census_times: Vec<Instant>) -> Self {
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
        let mut samples = Vec::with_capacity(count);
        let mut start = 0;
        for (index, end) in (0_i64..).zip(ends) {
            samples.push(PackedSamples {
                stream: batch.stream.clone(),
                sequence: batch.sequence + index,
                actor: batch.actor.clone(),
                gpus: gpus.clone(),
                counts: counts.clone(),
                rows: rows.slice(start..end),
            });
            start = end;
        }

        for series in batch.series.iter_mut().filter(|series| series.samples.len() > 1) {
            let earliest = series.samples.iter().min_by_key(|sample| sample.span.start).copied();
            series.samples = Vec::from_iter(earliest);
        }
        Self { described: batch, census_times, samples }
    }
}

/// Compares two lists, without reading them if they are the same allocation.
pub(crate) fn is_same<T: PartialEq>(a: &Arc<[T]>, b: &Arc<[T]>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}
