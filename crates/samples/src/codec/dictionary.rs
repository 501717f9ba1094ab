//! Batches as a sample log holds them. A batch leaves out what is the same as in the last one of its stream.

use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_api::store::{LoggedBatch, LoggedSeries};
use gpuledger_core::{GpuId, Invalid, StreamId};

use super::packed::{PackedSamples, is_same};

/// What one log last recorded of each stream. A writer may forget it at any time, and then records all again.
#[derive(Default)]
pub(crate) struct LogDictionary {
    by_stream: HashMap<StreamId, LastBatch>,
}

#[derive(Default)]
struct LastBatch {
    gpus: Arc<[GpuId]>,
    counts: Arc<[u32]>,
    actor: Option<Arc<str>>,
}

impl LogDictionary {
    /// `before` is the batch before this one in its frame.
    pub(crate) fn write(&mut self, batch: &PackedSamples, before: Option<&PackedSamples>) -> LoggedBatch {
        let mut logged =
            LoggedBatch { sequence: batch.sequence, rows: batch.rows.clone(), ..Default::default() };
        let last = self.by_stream.entry(batch.stream.clone()).or_default();

        if before.is_none_or(|before| before.stream != batch.stream) {
            batch.stream.as_str().clone_into(&mut logged.stream_id);
        }
        if batch.gpus.is_empty() || !is_same(&last.gpus, &batch.gpus) || !is_same(&last.counts, &batch.counts)
        {
            let gpus = batch.gpus.iter().map(|gpu| gpu.as_str().to_owned()).collect();
            logged.series = Some(LoggedSeries { gpus, sample_counts: batch.counts.to_vec() });
        }
        if last.actor != batch.actor {
            batch.actor.as_deref().unwrap_or_default().clone_into(&mut logged.actor);
            last.actor.clone_from(&batch.actor);
        }
        if !Arc::ptr_eq(&last.gpus, &batch.gpus) {
            last.gpus = batch.gpus.clone();
            last.counts = batch.counts.clone();
        }
        logged
    }

    /// The inverse of [`Self::write`].
    pub(crate) fn read(
        &mut self,
        logged: LoggedBatch,
        before: Option<&PackedSamples>,
    ) -> Result<PackedSamples, Invalid> {
        let LoggedBatch { stream_id, sequence, series, rows, actor } = logged;
        let stream: StreamId = match before {
            Some(before) if stream_id.is_empty() => before.stream.clone(),
            _ => stream_id.parse()?,
        };
        let last = self.by_stream.entry(stream.clone()).or_default();
        if let Some(LoggedSeries { gpus, sample_counts }) = series {
            last.gpus = gpus.iter().map(|gpu| gpu.parse()).collect::<Result<_, _>>()?;
            last.counts = sample_counts.into();
        }
        let actor = (!actor.is_empty()).then(|| actor.into());
        Ok(PackedSamples {
            stream,
            sequence,
            actor,
            gpus: last.gpus.clone(),
            counts: last.counts.clone(),
            rows,
        })
    }
}
