//! A batch in the form in which it is logged. Each stream packs its own, before it joins the queue.

use std::sync::Arc;

use gpuledger_core::{Batch, GpuId, Instant, StreamId};
use prost::bytes::Bytes;

use super::blocks::{RowCoder, to_row};

/// One batch, or several that were sent folded.
pub struct PackedBatch {
    /// Each series with its earliest sample alone, which is all that facts follow from.
    pub(crate) described: Batch,
    /// Of the later ones among those folded.
    pub(crate) census_times: Vec<Instant>,
    pub(crate) samples: Vec<PackedSamples>,
}

pub(crate) struct PackedSamples {
    pub(crate) stream: StreamId,
    pub(crate) sequence: i64,
    pub(crate) actor: Option<Arc<str>>,
    /// Of each series.
    pub(crate) gpus: Arc<[GpuId]>,
    pub(crate) counts: Arc<[u32]>,
    pub(crate) rows: Bytes,
}

impl PackedSamples {
    /// Its numbers of samples and of series, as one: a receipt keeps nothing else of its content.
    pub(crate) fn shape(&self) -> u32 {
        self.counts
            .iter()
            .fold(0, |sum: u32, count| sum.wrapping_add(*count))
            .wrapping_mul(1 << 14)
            .wrapping_add(self.counts.len() as u32)
    }
}

impl From<Batch> for PackedBatch {
    fn from(batch: Batch) -> Self {
        Self::unfold(batch, 1, Vec::new())
    }
}

impl PackedBatch {
    /// Each of the `count` batches has an equal part of every series' samples.
    pub fn unfold(mut batch: Batch, count: usize, census_times: Vec<Instant>) -> Self {
        let gpus: Arc<[GpuId]> = batch.series.iter().map(|series| series.gpu.clone()).collect();
        let counts: Arc<[u32]> =
            batch.series.iter().map(|series| (series.samples.len() / count) as u32).collect();
        let sample_count: usize = batch.series.iter().map(|series| series.samples.len()).sum();
        let (mut rows, mut ends) =
            (Vec::with_capacity(16 * count + 12 * sample_count), Vec::with_capacity(count));
        for index in 0..count {
            let mut coder = RowCoder::default();
            for (series, length) in batch.series.iter().zip(counts.iter().map(|it| *it as usize)) {
                series.samples[index * length..][..length]
                    .iter()
                    .for_each(|sample| coder.put(&mut rows, &to_row(sample)));
            }
            ends.push(rows.len());
        }
        let (rows, mut start) = (Bytes::from(rows), 0);
        let one = |(index, end): (i64, usize)| PackedSamples {
            stream: batch.stream.clone(),
            sequence: batch.sequence + index,
            actor: batch.actor.clone(),
            gpus: gpus.clone(),
            counts: counts.clone(),
            rows: rows.slice(std::mem::replace(&mut start, end)..end),
        };
        let samples = (0..).zip(ends).map(one).collect();
        for series in batch.series.iter_mut().filter(|series| series.samples.len() > 1) {
            series.samples = Vec::from_iter(series.samples.iter().min_by_key(|it| it.span.start).copied());
        }
        Self { described: batch, census_times, samples }
    }
}

pub(crate) fn is_same<T: PartialEq>(a: &Arc<[T]>, b: &Arc<[T]>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}
