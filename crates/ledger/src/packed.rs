//! A batch in the form in which it is logged. Each stream packs its own, before it joins the queue.

use std::collections::HashMap;
use std::sync::Arc;

use gpuledger_api::store::LoggedBatch;
use gpuledger_core::{Batch, GpuId, Invalid, StreamId};

use crate::blocks::{RowCoder, to_row};

pub struct PackedBatch {
    /// Each series with its earliest sample alone, which is all that facts follow from.
    pub(crate) described: Batch,
    pub(crate) samples: PackedSamples,
}

pub(crate) struct PackedSamples {
    pub(crate) stream: StreamId,
    pub(crate) sequence: i64,
    pub(crate) actor: Option<Arc<str>>,
    /// Of the series that have samples.
    pub(crate) gpus: Arc<[GpuId]>,
    pub(crate) counts: Vec<u32>,
    pub(crate) rows: Vec<u8>,
    pub(crate) digest: u32,
}

impl From<Batch> for PackedBatch {
    fn from(mut batch: Batch) -> Self {
        let sample_count: usize = batch.series.iter().map(|series| series.samples.len()).sum();
        let (mut coder, mut rows) = (RowCoder::default(), Vec::with_capacity(32 + 12 * sample_count));
        let (mut gpus, mut counts) =
            (Vec::with_capacity(batch.series.len()), Vec::with_capacity(batch.series.len()));
        let mut hasher = crc32fast::Hasher::new();
        for series in &batch.series {
            hasher.update(series.gpu.as_str().as_bytes());
            hasher.update(&((series.samples.len() as u64) << 8).to_le_bytes());
        }
        for series in batch.series.iter_mut().filter(|series| !series.samples.is_empty()) {
            series.samples.iter().for_each(|sample| coder.put(&mut rows, &to_row(sample)));
            gpus.push(series.gpu.clone());
            counts.push(series.samples.len() as u32);
            if series.samples.len() > 1 {
                series.samples =
                    Vec::from_iter(series.samples.iter().min_by_key(|it| it.span.start).copied());
            }
        }
        hasher.update(&rows);
        let (stream, sequence, actor) = (batch.stream.clone(), batch.sequence, batch.actor.clone());
        let samples = PackedSamples {
            stream,
            sequence,
            actor,
            gpus: gpus.into(),
            counts,
            rows,
            digest: hasher.finalize(),
        };
        Self { described: batch, samples }
    }
}

/// What one sample log last said of each stream, and so need not say again. Forgetting it is always safe.
#[derive(Default)]
pub(crate) struct Said(HashMap<StreamId, Sender>);

#[derive(Default)]
struct Sender {
    gpus: Arc<[GpuId]>,
    actor: Option<Arc<str>>,
}

impl Said {
    pub(crate) fn write(&mut self, batch: &PackedSamples) -> LoggedBatch {
        let (said, mut logged) = (self.0.entry(batch.stream.clone()).or_default(), LoggedBatch::default());
        if said.gpus != batch.gpus && !batch.gpus.is_empty() {
            (said.gpus, logged.gpus) =
                (batch.gpus.clone(), batch.gpus.iter().map(|it| it.as_str().to_owned()).collect());
        }
        if said.actor != batch.actor {
            (said.actor, logged.actor) =
                (batch.actor.clone(), batch.actor.as_deref().unwrap_or_default().to_owned());
        }
        LoggedBatch {
            stream_id: batch.stream.as_str().to_owned(),
            sequence: batch.sequence,
            sample_counts: batch.counts.clone(),
            rows: batch.rows.clone(),
            digest: batch.digest,
            ..logged
        }
    }

    pub(crate) fn read(&mut self, logged: LoggedBatch) -> Result<PackedSamples, Invalid> {
        let LoggedBatch { stream_id, sequence, gpus, sample_counts: counts, rows, digest, actor } = logged;
        let stream: StreamId = stream_id.parse()?;
        let said = self.0.entry(stream.clone()).or_default();
        if !gpus.is_empty() {
            said.gpus = gpus.iter().map(|gpu| gpu.parse()).collect::<Result<_, _>>()?;
        }
        let (gpus, actor) = (
            if counts.is_empty() { Arc::default() } else { said.gpus.clone() },
            (!actor.is_empty()).then(|| actor.into()),
        );
        Ok(PackedSamples { stream, sequence, actor, gpus, counts, rows, digest })
    }
}
