//! Writes of facts and imported samples: applied whole or not at all.

use gpuledger_api::store::Request;
use gpuledger_api::store::segment::Origin;
use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_core::facts::{Caveat, Change, FactName, Outcome};
use gpuledger_core::pods::Sighting;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::journal::{self, Record};
use crate::plan::Plan;
use crate::{Error, Ledger, Note, Position, Result, Snapshot, StagedFile};

#[derive(Debug, Default)]
pub struct Write {
    pub changes: Vec<Change>,
    /// Each file of samples, with the change that adds its fact of kind `imports`.
    pub files: Vec<(Change, StagedFile)>,
    /// Merged with the pods' allocations, once the files have registered their instances.
    pub sightings: Vec<Sighting>,
    /// Empty for none.
    pub request_id: String,
    pub actor: String,
    /// Recorded with it, such as the approval that lets it through.
    pub note: Option<Note>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    pub position: Position,
    /// For each change, then for each file.
    pub outcomes: Vec<Outcome>,
    /// Of the allocations that sightings added, amended or withdrew. A retry gives none.
    pub pod_outcomes: Vec<Outcome>,
}

impl Write {
    pub(crate) fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(self.files.iter().map(|(change, _)| change))
    }

    fn content_sha256(&self) -> Vec<u8> {
        let mut hasher = Sha256::new();
        for change in self.all_changes() {
            hasher.update(v1::FactChange::from(change).encode_length_delimited_to_vec());
        }
        for sighting in &self.sightings {
            hasher.update(v1::Sighting::from(sighting).encode_length_delimited_to_vec());
        }
        hasher.finalize().to_vec()
    }
}

impl Ledger {
    pub fn write(&self, write: Write, now: Instant) -> Result<Written> {
        let mut writers = self.writers()?;
        if let Some(first_answer) = self.first_answer(&write)? {
            let note = write.note.map(|note| vec![Record::Note(Box::new(note))]);
            note.map(|note| self.commit(&mut writers, note, None, (&write.actor, now))).transpose()?;
            return Ok(first_answer);
        }
        let mut plan = Plan::new(self);
        let outcomes = plan.apply_write(&write)?;
        let pod_outcomes = plan.merge_sightings(&write.sightings, now)?;
        plan.records.extend(write.note.clone().map(|note| Record::Note(Box::new(note))));
        if !write.request_id.is_empty() {
            plan.records.push(Record::Request(Box::new(Request {
                request_id: write.request_id.clone(),
                content_sha256: write.content_sha256(),
                outcomes: outcomes.iter().map(|outcome| v1::WriteOutcome::from(*outcome).into()).collect(),
            })));
        }
        for ((change, file), outcome) in write.files.into_iter().zip(&outcomes[write.changes.len()..]) {
            // An import that is brought back after a withdrawal still has its segments.
            if matches!(outcome, Outcome::Added | Outcome::Amended) && !self.has_import(&change.name) {
                for segment in file.segments {
                    let origin = Origin::ImportId(file.import.id.to_string());
                    plan.records.push(Record::Segment(segment.place(&self.folder, origin)?.into()));
                }
            }
        }
        Ok(Written { position: plan.commit(&mut writers, (&write.actor, now))?, outcomes, pod_outcomes })
    }

    /// Records those of `caveats` whose names are new, so that none comes back once it is withdrawn.
    pub fn add_caveats(&self, caveats: &[Caveat], author: (&str, Instant)) -> Result<()> {
        let mut writers = self.writers()?;
        let mut plan = Plan::new(self);
        caveats.iter().try_for_each(|caveat| plan.add_caveat(caveat))?;
        plan.commit(&mut writers, author).map(drop)
    }

    /// What [`Self::write`] would answer, with the ledger before and after it. The second knows
    /// the extent of the new samples but not their values, which is all that money depends on.
    pub fn preview(&self, write: &Write, now: Instant) -> Result<(Written, [Snapshot<'_>; 2])> {
        let mut plan = Plan::new(self);
        let before = Snapshot::new(self, plan.position, now, plan.book.clone());
        let outcomes = plan.apply_write(write)?;
        let pod_outcomes = plan.merge_sightings(&write.sightings, now)?;
        let mut after = Snapshot::new(self, plan.position, now, plan.book);
        for (_, file) in write.files.iter().filter(|(change, _)| after.book.get(&change.name).is_some()) {
            for (gpu, extent) in &file.extents {
                after
                    .staged
                    .entry(gpu.clone())
                    .and_modify(|known| *known = known.hull(*extent))
                    .or_insert(*extent);
            }
        }
        let written =
            self.first_answer(write)?.unwrap_or(Written { position: plan.position, outcomes, pod_outcomes });
        Ok((written, [before, after]))
    }

    pub(crate) fn has_import(&self, name: &FactName) -> bool {
        self.store().segments.iter().any(|segment| segment.import.as_ref() == Some(name))
    }

    fn first_answer(&self, write: &Write) -> Result<Option<Written>> {
        let Some(location) = self.index.request(&write.request_id)? else { return Ok(None) };
        let mut first = journal::read(&self.folder.journal(), location)?;
        match first.records.pop() {
            Some((Record::Request(request), _)) if request.content_sha256 == write.content_sha256() => {
                let outcomes =
                    request.outcomes.iter().filter_map(|it| v1::WriteOutcome::read("", *it).ok()).collect();
                Ok(Some(Written { position: first.position, outcomes, pod_outcomes: Vec::new() }))
            }
            _ => Err(Error::RequestIdReused(write.request_id.clone())),
        }
    }
}
