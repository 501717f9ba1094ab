//! A write, tried out on a copy of the book, with all the facts that follow from it.

mod batches;
mod group;
mod inventory;
mod items;
mod jobs;
mod pods;
mod reports;
mod request;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_core::accounts::part_id;
use gpuledger_core::facts::{Allocation, Caveat, Change, Fact, FactName, Kind, Outcome, Target};
use gpuledger_core::{Book, Instant, Invalid, Model, Series, unknown_model};
use gpuledger_samples::Position;

use crate::error::{Error, Result};
use crate::history::{Contents, Tip};
use crate::journal::{NewWrite, Record};
use crate::storage::Storage;

use reports::Reported;
pub use request::{Write, Written};

/// The reason of a version that only gives a row its contract.
const MAPPED: &str = "A contract now lists its account.";

/// The records that one or more writes will commit. Nothing reaches the ledger until [`Self::commit`].
pub(crate) struct Plan<'a> {
    storage: &'a Storage,
    /// The position that the plan builds on, and the journal at that position.
    pub(crate) position: Position,
    base: Arc<Contents>,
    pub(crate) book: Book,
    /// The versions of each fact that has been looked up, including those that this plan adds.
    histories: HashMap<FactName, Vec<Change>>,
    /// The writes that are planned in full.
    writes: Vec<NewWrite>,
    /// The records of the write that is being planned.
    pub(crate) records: Vec<Record>,
    /// Stands in for the index of the next entry. Only the order of entries matters to a plan.
    next_entry: u64,
    unindexed: Unindexed,
}

/// Reported allocations that are recorded and not yet in the plan's book, each with its entry. Merging reports reads
/// only their histories, and indexing them twice, here and at the commit, would nearly double its cost.
#[derive(Default)]
struct Unindexed {
    is_allowed: bool,
    changes: Vec<(Change, u64)>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(storage: &'a Storage) -> Self {
        let Tip { position, contents } = storage.history.tip();
        Self::on(storage, position, contents)
    }

    fn on(storage: &'a Storage, position: Position, base: Arc<Contents>) -> Self {
        Self {
            storage,
            position,
            book: base.book.clone(),
            histories: HashMap::default(),
            writes: Vec::new(),
            records: Vec::new(),
            next_entry: base.entry_count,
            unindexed: Unindexed::default(),
            base,
        }
    }

    fn history(&mut self, name: &FactName) -> Result<&mut Vec<Change>> {
        Ok(match self.histories.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let versions = self.base.versions(name, self.position)?;
                unknown.insert(versions.into_iter().map(|version| version.change).collect())
            }
        })
    }

    fn revision_of(&mut self, name: &FactName) -> Result<i64> {
        Ok(self.history(name)?.last().map_or(0, |last| last.revision))
    }

    /// Records `change` at the revision of the version that it follows.
    fn follow_with(&mut self, change: Change, reason: &str) -> Result<Outcome> {
        let revision = self.revision_of(&change.name)?;
        self.apply(&Change { revision, reason: reason.to_owned(), ..change })
    }

    /// Records `caveat` if its name is new, so that it does not come back once it is withdrawn.
    pub(crate) fn add_caveat(&mut self, caveat: &Caveat) -> Result<()> {
        let change = Change::from(Fact::Caveat(caveat.clone()));
        if self.book.get(&change.name).is_none() && self.history(&change.name)?.is_empty() {
            self.record(&change)?;
        }
        Ok(())
    }

    /// Records `change`, and gives allocations that have only an account their contract, whichever of the
    /// allocation and the contract comes first.
    fn apply(&mut self, change: &Change) -> Result<Outcome> {
        let outcome = match &change.fact {
            Some(Fact::Allocation(row)) if !row.account.is_empty() => self.record_parts(change, row)?,
            _ => self.record(change)?,
        };
        if let Some(Fact::Contract(contract)) = change.standing().filter(|_| outcome.is_recorded()) {
            for (name, row) in self.book.claimed_by(contract) {
                let revision = self.revision_of(&name)?;
                let reason = MAPPED.to_owned();
                self.record(&Change { revision, reason, ..Fact::Allocation(row).into() })?;
            }
        }
        Ok(outcome)
    }

    /// Records an allocation in a part for each contract that its account had. Returns the first part's outcome.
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
        for part in &parts[1..] {
            self.record(part)?;
        }

        // The allocation may have had more parts, under other terms. Those are withdrawn.
        for id in (parts.len()..).map_while(|index| part_id(row.id.as_ref()?, index)) {
            let name = FactName::with_id(Kind::Allocation, &id);
            if self.book.get(&name).is_none() {
                break;
            }
            self.record(&Change { revision: change.revision, ..Change::withdrawal(name) })?;
        }
        Ok(outcome)
    }

    /// Adds `change` to the records and the book, unless the fact's history makes it needless.
    fn record(&mut self, change: &Change) -> Result<Outcome> {
        // What the ledger derives is checked too: the journal could not be read with a bad one in it.
        change
            .check()
            .map_err(|invalid| Error::Check(format!("{} cannot be stored: {invalid}", change.name)))?;
        let outcome = change.outcome(self.history(&change.name)?);
        if outcome.is_recorded() {
            self.note_reused_id(change)?;
            self.take_in(change)?;
            self.records.push(Record::Change(change.clone().into()));
        }
        Ok(outcome)
    }

    /// Makes `change` its fact's current version.
    fn take_in(&mut self, change: &Change) -> Result<()> {
        let history = self.history(&change.name)?;
        // Nearly every fact has one version, and an import has a million facts.
        history.reserve_exact(1);
        history.push(change.clone());
        match &change.fact {
            Some(Fact::Allocation(row)) if self.unindexed.is_allowed && row.account.is_empty() => {
                self.unindexed.changes.push((change.clone(), self.next_entry));
            }
            _ => {
                if change.name.is(Kind::Allocation) {
                    self.complete_book();
                }
                self.book.apply(change, self.position + 1, self.next_entry);
            }
        }
        self.next_entry += 1;
        Ok(())
    }

    /// Brings the book up to date with all that is recorded.
    pub(crate) fn complete_book(&mut self) {
        for (change, entry) in self.unindexed.changes.drain(..) {
            self.book.apply_owned(change, self.position + 1, entry);
        }
    }

    /// Records the series' GPU or instance, if the book does not know it as described.
    fn register(&mut self, series: &Series) -> Result<()> {
        if let Some(news) = self.book.news_of(series) {
            self.apply(&news.into())?;
        }
        Ok(())
    }

    /// The model of every GPU in the inventory and in `write`, if they have just one.
    fn only_model(&self, write: &Write) -> Option<Model> {
        let listed = self.book.of_kind(Kind::Gpu).map(|recorded| &recorded.fact);
        let facts = listed.chain(write.changes.iter().filter_map(Change::standing));
        let mut models: BTreeSet<&Model> = facts
            .filter_map(|fact| if let Fact::Gpu(gpu) = fact { Some(&gpu.model) } else { None })
            .collect();
        models.pop_first().filter(|_| models.is_empty()).cloned()
    }

    /// Records all of `write` but its note and its samples. The answer has the position that the plan builds on.
    pub(crate) fn carry_out(&mut self, write: &Write, now: Instant) -> Result<Written> {
        let outcomes = self.apply_write(write)?;
        self.settle_pending(&write.changes, now)?;
        let Reported { problems, held_back } = self.merge_reports(write, now)?;
        let pod_outcomes = self.merge_sightings(&write.sightings, now)?;
        Ok(Written { position: self.position, outcomes, pod_outcomes, problems, held_back })
    }

    /// Records the write's changes and all that follows from them. Returns an outcome for each change and file.
    pub(crate) fn apply_write(&mut self, write: &Write) -> Result<Vec<Outcome>> {
        self.unindexed.is_allowed = write.all_changes().next().is_none() && write.sightings.is_empty();
        if !self.unindexed.is_allowed {
            self.complete_book();
        }
        let outcomes = self.apply_changes(write)?;
        self.settle_runs(&write.changes, &outcomes)?;
        self.check_counts(&write.changes)?;
        self.register_imported(write.files.iter().flat_map(|(_, file)| file.descriptions()))?;
        self.check_in_context(&write.changes, &outcomes)?;
        Ok(outcomes)
    }

    /// Applies each change. An allocation of an unknown model gets the fleet's model, if there is only one.
    fn apply_changes(&mut self, write: &Write) -> Result<Vec<Outcome>> {
        let unknown = Target::Model(unknown_model());
        let mut only_model = None;
        let mut outcomes = Vec::new();
        for (index, change) in write.all_changes().enumerate() {
            change.check_new().map_err(|invalid| Error::Invalid { index, fault: invalid })?;
            outcomes.push(match &change.fact {
                Some(Fact::Allocation(row)) if row.target == unknown => {
                    let model = only_model.get_or_insert_with(|| self.only_model(write)).clone();
                    let row =
                        Allocation { target: model.map_or(unknown.clone(), Target::Model), ..row.clone() };
                    self.apply(&Change { fact: Some(Fact::Allocation(row)), ..change.clone() })?
                }
                _ => self.apply(change)?,
            });
        }
        Ok(outcomes)
    }

    /// Checks each recorded fact against the book with the whole write in it, so the order of changes is free.
    fn check_in_context(&self, changes: &[Change], outcomes: &[Outcome]) -> Result<()> {
        for (index, change) in changes.iter().enumerate() {
            if !outcomes[index].is_recorded() {
                continue;
            }
            let checked = match self.book.get(&change.name) {
                Some(Fact::SampleImport(_)) if !self.storage.samples.has_import(&change.name) => {
                    Err(Invalid::new("the ledger has no samples under this id", "send them with Import")
                        .at("id"))
                }
                Some(fact) if self.is_of_withdrawn_contract(fact)? => Ok(()),
                Some(fact) => self.book.check_in_context(fact),
                None => Ok(()),
            };
            checked.map_err(|invalid| Error::Invalid { index, fault: invalid })?;
        }
        Ok(())
    }

    fn is_of_withdrawn_contract(&self, fact: &Fact) -> Result<bool> {
        let Some(contract) = fact.contract().filter(|id| self.book.contract(id).is_none()) else {
            return Ok(false);
        };
        let name = FactName::of_contract(contract);
        Ok(self.histories.contains_key(&name) || !self.base.versions(&name, self.position)?.is_empty())
    }
}
