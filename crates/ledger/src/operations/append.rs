//! Stores streamed batches, each once.

use gpuledger_core::{Instant, StreamId};
use gpuledger_samples::{Appended, PackedBatch, Position};

use super::open::Ledger;
use crate::error::Result;
use crate::plan::Plan;

/// The actor of the facts that streamed samples cause, where their sender is not known.
const COLLECTOR: &str = "collector";

impl Ledger {
    /// Stores the new ones among `batches` with one sync, and answers for each batch that they fold.
    /// After an error, none of them is stored.
    pub fn append(&self, batches: Vec<PackedBatch>, now: Instant) -> Result<Vec<Appended>> {
        let mut turn = self.storage.turn()?;
        let admission = turn.admit(batches)?;

        // Facts come first, so that no stored sample is ever without its GPU.
        for of_one_actor in admission.new_batches().chunk_by(|a, b| a.batch.actor == b.batch.actor) {
            let mut plan = Plan::new(&self.storage);
            for new in of_one_actor {
                plan.learn_from(&new.batch, &new.census_times, now)?;
            }
            let actor = of_one_actor[0].batch.actor.as_deref().unwrap_or(COLLECTOR);
            plan.commit(&mut turn, (actor, now))?;
        }
        let first_position = turn.append(&admission, now)?;
        drop(turn);
        Ok(admission.answers(first_position))
    }

    /// Where the batch with this id was recorded, if it was.
    pub fn find_batch(&self, stream: &StreamId, sequence: i64) -> Result<Option<Position>> {
        Ok(gpuledger_samples::find_batch(&self.storage.samples, self.position(), stream, sequence)?)
    }
}
