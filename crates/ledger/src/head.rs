//! The streamed samples that are in the sample logs and not yet in a segment.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use gpuledger_core::{Batch, GpuId, Instant, Sample, StreamId};
use sha2::{Digest, Sha256};

use crate::Position;

/// The record that a batch was stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub(crate) sequence: i64,
    pub(crate) position: Position,
    pub(crate) digest: i64,
}

/// Of a batch as the sample log holds it.
pub(crate) fn digest(encoded: &[u8]) -> i64 {
    Sha256::digest(encoded).first_chunk().copied().map_or(0, i64::from_be_bytes)
}

#[derive(Debug, Default)]
pub(crate) struct StreamReceipts {
    /// In order of position.
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) actors: BTreeSet<Arc<str>>,
    by_sequence: HashMap<i64, usize>,
}

/// One GPU's samples from one stream.
#[derive(Debug)]
pub(crate) struct HeadRun {
    pub(crate) stream: StreamId,
    pub(crate) samples: Vec<Sample>,
    /// For each sample, the index of its batch among the stream's receipts.
    pub(crate) batches: Vec<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Head {
    pub(crate) runs: HashMap<GpuId, Vec<HeadRun>>,
    pub(crate) streams: HashMap<StreamId, StreamReceipts>,
    /// The last position and the record time of each frame.
    pub(crate) clock: Vec<(Position, Instant)>,
    /// Samples and batches held, which bounds the memory used.
    pub(crate) weight: usize,
}

impl Head {
    pub(crate) fn insert(&mut self, batch: Batch, position: Position, digest: i64) {
        let stream = self.streams.entry(batch.stream.clone()).or_default();
        stream.actors.extend(batch.actor);
        let index = stream.receipts.len();
        stream.by_sequence.insert(batch.sequence, index);
        stream.receipts.push(Receipt { sequence: batch.sequence, position, digest });
        self.weight += 1;
        for series in batch.series.into_iter().filter(|series| !series.samples.is_empty()) {
            self.weight += series.samples.len();
            let runs = self.runs.entry(series.gpu).or_default();
            let at = runs.iter().rposition(|run| run.stream == batch.stream).unwrap_or_else(|| {
                runs.push(HeadRun { stream: batch.stream.clone(), samples: Vec::new(), batches: Vec::new() });
                runs.len() - 1
            });
            let run = &mut runs[at];
            run.samples.extend(series.samples);
            run.batches.resize(run.samples.len(), index as u32);
        }
    }

    pub(crate) fn receipt(&self, stream: &StreamId, sequence: i64) -> Option<Receipt> {
        let stream = self.streams.get(stream)?;
        stream.receipts.get(*stream.by_sequence.get(&sequence)?).copied()
    }

    pub(crate) fn receipts_of(&self, run: &HeadRun) -> &[Receipt] {
        self.streams.get(&run.stream).map_or(&[], |stream| &stream.receipts)
    }
}
