//! Stores streamed batches, each once.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use gpuledger_core::{Instant, StreamId};
use gpuledger_samples::{Admission, Appended, PackedBatch, Position, Verdicts};

use super::open::Ledger;
use crate::error::{Error, Result, catching};
use crate::plan::Plan;
use crate::storage::Turn;

/// The actor of the facts that streamed samples cause, where their sender is not known.
const COLLECTOR: &str = "collector";
/// A write to the journal that takes longer than this is not waited for.
const PATIENCE: Duration = Duration::from_millis(5);

/// What became of one request's batches.
pub enum Appending {
    /// An answer for each batch that it folds.
    Answered(Vec<Appended>),
    /// None of them is stored.
    Failed(Error),
    /// Facts follow from it or from an earlier batch of its stream, and the journal is busy. Send it again, before
    /// any later batch of its stream.
    Deferred(Box<PackedBatch>),
}

impl Ledger {
    /// Stores the new ones among `batches` with one sync, and answers for each batch that they fold.
    /// After an error some may be stored, and are duplicates when they are sent again.
    pub fn append(&self, batches: Vec<PackedBatch>, now: Instant) -> Result<Vec<Appended>> {
        self.storage.correct_clock(now)?;
        let outcomes = catching(|| self.append_under(|| self.storage.turn().map(Some), batches, now))?;
        let mut answers = Vec::new();
        for outcome in outcomes {
            match outcome {
                Appending::Answered(own) => answers.extend(own),
                Appending::Failed(error) => return Err(error),
                Appending::Deferred(_) => {}
            }
        }
        Ok(answers)
    }

    /// Like [`Self::append`], but one request's failure is its own, and none waits for a long write to the journal.
    /// After an error, no samples are stored.
    pub fn append_each(&self, batches: Vec<PackedBatch>, now: Instant) -> Result<Vec<Appending>> {
        self.storage.correct_clock(now)?;
        catching(|| self.append_under(|| self.storage.turn_within(PATIENCE), batches, now))
    }

    fn append_under<'a>(
        &'a self,
        take_turn: impl FnOnce() -> Result<Option<Turn<'a>>>,
        batches: Vec<PackedBatch>,
        now: Instant,
    ) -> Result<Vec<Appending>> {
        let storage = &self.storage;
        let mut ceilings = storage.appending.lock();
        storage.check_leading()?;
        let turn = take_turn()?;
        let mut admission =
            Admission::new(&storage.samples, storage.history.latest().position, &mut ceilings);
        let mut plan = Plan::new(storage);
        let mut deferred_streams: HashSet<StreamId> = HashSet::default();
        let mut actor: Option<Arc<str>> = None;

        let mut judged = Vec::with_capacity(batches.len());
        for request in batches {
            let (batch, census_times) = request.described();
            if turn.is_none()
                && (deferred_streams.contains(&batch.stream)
                    || plan.would_learn_from(batch, census_times, now))
            {
                deferred_streams.insert(batch.stream.clone());
                judged.push(Err(Appending::Deferred(Box::new(request))));
                continue;
            }
            if batch.actor != actor {
                plan.end_write((actor.as_deref().unwrap_or(COLLECTOR), now));
                actor.clone_from(&batch.actor);
            }
            let verdicts = admission.add(request, |batch, census_times| match turn {
                Some(_) => plan.attempt(|plan| plan.learn_from(batch, census_times, now)),
                None => Ok(()),
            });
            judged.push(verdicts.map_err(Appending::Failed));
        }

        // Facts come first, so that no stored sample is ever without its GPU.
        if let Some(mut turn) = turn {
            plan.end_write((actor.as_deref().unwrap_or(COLLECTOR), now));
            plan.commit(&mut turn)?;
        }
        let first_position = storage.append(&admission, now)?;
        let answer = |judged: std::result::Result<Verdicts, Appending>| match judged {
            Ok(verdicts) => Appending::Answered(verdicts.answers(first_position)),
            Err(unstored) => unstored,
        };
        Ok(judged.into_iter().map(answer).collect())
    }

    /// Where the batch with this id was recorded, if it was.
    pub fn find_batch(&self, stream: &StreamId, sequence: i64) -> Result<Option<Position>> {
        let latest = self.storage.history.latest().position;
        Ok(gpuledger_samples::find_batch(&self.storage.samples, latest, stream, sequence)?)
    }
}
