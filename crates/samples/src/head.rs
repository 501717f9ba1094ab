//! The streamed samples that are in the sample logs and not yet in a segment.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_core::{GpuId, StreamId};
use parking_lot::RwLock;

use crate::codec::{
    BATCH, Heading, HeldBlock, LogEntry, PackedFold, PackedSamples, Receipt, RowCoder, RunBuffer, Summary,
    columns, is_same, is_sound, segments_due, shape_of,
};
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
    pub(crate) fn insert_frame(&mut self, entries: &[LogEntry], first: Tick, length: usize) -> Option<Tick> {
        let mut position = first.position.checked_sub(1)?;
        for entry in entries {
            let heading = entry.heading();
            let positions = position.checked_add(1)?..=position.checked_add(heading.batch_count as i64)?;
            position = *positions.end();
            let (stream, index) = self.add_receipts(&heading, *positions.start());
            match entry {
                LogEntry::Batch(batch) => self.add_rows(batch, stream, index, position)?,
                LogEntry::Fold(fold) => self.add_blocks(fold, stream, index, positions)?,
            }
        }
        let last = Tick { position, ..first };
        self.clock.push(last);
        self.logged_bytes += length;
        Some(last)
    }

    /// Returns the index of the batches' stream, and that of the first batch among the stream's receipts.
    fn add_receipts(&mut self, heading: &Heading, first_position: Position) -> (usize, usize) {
        let Heading { stream: id, sequence, batch_count, actor, gpus, counts } = *heading;
        let number = *self.streams_by_id.entry(id.clone()).or_insert(self.streams.len());
        if number == self.streams.len() {
            self.streams.push(HeadStream::new(id.clone()));
        }
        if !is_same(&self.streams[number].latest_gpus, gpus) {
            self.streams[number].latest_runs = gpus.iter().map(|gpu| self.run_index(gpu, number)).collect();
        }
        let stream = &mut self.streams[number];
        stream.latest_gpus = gpus.clone();

        stream.actors.extend(actor.clone());
        self.batch_count += batch_count;

        let first_index = stream.receipts.len();
        let is_unordered = !stream.unordered.is_empty()
            || stream.receipts.last().is_some_and(|last| last.sequence > sequence);
        let shape = shape_of(counts);
        for later in 0..batch_count as i64 {
            if is_unordered {
                stream.unordered.insert(sequence + later, stream.receipts.len());
            }
            stream.receipts.push(Receipt {
                sequence: sequence + later,
                position: first_position + later,
                shape,
            });
        }
        (number, first_index)
    }

    /// Adds a fold's blocks as they are, but for a column that numbers their batches from `first_index` on.
    fn add_blocks(
        &mut self,
        fold: &PackedFold,
        stream: usize,
        first_index: usize,
        positions: RangeInclusive<Position>,
    ) -> Option<()> {
        let (first_position, last_position) = positions.into_inner();
        // The series nearly always have as many samples each, and then share that column.
        let mut numbers: HashMap<usize, Vec<u8>> = HashMap::default();
        for (run, block) in self.streams[stream].latest_runs.iter().zip(&fold.blocks) {
            let length = block.sample_count();
            let number = |row: usize| [(first_index + row / (length / fold.batch_count)) as i64];
            let batches =
                numbers.entry(length).or_insert_with(|| columns::pack_rows((0..length).map(number)));
            let summary = Summary { span: block.span(), first_position, last_position, totals: block.totals };
            self.runs[*run].samples.push_block(HeldBlock { summary, bytes: block.numbered(batches)?.into() });
            self.sample_count += length;
        }
        Some(())
    }

    /// `index` is the batch's among its stream's receipts. `None` if its rows are not those of its counts.
    fn add_rows(
        &mut self,
        batch: &PackedSamples,
        stream: usize,
        index: usize,
        position: Position,
    ) -> Option<()> {
        let PackedSamples { counts, rows, .. } = batch;
        let stream = &self.streams[stream];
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
