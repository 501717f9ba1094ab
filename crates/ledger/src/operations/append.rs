//! Streamed batches: stored once, together with the record that says so.

use foldhash::HashMap;
use gpuledger_api::store::LoggedBatches;
use gpuledger_core::{Instant, StreamId};
use gpuledger_frames::Magic;
use prost::Message;

use crate::packed::{PackedBatch, PackedSamples, Said};
use crate::plan::Plan;
use crate::repeats::Repeats;
use crate::state::Writers;
use crate::store::Store;
use crate::{Error, Ledger, Position, Result};

pub(crate) const LOG_MAGIC: Magic = *b"GLSMPL01";
/// The actor of the facts that streamed samples cause, where their sender is not known.
const COLLECTOR: &str = "collector";
const STREAMS_REMEMBERED_MAX: usize = 500_000;

/// Each holds the position of the batch that stands under that id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    /// On disk; safe to acknowledge.
    New(Position),
    /// Seen before with the same samples, so nothing is counted twice.
    Duplicate(Position),
    /// Seen before with other samples; the first stands.
    Conflict(Position),
}

/// What a batch's id was first used for.
#[derive(Clone, Copy)]
enum First {
    Stored(Position),
    /// The index among the new batches of this call.
    New(usize),
}

type Verdict = fn(Position) -> Appended;

/// The batches of one call that are new, in order.
#[derive(Default)]
struct Fresh {
    batches: Vec<PackedSamples>,
    /// Filled in only when some batch may be a repeat.
    by_id: HashMap<(StreamId, i64), usize>,
}

impl Fresh {
    fn find(&mut self, batch: &PackedSamples) -> Option<(usize, &PackedSamples)> {
        let unlisted = self.batches.iter().enumerate().skip(self.by_id.len());
        self.by_id.extend(unlisted.map(|(index, it)| ((it.stream.clone(), it.sequence), index)));
        self.by_id.get(&(batch.stream.clone(), batch.sequence)).map(|index| (*index, &self.batches[*index]))
    }
}

impl Writers {
    /// Whether the batch is above all that its stream has sent, which shows it new without a search.
    fn raises_ceiling(&mut self, batch: &PackedSamples, repeats: &Repeats) -> Result<bool> {
        let ceiling = match self.ceilings.get_mut(&batch.stream) {
            Some(known) => known,
            None => {
                self.ceilings.entry(batch.stream.clone()).or_insert(repeats.highest_sequence(&batch.stream)?)
            }
        };
        Ok(std::mem::replace(ceiling, batch.sequence.max(*ceiling)) < batch.sequence)
    }

    fn judge(
        &mut self,
        batch: PackedSamples,
        fresh: &mut Fresh,
        repeats: &mut Repeats,
    ) -> Result<(First, Verdict)> {
        let verdict =
            |is_same: bool| if is_same { Appended::Duplicate as Verdict } else { Appended::Conflict };
        if !self.raises_ceiling(&batch, repeats)? {
            if let Some((index, first)) = fresh.find(&batch) {
                let is_same =
                    (&first.gpus, &first.counts, &first.rows) == (&batch.gpus, &batch.counts, &batch.rows);
                return Ok((First::New(index), verdict(is_same)));
            } else if let Some(receipt) = repeats.receipt(&batch.stream, batch.sequence)? {
                return Ok((First::Stored(receipt.position), verdict(repeats.is_same(&batch, receipt)?)));
            }
        }
        fresh.batches.push(batch);
        Ok((First::New(fresh.batches.len() - 1), Appended::New))
    }
}

impl Ledger {
    /// Stores the new ones among `batches` with one sync, and answers for each that they fold.
    /// After an error, none of them is stored.
    pub fn append(&self, batches: Vec<PackedBatch>, now: Instant) -> Result<Vec<Appended>> {
        let mut writers = self.writers()?;
        if writers.ceilings.len() > STREAMS_REMEMBERED_MAX {
            writers.ceilings.clear();
        }
        let (mut repeats, mut fresh, mut verdicts, mut news) =
            (Repeats::new(self), Fresh::default(), Vec::new(), Vec::new());
        for PackedBatch { described, census_times, samples } in batches {
            let known = fresh.batches.len();
            for batch in samples {
                verdicts.push(writers.judge(batch, &mut fresh, &mut repeats)?);
            }
            news.extend((fresh.batches.len() > known).then_some((described, census_times)));
        }
        // First, so that no stored sample is ever without its GPU.
        for alike in news.chunk_by(|a, b| a.0.actor == b.0.actor) {
            let mut plan = Plan::new(self);
            alike.iter().try_for_each(|(batch, census_times)| plan.learn_from(batch, census_times, now))?;
            plan.commit(&mut writers, (alike[0].0.actor.as_deref().unwrap_or(COLLECTOR), now))?;
        }
        let first_position = self.position() + 1;
        if !fresh.batches.is_empty() {
            self.log(&mut writers, &fresh.batches, first_position, now)?;
        }
        drop(writers);
        let position = |first: First| match first {
            First::Stored(position) => position,
            First::New(index) => first_position + index as Position,
        };
        Ok(verdicts.into_iter().map(|(first, verdict)| verdict(position(first))).collect())
    }

    fn log(
        &self,
        writers: &mut Writers,
        new: &[PackedSamples],
        first_position: Position,
        now: Instant,
    ) -> Result<()> {
        let (recorded, before) =
            (self.state.read().recorded.max(now), [None].into_iter().chain(new.iter().map(Some)));
        let batches =
            new.iter().zip(before).map(|(batch, before)| writers.said.write(batch, before)).collect();
        let frame =
            LoggedBatches { first_position, record_time_ms: recorded.millis(), batches }.encode_to_vec();
        writers.log.append(&frame).inspect_err(|_| writers.said = Said::default())?;
        let taken = self.store().take_frame(new, (first_position, recorded), frame.len());
        let last_position = taken.ok_or_else(|| Error::Index("a batch cannot be read back".to_owned()))?;
        self.state.write().advance(last_position, recorded);
        Ok(())
    }

    /// Where the batch with this id was recorded, if it was.
    pub fn find_batch(&self, stream: &StreamId, sequence: i64) -> Result<Option<Position>> {
        Ok(Repeats::new(self).receipt(stream, sequence)?.map(|receipt| receipt.position))
    }
}

impl Store {
    /// Takes in one frame of a sample log, of `length` bytes. Returns its last position.
    pub(crate) fn take_frame(
        &self,
        batches: &[PackedSamples],
        (first_position, recorded): (Position, Instant),
        length: usize,
    ) -> Option<Position> {
        let (mut head, mut position) = (self.head.write(), first_position.checked_sub(1)?);
        for batch in batches {
            position = position.checked_add(1)?;
            head.insert(batch, position)?;
        }
        head.clock.push((position, recorded));
        head.logged_bytes += length;
        Some(position)
    }
}
