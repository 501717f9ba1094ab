//! The streamed samples that are in the sample logs and not yet in a segment.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_core::{GpuId, StreamId};
use parking_lot::RwLock;

use crate::codec::{BATCH, PackedSamples, Receipt, RowCoder, RunBuffer, is_same, is_sound, segments_due};
use crate::position::{Position, Tick};

/// What a batch's receipt takes of memory, and what a logged byte takes of a restart, in samples.
const BATCH_WEIGHT: usize = 2;
const STREAM_WEIGHT: usize = 64;
const LOGGED_BYTES_PER_SAMPLE: usize = 24;

pub(crate) type SharedHead = Arc<RwLock<Head>>;

#[derive(Debug)]
pub(crate) struct HeadStream {
    pub(crate) id: StreamId,
    /// In order of position.
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) actors: BTreeSet<Arc<str>>,
    /// The receipts from the first that broke the order of sequence.
    unordered: HashMap<i64, usize>,
    /// The GPUs of its last batch, and their runs.
    latest: (Arc<[GpuId]>, Vec<usize>),
}

#[derive(Debug)]
pub(crate) struct HeadRun {
    pub(crate) gpu: GpuId,
    /// An index among the head's streams.
    pub(crate) stream: usize,
    pub(crate) samples: RunBuffer,
}

#[derive(Debug, Default)]
pub(crate) struct Head {
    pub(crate) runs: Vec<HeadRun>,
    pub(crate) streams: Vec<HeadStream>,
    /// One for each frame of the logs.
    pub(crate) clock: Vec<Tick>,
    pub(crate) sample_count: usize,
    pub(crate) logged_bytes: usize,
    batch_count: usize,
    runs_by_gpu: HashMap<GpuId, Vec<usize>>,
    streams_by_id: HashMap<StreamId, usize>,
}

impl Head {
    /// Takes in one frame of a log, of `length` bytes, whose first batch is at `first`. Returns the tick
    /// of its last batch, or `None` if a batch is malformed.
    pub(crate) fn insert_frame(
        &mut self,
        batches: &[PackedSamples],
        first: Tick,
        length: usize,
    ) -> Option<Tick> {
        let mut position = first.position.checked_sub(1)?;
        for batch in batches {
            position = position.checked_add(1)?;
            self.insert(batch, position)?;
        }
        let last = Tick { position, ..first };
        self.clock.push(last);
        self.logged_bytes += length;
        Some(last)
    }

    /// `None` if the batch's rows are not those of its counts.
    fn insert(&mut self, batch: &PackedSamples, position: Position) -> Option<()> {
        let PackedSamples { stream: id, sequence, actor, gpus, counts, rows } = batch;
        let sequence = *sequence;
        let number = *self.streams_by_id.entry(id.clone()).or_insert(self.streams.len());
        if number == self.streams.len() {
            let (receipts, actors, unordered, latest) = Default::default();
            self.streams.push(HeadStream { id: id.clone(), receipts, actors, unordered, latest });
        }
        if !is_same(&self.streams[number].latest.0, gpus) {
            self.streams[number].latest.1 = gpus.iter().map(|gpu| self.run(gpu, number)).collect();
        }
        let stream = &mut self.streams[number];
        let index = stream.receipts.len();
        stream.latest.0 = gpus.clone();
        if !stream.unordered.is_empty() || stream.receipts.last().is_some_and(|last| last.sequence > sequence)
        {
            stream.unordered.insert(sequence, index);
        }
        stream.receipts.push(Receipt { sequence, position, shape: batch.shape() });
        stream.actors.extend(actor.clone());
        self.batch_count += 1;
        let (mut coder, mut rows) = (RowCoder::default(), &rows[..]);
        for (run, count) in stream.latest.1.iter().zip(counts.iter().copied()) {
            let run = &mut self.runs[*run].samples;
            for _ in 0..count {
                let mut row = coder.take(&mut rows).filter(is_sound)?;
                row[BATCH] = index as i64;
                run.push(&row, position);
            }
            self.sample_count += count as usize;
        }
        rows.is_empty().then_some(())
    }

    fn run(&mut self, gpu: &GpuId, stream: usize) -> usize {
        let known = self.runs_by_gpu.entry(gpu.clone()).or_default();
        known.iter().copied().rfind(|run| self.runs[*run].stream == stream).unwrap_or_else(|| {
            known.push(self.runs.len());
            self.runs.push(HeadRun { gpu: gpu.clone(), stream, samples: RunBuffer::default() });
            self.runs.len() - 1
        })
    }

    pub(crate) fn runs_of(&self, gpu: &GpuId) -> impl Iterator<Item = &HeadRun> {
        self.runs_by_gpu.get(gpu).into_iter().flatten().map(|run| &self.runs[*run])
    }

    pub(crate) fn stream(&self, id: &StreamId) -> Option<&HeadStream> {
        self.streams.get(*self.streams_by_id.get(id)?)
    }

    pub(crate) fn first_position(&self) -> Option<Position> {
        Some(self.streams.first()?.receipts.first()?.position)
    }

    pub(crate) fn segments_due(&self, weight_max: usize) -> usize {
        let held = self.sample_count + BATCH_WEIGHT * self.batch_count + STREAM_WEIGHT * self.streams.len();
        segments_due(held.max(self.logged_bytes / LOGGED_BYTES_PER_SAMPLE), self.runs.len(), weight_max)
    }
}

impl HeadStream {
    pub(crate) fn receipt(&self, sequence: i64) -> Option<Receipt> {
        let ordered = &self.receipts[..self.receipts.len() - self.unordered.len()];
        let found = ordered.binary_search_by_key(&sequence, |it| it.sequence).ok();
        found.or_else(|| self.unordered.get(&sequence).copied()).map(|index| self.receipts[index])
    }
}
