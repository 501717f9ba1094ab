//! A batch in the form in which it is logged. Each stream packs its own, before it joins the queue.

use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_api::store::{LoggedBatch, LoggedSeries};
use gpuledger_core::{Batch, GpuId, Instant, Invalid, StreamId};
use prost::bytes::Bytes;

use crate::blocks::{RowCoder, to_row};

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

/// What one sample log last said of each stream, and so need not say again. Forgetting it is always safe.
#[derive(Default)]
pub(crate) struct Said(HashMap<StreamId, Sender>);

#[derive(Default)]
struct Sender {
    gpus: Arc<[GpuId]>,
    counts: Arc<[u32]>,
    actor: Option<Arc<str>>,
}

impl Said {
    /// `before` is the batch before it in its frame.
    pub(crate) fn write(&mut self, batch: &PackedSamples, before: Option<&PackedSamples>) -> LoggedBatch {
        let mut logged =
            LoggedBatch { sequence: batch.sequence, rows: batch.rows.clone(), ..Default::default() };
        let (is_same_stream, said) = (
            before.is_some_and(|it| it.stream == batch.stream),
            self.0.entry(batch.stream.clone()).or_default(),
        );
        if !is_same_stream {
            batch.stream.as_str().clone_into(&mut logged.stream_id);
        }
        if batch.gpus.is_empty() || !is_same(&said.gpus, &batch.gpus) || !is_same(&said.counts, &batch.counts)
        {
            let gpus = batch.gpus.iter().map(|it| it.as_str().to_owned()).collect();
            logged.series = Some(LoggedSeries { gpus, sample_counts: batch.counts.to_vec() });
        }
        if said.actor != batch.actor {
            batch.actor.as_deref().unwrap_or_default().clone_into(&mut logged.actor);
            said.actor.clone_from(&batch.actor);
        }
        if !Arc::ptr_eq(&said.gpus, &batch.gpus) {
            (said.gpus, said.counts) = (batch.gpus.clone(), batch.counts.clone());
        }
        logged
    }

    pub(crate) fn read(
        &mut self,
        logged: LoggedBatch,
        before: Option<&PackedSamples>,
    ) -> Result<PackedSamples, Invalid> {
        let LoggedBatch { stream_id, sequence, series, rows, actor } = logged;
        let stream: StreamId = before
            .filter(|_| stream_id.is_empty())
            .map_or_else(|| stream_id.parse(), |it| Ok(it.stream.clone()))?;
        let said = self.0.entry(stream.clone()).or_default();
        if let Some(LoggedSeries { gpus, sample_counts }) = series {
            (said.gpus, said.counts) =
                (gpus.iter().map(|gpu| gpu.parse()).collect::<Result<_, _>>()?, sample_counts.into());
        }
        let actor = (!actor.is_empty()).then(|| actor.into());
        Ok(PackedSamples {
            stream,
            sequence,
            actor,
            gpus: said.gpus.clone(),
            counts: said.counts.clone(),
            rows,
        })
    }
}

pub(crate) fn is_same<T: PartialEq>(a: &Arc<[T]>, b: &Arc<[T]>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}
