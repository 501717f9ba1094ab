//! Answers questions from one saved history, and makes its files again if one of them cannot be read.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use gpuledger_core::facts::FactName;
use gpuledger_core::{Closed, ContractId, Footprint, Owner, Recorded, RowFilter, Saved, SavedRow};
use parking_lot::Mutex;

use super::extend::extended;
use super::files::{Files, Reach, malformed};
use super::manifest::HistoryFolder;
use super::residents::{Resident, read_resident};
use super::shelves::Shelf;
use crate::error::{Error, Result, or_unwind};
use crate::journal::{JournalFile, Leaf, RequestIndex, VersionLocation};

/// It never changes. A save makes another, which shares the tables that it did not rewrite.
#[derive(Debug)]
pub(crate) struct SavedHistory {
    folder: Arc<HistoryFolder>,
    files: Files,
    /// The same history in new files, once one of the old has failed.
    rebuilt: OnceLock<Files>,
    rebuilding: Mutex<()>,
}

impl SavedHistory {
    /// The history that was saved last, which is an empty one if none is of use.
    pub(crate) fn load(folder: HistoryFolder) -> Self {
        let files = folder.load();
        Self::new(Arc::new(folder), files)
    }

    fn new(folder: Arc<HistoryFolder>, files: Files) -> Self {
        Self { folder, files, rebuilt: OnceLock::new(), rebuilding: Mutex::default() }
    }

    /// An empty history in the same folder.
    pub(crate) fn emptied(&self) -> Self {
        Self::new(self.folder.clone(), Files::default())
    }

    /// Saves the journal's whole frames up to `journal_length`. Only one save may be under way at a time.
    pub(crate) fn save_through(&self, journal_length: u64, requests: &RequestIndex) -> Result<Self> {
        let extend =
            |files: &Files| extended(&self.folder.path, self.journal(), files.clone(), journal_length);
        let (files, new_requests) = self.read(extend)?;
        requests.add(self.reach().last_request, new_requests)?;
        self.folder.publish(&files)?;
        Ok(Self::new(self.folder.clone(), files))
    }

    pub(crate) fn journal(&self) -> &JournalFile {
        &self.folder.journal
    }

    pub(crate) fn reach(&self) -> Reach {
        self.files.reach
    }

    /// Whether its files were made again, so that the manifest still lists a bad one.
    pub(crate) fn is_rebuilt(&self) -> bool {
        self.rebuilt.get().is_some()
    }

    /// The size of the largest table that a save may have to rewrite, in bytes.
    pub(crate) fn largest_shelf_size(&self) -> u64 {
        self.files.shelves.values().map(|shelf| shelf.table.size()).max().unwrap_or(0)
    }

    /// Shows `see` all that a start loads. After an error, start again from [`Self::emptied`].
    pub(crate) fn residents(&self, mut see: impl FnMut(Resident) -> Result<()>) -> Result<()> {
        self.files.residents.scan(&[], |key, value| {
            see(read_resident(self.journal(), key, value).ok_or_else(malformed)?).map(|()| true)
        })
    }

    /// The leaves after the last whole tile.
    pub(crate) fn edge(&self) -> &[Leaf] {
        &self.files.edge
    }

    pub(crate) fn tile(&self, index: u64) -> Result<Vec<Leaf>> {
        self.read(|files| files.tile(index))
    }

    /// Oldest first.
    pub(crate) fn versions(&self, name: &FactName) -> Result<Vec<VersionLocation>> {
        self.read(|files| files.versions(name))
    }

    /// Every version of the first `name_count` names after `after`, in order.
    pub(crate) fn versions_after(
        &self,
        after: &FactName,
        name_count: usize,
    ) -> Result<Vec<(FactName, Vec<VersionLocation>)>> {
        self.read(|files| files.versions_after(after, name_count))
    }

    fn read<T>(&self, question: impl Fn(&Files) -> Result<T>) -> Result<T> {
        if let Some(rebuilt) = self.rebuilt.get() {
            return question(rebuilt);
        }
        match question(&self.files) {
            Err(Error::Index(cause)) => question(self.rebuild(&cause)?),
            answer => answer,
        }
    }

    fn rebuild(&self, cause: &str) -> Result<&Files> {
        let _only_one = self.rebuilding.lock();
        if let Some(rebuilt) = self.rebuilt.get() {
            return Ok(rebuilt);
        }
        tracing::warn!(cause, "the saved history cannot be read; rebuilding it from the journal");
        let journal_length = self.reach().journal_length();
        let (files, _) = extended(&self.folder.path, self.journal(), Files::default(), journal_length)?;

        // Damage to the last frame can look like a write that never finished.
        let end = files.reach.journal_length();
        if end < journal_length {
            return Err(self.journal().damaged(end, "a frame is cut short"));
        }
        Ok(self.rebuilt.get_or_init(|| files))
    }

    /// Has `add` gather an answer from each shelf that may hold a row that `filter` takes.
    fn gather<T: Default>(&self, filter: &RowFilter, add: impl Fn(&Shelf, &mut T) -> Result<()>) -> T {
        or_unwind(self.read(|files| {
            let mut answer = T::default();
            let mut shelves = files.shelves.values().filter(|shelf| shelf.bounds.may_match(filter));
            shelves.try_for_each(|shelf| add(shelf, &mut answer)).map(|()| answer)
        }))
    }
}

impl Saved for SavedHistory {
    fn position(&self) -> i64 {
        self.reach().position
    }

    fn allocations(&self, owner: &Owner, filter: &RowFilter) -> Vec<SavedRow> {
        self.gather(filter, |shelf, rows| shelf.read(owner, filter, rows))
    }

    fn contracts(&self, filter: &RowFilter) -> BTreeSet<ContractId> {
        self.gather(filter, Shelf::add_holders)
    }

    fn allocation(&self, name: &FactName, position: i64) -> Option<Recorded> {
        let last =
            or_unwind(self.versions(name)).into_iter().rfind(|version| version.position <= position)?;
        let change = or_unwind(self.journal().version(last.location)).change;
        Some(Recorded { fact: change.fact.filter(|_| !change.void)?, name: change.name, entry: last.entry })
    }

    fn footprint(&self, contract: &ContractId, position: i64) -> Footprint {
        or_unwind(self.read(|files| files.footprint(contract, position)))
    }

    fn closed(&self, contract: &ContractId, number: i64) -> Closed {
        let location = or_unwind(self.read(|files| files.closed(contract, number)));
        or_unwind(self.journal().statement(location)).figures
    }
}
