//! Reads the ledger: snapshots, statements, and the journal as a Merkle log.

use std::path::Path;

use gpuledger_core::Instant;
use gpuledger_proof::{Checkpoint, Hash, Subtrees};
use gpuledger_samples::Position;

use super::open::Ledger;
use crate::error::Result;
use crate::journal::StatementLocation;
use crate::snapshot::{AsOf, Snapshot};

impl Ledger {
    pub fn root(&self) -> &Path {
        self.storage.folder.root()
    }

    pub fn position(&self) -> Position {
        self.storage.history.position()
    }

    /// A time later than `now` is read as `now`.
    pub fn snapshot(&self, as_of: AsOf, now: Instant) -> Result<Snapshot<'_>> {
        Snapshot::take(&self.storage, as_of, now)
    }

    /// Where the statement with this number is in the journal.
    pub fn locate_statement(&self, number: i64) -> Option<StatementLocation> {
        self.storage.history.locate_statement(number)
    }

    /// The former name of [`Self::locate_statement`].
    pub fn placed(&self, number: i64) -> Option<StatementLocation> {
        self.locate_statement(number)
    }

    /// The highest statement number that had been issued, or lost in a restore, by `position`.
    pub fn last_number_at(&self, position: Position) -> i64 {
        self.storage.history.last_number_at(position)
    }
}

/// These methods answer `None` for an index or a size that the log has not reached. See [`crate::catching`] for
/// what they do if the disk fails.
impl Ledger {
    pub fn tree_size(&self) -> u64 {
        self.storage.history.log().size()
    }

    /// This is also `None` while the log has no key, and so no name.
    pub fn checkpoint_at(&self, size: u64) -> Option<Checkpoint> {
        self.storage.history.log().checkpoint_at(size)
    }

    pub fn inclusion_proof(&self, index: u64, size: u64) -> Option<Vec<Hash>> {
        self.storage.history.log().inclusion_proof(index, size)
    }

    pub fn consistency_proof(&self, earlier: u64, size: u64) -> Option<Vec<Hash>> {
        self.storage.history.log().consistency_proof(earlier, size)
    }

    /// The entry's bytes, as stored.
    pub fn entry(&self, index: u64) -> Result<Option<Vec<u8>>> {
        self.storage.history.log().entry(index)
    }
}
