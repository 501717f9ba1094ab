//! Batches as a sample log holds them. A batch leaves out what is the same as in the last one of its stream.

use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_api::store::{LoggedBatch, LoggedSeries};
use gpuledger_core::{GpuId, Invalid, StreamId};

use super::entry::LogEntry;
use super::fold::{PackedFold, SampleBlock};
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
    /// `before` is the entry before this one in its frame.
    pub(crate) fn write(&mut self, entry: &LogEntry, before: Option<&LogEntry>) -> LoggedBatch {
        let batch = entry.heading();
        let mut logged = LoggedBatch { sequence: batch.sequence, ..Default::default() };
        match entry {
            LogEntry::Batch(single) => logged.rows = single.rows.clone(),
            LogEntry::Fold(fold) => {
                logged.batch_count = fold.batch_count as u32;
                logged.blocks = fold.blocks.iter().map(|block| block.bytes.clone()).collect();
            }
        }
        let last = self.by_stream.entry(batch.stream.clone()).or_default();

        if before.is_none_or(|before| before.heading().stream != batch.stream) {
            batch.stream.as_str().clone_into(&mut logged.stream_id);
        }
        if batch.gpus.is_empty() || !is_same(&last.gpus, batch.gpus) || !is_same(&last.counts, batch.counts) {
            let gpus = batch.gpus.iter().map(|gpu| gpu.as_str().to_owned()).collect();
            logged.series = Some(LoggedSeries { gpus, sample_counts: batch.counts.to_vec() });
        }
        if last.actor != *batch.actor {
            batch.actor.as_deref().unwrap_or_default().clone_into(&mut logged.actor);
            last.actor.clone_from(batch.actor);
        }
        if !Arc::ptr_eq(&last.gpus, batch.gpus) {
            last.gpus = batch.gpus.clone();
            last.counts = batch.counts.clone();
        }
        logged
    }

    /// The inverse of [`Self::write`].
    pub(crate) fn read(
        &mut self,
        logged: LoggedBatch,
        before: Option<&LogEntry>,
    ) -> Result<LogEntry, Invalid> {
        let LoggedBatch { stream_id, sequence, series, rows, actor, blocks, batch_count } = logged;
        let stream: StreamId = match before {
            Some(before) if stream_id.is_empty() => before.heading().stream.clone(),
            _ => stream_id.parse()?,
        };
        let last = self.by_stream.entry(stream.clone()).or_default();
        if let Some(LoggedSeries { gpus, sample_counts }) = series {
            last.gpus = gpus.iter().map(|gpu| gpu.parse()).collect::<Result<_, _>>()?;
            last.counts = sample_counts.into();
        }
        let actor = (!actor.is_empty()).then(|| actor.into());
        let gpus = last.gpus.clone();
        let counts = last.counts.clone();
        if blocks.is_empty() {
            return Ok(LogEntry::Batch(PackedSamples { stream, sequence, actor, gpus, counts, rows }));
        }

        let blocks: Option<Vec<SampleBlock>> = blocks.iter().map(|bytes| SampleBlock::read(bytes)).collect();
        let batch_count = batch_count as usize;
        let fold =
            blocks.map(|blocks| PackedFold { stream, sequence, batch_count, actor, gpus, counts, blocks });
        let malformed = || Invalid::new("a fold's blocks cannot be decoded", "");
        fold.filter(PackedFold::adds_up).map(LogEntry::Fold).ok_or_else(malformed)
    }
}
