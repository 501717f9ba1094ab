//! Writes of facts and imported samples: applied whole or not at all.

use std::sync::Arc;

use gpuledger_api::store::Request;
use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_core::facts::{Caveat, Outcome};
use gpuledger_samples::Position;

use super::open::Ledger;
use super::write_queue::WaitingWrite;
use crate::error::{Error, Result, catching};
use crate::journal::{AdminRecord, Record, Stored};
use crate::plan::{Plan, Write, Written};
use crate::snapshot::Snapshot;

/// A write that is planned and not yet committed.
enum Planned {
    /// A retry, with the answer that it got the first time.
    Repeated(Written),
    /// Its answer's position counts from the position before the plan's first write.
    New(Written),
}

impl Planned {
    fn answer(self, before_first: Position) -> Written {
        match self {
            Self::Repeated(first_answer) => first_answer,
            Self::New(written) => Written { position: before_first + written.position, ..written },
        }
    }
}

impl Ledger {
    /// Applies `write` whole or not at all. A retry under the same request id gets the first answer.
    pub fn write(&self, write: Write, now: Instant) -> Result<Written> {
        self.storage.correct_clock(now)?;
        if write.is_small() {
            let answer = self.waiting_writes.submit(write, now, |group| self.write_group(group));
            return answer
                .unwrap_or_else(|| Err(Error::Check("the write was not stored; send it again".to_owned())));
        }
        self.upload_files(&write)?;
        catching(|| {
            let mut turn = self.storage.turn()?;
            let mut plan = Plan::new(&self.storage);
            let planned = self.plan_write(&mut plan, write, now)?;
            Ok(planned.answer(plan.commit(&mut turn)?))
        })
    }

    /// This comes before the turn, so that other writes do not wait for the shared store.
    fn upload_files(&self, write: &Write) -> Result<()> {
        let storage = &self.storage;
        for (_, file) in write.files.iter().filter(|(change, _)| !storage.samples.has_import(&change.name)) {
            storage.check_store()?;
            storage.upload(|store| file.upload(&storage.samples, store))?;
        }
        Ok(())
    }

    /// Commits the valid writes of `group` with one sync, and answers them all.
    fn write_group(&self, group: Vec<WaitingWrite>) {
        let (writes, replies): (Vec<_>, Vec<_>) =
            group.into_iter().map(|WaitingWrite { write, now, reply }| ((write, now), reply)).unzip();
        let committed: Result<Vec<Result<Written>>> = catching(|| {
            let mut turn = self.storage.turn()?;
            let mut plan = Plan::new(&self.storage);
            let attempt = |(write, now)| plan.attempt(|plan| self.plan_write(plan, write, now));
            let planned = Vec::from_iter(writes.into_iter().map(attempt));
            let before_first = plan.commit(&mut turn)?;
            Ok(planned.into_iter().map(|planned| Ok(planned?.answer(before_first))).collect())
        });

        // Sending fails only if nobody waits for the answer.
        match committed {
            Ok(answers) => {
                replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(answer)))
            }
            Err(error) => {
                let error = Arc::new(error);
                replies.into_iter().for_each(|reply| drop(reply.send(Err(Error::Shared(error.clone())))));
            }
        }
    }

    fn plan_write(&self, plan: &mut Plan, write: Write, now: Instant) -> Result<Planned> {
        let author = (write.actor.as_str(), now);
        if let Some(first_answer) = self.first_answer(&write)? {
            plan.records.extend(write.note.map(Record::from));
            plan.end_write(author);
            return Ok(Planned::Repeated(first_answer));
        }

        let written = plan.carry_out(&write, now)?;
        let outcomes = &written.outcomes;
        plan.records.extend(write.note.clone().map(Record::from));
        plan.records.extend(write.dispute.clone().map(AdminRecord::Dispute).map(Record::from));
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
        let position = plan.end_write(author) as Position;
        Ok(Planned::New(Written { position, ..written }))
    }

    /// Records those of `caveats` whose names are new, so that none comes back once it is withdrawn.
    pub fn add_caveats(&self, caveats: &[Caveat], author: (&str, Instant)) -> Result<()> {
        let mut turn = self.storage.turn()?;
        let mut plan = Plan::new(&self.storage);
        for caveat in caveats {
            plan.add_caveat(caveat)?;
        }
        plan.end_write(author);
        plan.commit(&mut turn)?;
        Ok(())
    }

    /// What [`Self::write`] would answer, with the ledger before and after it. The second knows
    /// the extent of the new samples but not their values, which is all that money depends on.
    pub fn preview(&self, write: &Write, now: Instant) -> Result<(Written, [Snapshot<'_>; 2])> {
        let mut plan = Plan::new(&self.storage);
        let before = Snapshot::new(&self.storage, plan.position, now, plan.book.clone());
        let planned = plan.carry_out(write, now)?;
        plan.complete_book();
        let mut after = Snapshot::new(&self.storage, plan.position, now, plan.book);
        for (_, file) in write.files.iter().filter(|(change, _)| after.book.get(&change.name).is_some()) {
            for (gpu, extent) in file.extents() {
                let known = Arc::make_mut(&mut after.staged).entry(gpu.clone());
                known.and_modify(|known| *known = known.hull(*extent)).or_insert(*extent);
            }
        }

        let written = self.first_answer(write)?.unwrap_or(planned);
        Ok((written, [before, after]))
    }

    /// The answer that an earlier write with this request id got. It is an error if that write was another.
    fn first_answer(&self, write: &Write) -> Result<Option<Written>> {
        if write.request_id.is_empty() {
            return Ok(None);
        }
        let Some(Stored { record, tick, .. }) = self.storage.history.request(&write.request_id)? else {
            return Ok(None);
        };
        match record {
            Record::Request(request) if request.content_sha256 == write.content_sha256() => {
                let outcomes = request
                    .outcomes
                    .iter()
                    .filter_map(|outcome| v1::WriteOutcome::read("", *outcome).ok())
                    .collect();
                Ok(Some(Written {
                    position: tick.position,
                    outcomes,
                    pod_outcomes: Vec::new(),
                    problems: Vec::new(),
                    held_back: Vec::new(),
                }))
            }
            _ => Err(Error::RequestIdReused(write.request_id.clone())),
        }
    }
}
