//! Streamed batches: stored once, together with the record that says so.

use std::collections::HashMap;

use gpuledger_api::store::LoggedBatches;
use gpuledger_api::v1;
use gpuledger_core::{Batch, Instant, StreamId};
use gpuledger_frames::Magic;
use prost::Message;

use crate::head::{self, Receipt};
use crate::state::{State, Writers};
use crate::write::Plan;
use crate::{Ledger, Position, Result};

pub(crate) const LOG_MAGIC: Magic = *b"GLSLOG01";
/// The actor of the facts that streamed samples cause, where their sender is not known.
const COLLECTOR: &str = "collector";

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
    Stored(Receipt),
    /// The index among the new batches of this call.
    New(usize),
}

type Verdict = fn(Position) -> Appended;

impl Ledger {
    /// Stores the new ones among `batches` with one sync. After an error, none of them is stored.
    pub fn append(&self, batches: Vec<Batch>, now: Instant) -> Result<Vec<Appended>> {
        let encoded: Vec<Vec<u8>> =
            batches.iter().map(|it| v1::SampleBatch::new(it, v1::Series::bare).encode_to_vec()).collect();
        let mut writers = self.writers.lock();
        writers.check()?;
        let mut logged = LoggedBatches::default();
        let mut new: Vec<(Batch, i64)> = Vec::new();
        let mut new_by_id: HashMap<(StreamId, i64), usize> = HashMap::new();
        let mut verdicts: Vec<(First, Verdict)> = Vec::new();
        for (batch, bytes) in batches.into_iter().zip(encoded) {
            let (id, digest) = ((batch.stream.clone(), batch.sequence), head::digest(&bytes));
            let earlier = match new_by_id.get(&id) {
                Some(index) => Some((First::New(*index), new[*index].1)),
                None => self.receipt(&batch.stream, batch.sequence)?.map(|it| (First::Stored(it), it.digest)),
            };
            verdicts.push(match earlier {
                Some((first, stored)) if stored == digest => (first, Appended::Duplicate),
                Some((first, _)) => (first, Appended::Conflict),
                None => {
                    new_by_id.insert(id, new.len());
                    new.push((batch, digest));
                    logged.batches.push(bytes);
                    (First::New(new.len() - 1), Appended::New)
                }
            });
        }
        let first_position = if new.is_empty() { 0 } else { self.log(&mut writers, new, logged, now)? };
        let position = |first: First| match first {
            First::Stored(receipt) => receipt.position,
            First::New(index) => first_position + index as Position,
        };
        Ok(verdicts.into_iter().map(|(first, verdict)| verdict(position(first))).collect())
    }

    fn log(
        &self,
        writers: &mut Writers,
        new: Vec<(Batch, i64)>,
        mut logged: LoggedBatches,
        now: Instant,
    ) -> Result<Position> {
        // First, so that no stored sample is ever without its GPU.
        for alike in new.chunk_by(|a, b| a.0.actor == b.0.actor) {
            let mut plan = Plan::new(self);
            alike.iter().try_for_each(|(batch, _)| plan.learn_from(batch, now))?;
            plan.commit(writers, (alike[0].0.actor.as_deref().unwrap_or(COLLECTOR), now))?;
        }

        let state = self.state.read();
        for (index, (batch, _)) in (0..).zip(&new) {
            let is_new = |actor: &&str| {
                state.head.streams.get(&batch.stream).is_none_or(|it| !it.actors.contains(*actor))
            };
            logged
                .actors
                .extend(batch.actor.as_deref().filter(is_new).map(|actor| (index, actor.to_owned())));
        }
        let recorded = state.recorded.max(now);
        drop(state);
        (logged.first_position, logged.record_time_ms) = (self.position() + 1, recorded.millis());
        writers.log.append(&logged.encode_to_vec())?;
        self.state.write().take_batches(new, logged.first_position, recorded);
        Ok(logged.first_position)
    }

    /// Where the batch with this id was recorded, if it was.
    pub fn find_batch(&self, stream: &StreamId, sequence: i64) -> Result<Option<Position>> {
        Ok(self.receipt(stream, sequence)?.map(|receipt| receipt.position))
    }

    fn receipt(&self, stream: &StreamId, sequence: i64) -> Result<Option<Receipt>> {
        if let Some(receipt) = self.state.read().heads().find_map(|head| head.receipt(stream, sequence)) {
            return Ok(Some(receipt));
        }
        for (segment, receipts) in self.index.receipts(stream, sequence)? {
            let receipts = self.segment(segment)?.file.receipts(&receipts)?;
            if let Some(receipt) = receipts.into_iter().find(|receipt| receipt.sequence == sequence) {
                return Ok(Some(receipt));
            }
        }
        Ok(None)
    }
}

impl State {
    /// Takes in one frame of a sample log: batches with their digests.
    pub(crate) fn take_batches(
        &mut self,
        batches: Vec<(Batch, i64)>,
        first_position: Position,
        recorded: Instant,
    ) {
        let last_position = first_position + batches.len() as Position - 1;
        for (position, (batch, digest)) in (first_position..).zip(batches) {
            self.head.insert(batch, position, digest);
        }
        self.head.clock.push((last_position, recorded));
        self.advance(last_position, recorded);
    }
}
