//! Writes of facts and imported samples: applied whole or not at all.

use gpuledger_api::store::Request;
use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_core::facts::{Caveat, Outcome};
use gpuledger_samples::Position;

use super::open::Ledger;
use crate::error::{Error, Result};
use crate::journal::Record;
use crate::plan::{Plan, Write};
use crate::snapshot::Snapshot;

/// The answer to a write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    pub position: Position,
    /// An outcome for each change, then for each file.
    pub outcomes: Vec<Outcome>,
    /// The outcomes of the allocations that sightings added, amended or withdrew. A retry gives none.
    pub pod_outcomes: Vec<Outcome>,
}

impl Ledger {
    /// Applies `write` whole or not at all. A retry under the same request id gets the first answer.
    pub fn write(&self, write: Write, now: Instant) -> Result<Written> {
        let mut turn = self.storage.turn()?;
        if let Some(first_answer) = self.first_answer(&write)? {
            if let Some(note) = write.note {
                turn.commit(vec![note.into()], None, (&write.actor, now))?;
            }
            return Ok(first_answer);
        }

        let mut plan = Plan::new(&self.storage);
        let outcomes = plan.apply_write(&write)?;
        let pod_outcomes = plan.merge_sightings(&write.sightings, now)?;
        plan.records.extend(write.note.clone().map(Record::from));
        if !write.request_id.is_empty() {
            plan.records.push(Record::Request(Box::new(Request {
                request_id: write.request_id.clone(),
                content_sha256: write.content_sha256(),
                outcomes: outcomes.iter().map(|outcome| v1::WriteOutcome::from(*outcome).into()).collect(),
            })));
        }

        let file_outcomes = &outcomes[write.changes.len()..];
        for ((change, file), outcome) in write.files.into_iter().zip(file_outcomes) {
            // An import that is brought back after a withdrawal still has its segments.
            if matches!(outcome, Outcome::Added | Outcome::Amended)
                && !self.storage.samples.has_import(&change.name)
            {
                let segments = file.place(&self.storage.samples)?;
                plan.records.extend(segments.into_iter().map(|segment| Record::Segment(segment.into())));
            }
        }

        let position = plan.commit(&mut turn, (&write.actor, now))?;
        Ok(Written { position, outcomes, pod_outcomes })
    }

    /// Records those of `caveats` whose names are new, so that none comes back once it is withdrawn.
    pub fn add_caveats(&self, caveats: &[Caveat], author: (&str, Instant)) -> Result<()> {
        let mut turn = self.storage.turn()?;
        let mut plan = Plan::new(&self.storage);
        for caveat in caveats {
            plan.add_caveat(caveat)?;
        }
        plan.commit(&mut turn, author)?;
        Ok(())
    }

    /// What [`Self::write`] would answer, with the ledger before and after it. The second knows
    /// the extent of the new samples but not their values, which is all that money depends on.
    pub fn preview(&self, write: &Write, now: Instant) -> Result<(Written, [Snapshot<'_>; 2])> {
        let mut plan = Plan::new(&self.storage);
        let before = Snapshot::new(&self.storage, plan.position, now, plan.book.clone());
        let outcomes = plan.apply_write(write)?;
        let pod_outcomes = plan.merge_sightings(&write.sightings, now)?;

        let mut after = Snapshot::new(&self.storage, plan.position, now, plan.book);
        for (_, file) in write.files.iter().filter(|(change, _)| after.book.get(&change.name).is_some()) {
            for (gpu, extent) in file.extents() {
                let known = after.staged.entry(gpu.clone());
                known.and_modify(|known| *known = known.hull(*extent)).or_insert(*extent);
            }
        }

        let written =
            self.first_answer(write)?.unwrap_or(Written { position: plan.position, outcomes, pod_outcomes });
        Ok((written, [before, after]))
    }

    /// The answer that an earlier write with this request id got. It is an error if that write was another.
    fn first_answer(&self, write: &Write) -> Result<Option<Written>> {
        let Some(mut first) = self.storage.history.request(&write.request_id)? else { return Ok(None) };
        match first.records.pop() {
            Some((Record::Request(request), _)) if request.content_sha256 == write.content_sha256() => {
                let outcomes = request
                    .outcomes
                    .iter()
                    .filter_map(|outcome| v1::WriteOutcome::read("", *outcome).ok())
                    .collect();
                Ok(Some(Written { position: first.position, outcomes, pod_outcomes: Vec::new() }))
            }
            _ => Err(Error::RequestIdReused(write.request_id.clone())),
        }
    }
}
