//! Writes of facts and imported samples: applied whole or not at all.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gpuledger_api::store::Request;
use gpuledger_api::store::segment::Origin;
use gpuledger_api::v1;
use gpuledger_core::accounts::part_id;
use gpuledger_core::facts::{Allocation, Change, Fact, FactName, Kind, Outcome};
use gpuledger_core::{Batch, Book, Census, GpuId, HealthReport, Instant, Invalid, Series};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::journal::{self, Record};
use crate::state::Writers;
use crate::{Error, Ledger, Note, Position, Result, Snapshot, StagedFile};

#[derive(Debug, Default)]
pub struct Write {
    pub changes: Vec<Change>,
    /// Each file of samples, with the change that adds its [`Fact::SampleImport`].
    pub files: Vec<(Change, StagedFile)>,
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
}

/// Changes tried out on a copy of the book.
pub(crate) struct Plan<'a> {
    ledger: &'a Ledger,
    position: Position,
    book: Book,
    histories: HashMap<FactName, Vec<Change>>,
    records: Vec<Record>,
    next_entry: u64,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(ledger: &'a Ledger) -> Self {
        let state = ledger.state.read();
        Self {
            ledger,
            position: state.position,
            book: state.book.clone(),
            histories: HashMap::new(),
            records: Vec::new(),
            next_entry: state.tree.size(),
        }
    }

    fn history(&mut self, name: &FactName) -> Result<&mut Vec<Change>> {
        Ok(match self.histories.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let versions = self.ledger.versions(name, self.position)?;
                unknown.insert(versions.into_iter().map(|version| version.change).collect())
            }
        })
    }

    /// Also finds the contracts of allocations that have only an account, whichever comes first.
    fn apply(&mut self, change: &Change) -> Result<Outcome> {
        let outcome = match &change.fact {
            Some(Fact::Allocation(row)) if !row.account.is_empty() => self.record_parts(change, row)?,
            _ => self.record(change)?,
        };
        if let Some(Fact::Contract(contract)) = change.standing().filter(|_| outcome.is_recorded()) {
            for (name, row) in self.book.claimed_by(contract) {
                let revision = self.history(&name)?.last().map_or(0, |last| last.revision);
                let reason = "A contract now lists its account.".to_owned();
                self.record(&Change { revision, reason, ..Fact::Allocation(row).into() })?;
            }
        }
        Ok(outcome)
    }

    /// The outcome is the first part's.
    fn record_parts(&mut self, change: &Change, row: &Allocation) -> Result<Outcome> {
        let part = |row| {
            let Change { name, fact, .. } = Fact::Allocation(row).into();
            Change { name, fact, ..change.clone() }
        };
        let parts: Vec<Change> = self.book.mapped_parts(row).into_iter().map(part).collect();
        let outcome = self.record(parts.first().unwrap_or(change))?;
        if parts.is_empty() || outcome == Outcome::Superseded {
            return Ok(outcome);
        }
        parts.iter().skip(1).try_for_each(|part| self.record(part).map(drop))?;
        // It may have had more parts, under other terms.
        for id in (parts.len()..).map_while(|index| part_id(row.id.as_ref()?, index)) {
            let name = FactName::with_id(Kind::Allocation, &id);
            if self.book.get(&name).is_none() {
                break;
            }
            self.record(&Change { revision: change.revision, ..Change::withdrawal(name) })?;
        }
        Ok(outcome)
    }

    fn record(&mut self, change: &Change) -> Result<Outcome> {
        // What the ledger derives is checked too: the journal could not be read with a bad one in it.
        change.check().map_err(|fault| Error::Check(format!("{} cannot be stored: {fault}", change.name)))?;
        let history = self.history(&change.name)?;
        let outcome = change.outcome(history);
        if outcome.is_recorded() {
            history.push(change.clone());
            let record = Record::Change(change.clone().into());
            self.next_entry += record.entry_count();
            self.book.apply(change, self.position + 1, self.next_entry - 1);
            self.records.push(record);
        }
        Ok(outcome)
    }

    fn register(&mut self, series: &Series) -> Result<()> {
        self.book.news_of(series).map(|news| self.apply(&news.into())).transpose().map(drop)
    }

    /// The facts that follow from a streamed batch: new GPUs and instances, and faults.
    /// Its census was taken again at each of `later_times`.
    pub(crate) fn learn_from(&mut self, batch: &Batch, later_times: &[Instant], now: Instant) -> Result<()> {
        for series in &batch.series {
            self.register(series)?;
            if self.book.is_faulty(&series.gpu)
                || series.device.health.iter().any(|report| report.fault.is_some())
            {
                series
                    .device
                    .health
                    .iter()
                    .try_for_each(|report| self.note_health(&series.gpu, report, now))?;
            }
        }
        let Some(census) = &batch.census else { return Ok(()) };
        self.note_census(census, now)?;
        let at = |time: &Instant| Census { time: *time, ..census.clone() };
        let brings_news = |it: Census| {
            !self.book.missing_from(&it).is_empty() || !self.book.tenancies_after(&it, now).is_empty()
        };
        if later_times.last().map(at).is_some_and(brings_news) {
            later_times.iter().try_for_each(|time| self.note_census(&at(time), now))?;
        }
        Ok(())
    }

    fn note_census(&mut self, census: &Census, now: Instant) -> Result<()> {
        for gpu in self.book.missing_from(census) {
            let evidence = format!(
                "The GPU is missing: the driver of {} names {} others, and not it.",
                census.node,
                census.gpus.len()
            );
            self.note_health(&gpu, &HealthReport { time: census.time, fault: Some(evidence) }, now)?;
        }
        for fact in self.book.tenancies_after(census, now) {
            let change = Change::from(fact);
            let revision = self.history(&change.name)?.last().map_or(0, |last| last.revision);
            if change.check().is_ok() {
                self.apply(&Change { revision, ..change })?;
            }
        }
        Ok(())
    }

    fn note_health(&mut self, gpu: &GpuId, report: &HealthReport, now: Instant) -> Result<()> {
        // A fault dated in the future by a wrong clock would hide every real one until then.
        let report = HealthReport { time: report.time.min(now), ..report.clone() };
        let Some(fault) = self.book.fault_after(gpu, &report) else { return Ok(()) };
        if self.apply(&Fact::Fault(fault.clone()).into())?.is_recorded() {
            let incident = fault.next_incident(self.history(&fault.incident().name)?);
            incident.map(|incident| self.apply(&incident)).transpose()?;
        }
        Ok(())
    }

    fn apply_write(&mut self, write: &Write) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for (index, change) in write.all_changes().enumerate() {
            change.check().map_err(|fault| Error::Invalid { index, fault })?;
            outcomes.push(self.apply(change)?);
        }
        for series in write.files.iter().flat_map(|(_, file)| &file.descriptions) {
            self.register(series)?;
        }
        for (index, change) in
            write.changes.iter().enumerate().filter(|(index, _)| outcomes[*index].is_recorded())
        {
            let checked = match self.book.get(&change.name) {
                Some(Fact::SampleImport(_)) if !self.ledger.has_import(&change.name) => {
                    Err(Invalid::new("the ledger has no samples under this id", "send them with Import")
                        .at("id"))
                }
                Some(fact) if self.is_of_withdrawn_contract(fact)? => Ok(()),
                Some(fact) => self.book.check_in_context(fact),
                None => Ok(()),
            };
            checked.map_err(|fault| Error::Invalid { index, fault })?;
        }
        Ok(outcomes)
    }

    fn is_of_withdrawn_contract(&self, fact: &Fact) -> Result<bool> {
        let Some(contract) = fact.contract().filter(|id| self.book.contract(id).is_none()) else {
            return Ok(false);
        };
        let name = FactName::of_contract(contract);
        Ok(self.histories.contains_key(&name)
            || !self.ledger.index.versions(&name, self.position)?.is_empty())
    }

    /// Takes no position if there is nothing to record.
    pub(crate) fn commit(self, writers: &mut Writers, author: (&str, Instant)) -> Result<Position> {
        if self.records.is_empty() {
            return Ok(self.position);
        }
        self.ledger.commit(writers, self.records, Some(self.book), author).map(|_| self.position + 1)
    }
}

impl Write {
    fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(self.files.iter().map(|(change, _)| change))
    }

    fn content_sha256(&self) -> Vec<u8> {
        let mut hasher = Sha256::new();
        for change in self.all_changes() {
            hasher.update(v1::FactChange::from(change).encode_length_delimited_to_vec());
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
        Ok(Written { position: plan.commit(&mut writers, (&write.actor, now))?, outcomes })
    }

    /// What [`Self::write`] would answer, with the ledger before and after it. The second knows
    /// the extent of the new samples but not their values, which is all that money depends on.
    pub fn preview(&self, write: &Write, now: Instant) -> Result<(Written, [Snapshot<'_>; 2])> {
        let mut plan = Plan::new(self);
        let before = Snapshot::new(self, plan.position, now, plan.book.clone());
        let outcomes = plan.apply_write(write)?;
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
        let written = self.first_answer(write)?.unwrap_or(Written { position: plan.position, outcomes });
        Ok((written, [before, after]))
    }

    fn has_import(&self, name: &FactName) -> bool {
        self.store().segments.iter().any(|segment| segment.import.as_ref() == Some(name))
    }

    fn first_answer(&self, write: &Write) -> Result<Option<Written>> {
        let Some(location) = self.index.request(&write.request_id)? else { return Ok(None) };
        let mut first = journal::read(&self.folder.journal(), location)?;
        match first.records.pop() {
            Some((Record::Request(request), _)) if request.content_sha256 == write.content_sha256() => {
                let outcomes =
                    request.outcomes.iter().filter_map(|it| v1::WriteOutcome::read("", *it).ok()).collect();
                Ok(Some(Written { position: first.position, outcomes }))
            }
            _ => Err(Error::RequestIdReused(write.request_id.clone())),
        }
    }
}
