//! Sorts the batches of one append into new ones, duplicates and conflicts.

use foldhash::HashMap;
use gpuledger_core::{Batch, Instant, StreamId};

use super::dedup::StoredBatches;
use crate::codec::{PackedBatch, PackedSamples};
use crate::error::Result;
use crate::position::Position;

const STREAMS_REMEMBERED_MAX: usize = 500_000;

/// What became of a batch. Each variant holds the position of the batch that stands under its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    /// On disk; safe to acknowledge.
    New(Position),
    /// Seen before with the same samples, so nothing is counted twice.
    Duplicate(Position),
    /// Seen before with other samples; the first stands.
    Conflict(Position),
}

/// Where the first batch with some id is.
#[derive(Clone, Copy)]
enum First {
    Stored(Position),
    /// An index among the new batches of this append.
    New(usize),
}

/// One of the variants of [`Appended`], waiting for its position.
type Verdict = fn(Position) -> Appended;

/// What a new batch says besides its samples. The ledger derives facts from it.
pub struct NewBatch {
    /// Each series has its earliest sample alone.
    pub batch: Batch,
    /// The times of the later censuses that were folded into the batch.
    pub census_times: Vec<Instant>,
}

/// The batches of one append, judged but not stored yet.
#[derive(Default)]
pub struct Admission {
    new_batches: Vec<NewBatch>,
    pub(super) new_samples: Vec<PackedSamples>,
    /// Indexes into `new_samples`. It is filled in only when some batch may be a repeat.
    by_id: HashMap<(StreamId, i64), usize>,
    /// The verdict on each batch, in the order given.
    verdicts: Vec<(First, Verdict)>,
}

/// For each stream, a sequence that none of its stored batches exceeds.
#[derive(Default)]
pub(super) struct Ceilings {
    by_stream: HashMap<StreamId, i64>,
}

impl Ceilings {
    /// Whether the batch is above all that its stream has sent, which shows it to be new without a search.
    fn raise(&mut self, batch: &PackedSamples, stored: &StoredBatches) -> Result<bool> {
        let ceiling = match self.by_stream.get_mut(&batch.stream) {
            Some(known) => known,
            None => {
                self.by_stream.entry(batch.stream.clone()).or_insert(stored.highest_sequence(&batch.stream)?)
            }
        };
        let is_above = batch.sequence > *ceiling;
        *ceiling = batch.sequence.max(*ceiling);
        Ok(is_above)
    }
}

impl Admission {
    pub(super) fn of(
        batches: Vec<PackedBatch>,
        ceilings: &mut Ceilings,
        mut stored: StoredBatches,
    ) -> Result<Self> {
        if ceilings.by_stream.len() > STREAMS_REMEMBERED_MAX {
            ceilings.by_stream.clear();
        }
        let mut admission = Self::default();
        for PackedBatch { described, census_times, samples } in batches {
            let count_before = admission.new_samples.len();
            for batch in samples {
                let verdict = admission.judge(batch, ceilings, &mut stored)?;
                admission.verdicts.push(verdict);
            }
            if admission.new_samples.len() > count_before {
                admission.new_batches.push(NewBatch { batch: described, census_times });
            }
        }
        Ok(admission)
    }

    pub fn new_batches(&self) -> &[NewBatch] {
        &self.new_batches
    }

    /// An answer for each batch, given that the new ones were stored from `first_position` on.
    pub fn answers(self, first_position: Position) -> Vec<Appended> {
        let position_of = |first: First| match first {
            First::Stored(position) => position,
            First::New(index) => first_position + index as Position,
        };
        self.verdicts.into_iter().map(|(first, verdict)| verdict(position_of(first))).collect()
    }

    fn judge(
        &mut self,
        batch: PackedSamples,
        ceilings: &mut Ceilings,
        stored: &mut StoredBatches,
    ) -> Result<(First, Verdict)> {
        let repeat =
            |is_same: bool| -> Verdict { if is_same { Appended::Duplicate } else { Appended::Conflict } };
        if !ceilings.raise(&batch, stored)? {
            if let Some(index) = self.find_new(&batch) {
                let first = &self.new_samples[index];
                let is_same =
                    first.gpus == batch.gpus && first.counts == batch.counts && first.rows == batch.rows;
                return Ok((First::New(index), repeat(is_same)));
            }
            if let Some(receipt) = stored.receipt(&batch.stream, batch.sequence)? {
                return Ok((First::Stored(receipt.position), repeat(stored.is_same(&batch, receipt)?)));
            }
        }
        self.new_samples.push(batch);
        Ok((First::New(self.new_samples.len() - 1), Appended::New))
    }

    /// The index of an earlier batch of this append that has the same id.
    fn find_new(&mut self, batch: &PackedSamples) -> Option<usize> {
        let unlisted = self.new_samples.iter().enumerate().skip(self.by_id.len());
        self.by_id.extend(unlisted.map(|(index, new)| ((new.stream.clone(), new.sequence), index)));
        self.by_id.get(&(batch.stream.clone(), batch.sequence)).copied()
    }
}
