//! The streamed samples that are in the sample logs and not yet in a segment.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_core::{GpuId, StreamId};
use parking_lot::RwLock;

use crate::codec::{BATCH, PackedSamples, Receipt, RowCoder, RunBuffer, is_same, is_sound, segments_due};
use crate::position::{Position, Tick};

/// The memory that a batch's receipt takes, counted in samples.
const BATCH_WEIGHT: usize = 2;
/// The memory that a stream takes, counted in samples.
const STREAM_WEIGHT: usize = 64;
/// This many bytes of a log weigh as much as a sample, since a restart must replay them.
const LOGGED_BYTES_PER_SAMPLE: usize = 24;

pub(crate) type SharedHead = Arc<RwLock<Head>>;

/// What a head knows of one stream.
#[derive(Debug)]
pub(crate) struct HeadStream {
    pub(crate) id: StreamId,
    /// A receipt for each batch, in order of position.
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) actors: BTreeSet<Arc<str>>,
    /// The index of each receipt by its sequence, from the first receipt that came out of order.
    unordered: HashMap<i64, usize>,
    /// The GPUs of the stream's last batch.
    latest_gpus: Arc<[GpuId]>,
    /// The index of the run of each of `latest_gpus`, which saves looking them up for the next batch.
    latest_runs: Vec<usize>,
}

/// One GPU's samples from one stream.
#[derive(Debug)]
pub(crate) struct HeadRun {
    pub(crate) gpu: GpuId,
    /// An index among the head's streams.
    pub(crate) stream: usize,
    pub(crate) samples: RunBuffer,
}

/// The samples of the unsealed logs, held in memory for reading.
#[derive(Debug, Default)]
pub(crate) struct Head {
    pub(crate) runs: Vec<HeadRun>,
    pub(crate) streams: Vec<HeadStream>,
    /// A tick for each frame of the logs.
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
            self.streams.push(HeadStream::new(id.clone()));
        }
        if !is_same(&self.streams[number].latest_gpus, gpus) {
            self.streams[number].latest_runs = gpus.iter().map(|gpu| self.run_index(gpu, number)).collect();
        }
        let stream = &mut self.streams[number];
        stream.latest_gpus = gpus.clone();

        let index = stream.receipts.len();
        if !stream.unordered.is_empty() || stream.receipts.last().is_some_and(|last| last.sequence > sequence)
        {
            stream.unordered.insert(sequence, index);
        }
        stream.receipts.push(Receipt { sequence, position, shape: batch.shape() });
        stream.actors.extend(actor.clone());
        self.batch_count += 1;

        let mut coder = RowCoder::default();
        let mut rows = &rows[..];
        for (run, count) in stream.latest_runs.iter().zip(counts.iter().copied()) {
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

    /// The index of the GPU's run in `stream`. The run is added if there is none.
    fn run_index(&mut self, gpu: &GpuId, stream: usize) -> usize {
        let known = self.runs_by_gpu.entry(gpu.clone()).or_default();
        if let Some(index) = known.iter().copied().rfind(|index| self.runs[*index].stream == stream) {
            return index;
        }
        let index = self.runs.len();
        known.push(index);
        self.runs.push(HeadRun { gpu: gpu.clone(), stream, samples: RunBuffer::default() });
        index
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

    /// How many segments' worth of samples the head holds.
    pub(crate) fn segments_due(&self, weight_max: usize) -> usize {
        let held = self.sample_count + BATCH_WEIGHT * self.batch_count + STREAM_WEIGHT * self.streams.len();
        segments_due(held.max(self.logged_bytes / LOGGED_BYTES_PER_SAMPLE), self.runs.len(), weight_max)
    }
}

impl HeadStream {
    fn new(id: StreamId) -> Self {
        Self {
            id,
            receipts: Vec::new(),
            actors: BTreeSet::new(),
            unordered: HashMap::default(),
            latest_gpus: Arc::default(),
            latest_runs: Vec::new(),
        }
    }

    pub(crate) fn receipt(&self, sequence: i64) -> Option<Receipt> {
        let ordered = &self.receipts[..self.receipts.len() - self.unordered.len()];
        let found = ordered.binary_search_by_key(&sequence, |receipt| receipt.sequence).ok();
        found.or_else(|| self.unordered.get(&sequence).copied()).map(|index| self.receipts[index])
    }
}
