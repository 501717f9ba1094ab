//! Sorts the batches of one append into new ones, duplicates and conflicts.

use foldhash::HashMap;
use gpuledger_core::{Batch, Instant, StreamId};

use super::dedup::StoredBatches;
use crate::codec::{Heading, LogEntry, PackedBatch, PackedSamples};
use crate::error::{Error, Result};
use crate::position::Position;
use crate::store::SampleStore;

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

/// The verdict on each batch of one request, waiting for the positions.
pub struct Verdicts(Vec<(First, Verdict)>);

impl Verdicts {
    /// An answer for each batch, given that the append's new ones were stored from `first_position` on.
    pub fn answers(self, first_position: Position) -> Vec<Appended> {
        let position_of = |first: First| match first {
            First::Stored(position) => position,
            First::New(index) => first_position + index as Position,
        };
        self.0.into_iter().map(|(first, verdict)| verdict(position_of(first))).collect()
    }
}

/// For each stream, a sequence that none of its stored batches exceeds.
#[derive(Default)]
pub struct Ceilings {
    by_stream: HashMap<StreamId, i64>,
}

impl Ceilings {
    /// Whether the batches are above all that their stream has sent, which shows them to be new without a search.
    fn raise(&mut self, heading: &Heading, stored: &StoredBatches) -> Result<bool> {
        let ceiling = match self.by_stream.get_mut(heading.stream) {
            Some(known) => known,
            None => self
                .by_stream
                .entry(heading.stream.clone())
                .or_insert(stored.highest_sequence(heading.stream)?),
        };
        let is_above = heading.sequence > *ceiling;
        *ceiling = heading.sequence.saturating_add(heading.batch_count as i64 - 1).max(*ceiling);
        Ok(is_above)
    }
}

/// The batches of one append, judged but not stored yet. Only one may be under way at a time.
pub struct Admission<'a> {
    ceilings: &'a mut Ceilings,
    stored: StoredBatches<'a>,
    pub(super) new_entries: Vec<LogEntry>,
    new_count: usize,
    /// The batches of the first `listed_count` new entries, each with its index. It is filled in only when some
    /// batch may be a repeat.
    by_id: HashMap<(StreamId, i64), (usize, PackedSamples)>,
    listed_count: usize,
}

impl<'a> Admission<'a> {
    /// `latest` is the last position that was given out.
    pub fn new(store: &'a SampleStore, latest: Position, ceilings: &'a mut Ceilings) -> Self {
        if ceilings.by_stream.len() > STREAMS_REMEMBERED_MAX {
            ceilings.by_stream.clear();
        }
        let stored = StoredBatches::new(store, latest);
        Self {
            ceilings,
            stored,
            new_entries: Vec::new(),
            new_count: 0,
            by_id: HashMap::default(),
            listed_count: 0,
        }
    }

    /// Judges one request's batches. If any is new, `learn` is shown what they say besides their samples, and the
    /// times of their later censuses. After an error, of `learn` too, the admission is as it was.
    pub fn add<E: From<Error>>(
        &mut self,
        request: PackedBatch,
        learn: impl FnOnce(&Batch, &[Instant]) -> std::result::Result<(), E>,
    ) -> std::result::Result<Verdicts, E> {
        let PackedBatch { described, census_times, entries } = request;
        let entry_count = self.new_entries.len();
        let new_count = self.new_count;

        let mut verdicts = Vec::new();
        let mut outcome =
            entries.into_iter().try_for_each(|entry| self.judge(entry, &mut verdicts)).map_err(E::from);
        if outcome.is_ok() && self.new_count > new_count {
            outcome = learn(&described, &census_times);
        }
        if outcome.is_err() {
            self.new_entries.truncate(entry_count);
            self.new_count = new_count;
            self.by_id.clear();
            self.listed_count = 0;
        }
        outcome.map(|()| Verdicts(verdicts))
    }

    fn judge(&mut self, entry: LogEntry, verdicts: &mut Vec<(First, Verdict)>) -> Result<()> {
        if self.ceilings.raise(&entry.heading(), &self.stored)? {
            self.accept(entry, verdicts);
            return Ok(());
        }
        for batch in entry.batches() {
            match self.repeated(&batch)? {
                Some((first, true)) => verdicts.push((first, Appended::Duplicate)),
                Some((first, false)) => verdicts.push((first, Appended::Conflict)),
                None => self.accept(LogEntry::Batch(batch), verdicts),
            }
        }
        Ok(())
    }

    fn accept(&mut self, entry: LogEntry, verdicts: &mut Vec<(First, Verdict)>) {
        let indexes = self.new_count..self.new_count + entry.heading().batch_count;
        self.new_count = indexes.end;
        verdicts.extend(indexes.map(|index| (First::New(index), Appended::New as Verdict)));
        self.new_entries.push(entry);
    }

    /// Where an earlier batch with the same id is, if there is one, and whether it has the same samples.
    fn repeated(&mut self, batch: &PackedSamples) -> Result<Option<(First, bool)>> {
        for new in self.new_entries[self.listed_count..].iter().flat_map(LogEntry::batches) {
            let index = self.by_id.len();
            self.by_id.insert((new.stream.clone(), new.sequence), (index, new));
        }
        self.listed_count = self.new_entries.len();

        if let Some((index, first)) = self.by_id.get(&(batch.stream.clone(), batch.sequence)) {
            let is_same =
                first.gpus == batch.gpus && first.counts == batch.counts && first.rows == batch.rows;
            return Ok(Some((First::New(*index), is_same)));
        }
        let Some(receipt) = self.stored.receipt(&batch.stream, batch.sequence)? else { return Ok(None) };
        Ok(Some((First::Stored(receipt.position), self.stored.is_same(batch, receipt)?)))
    }
}
