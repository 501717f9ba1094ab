//! What the server of a shared ledger does with its cache.

use std::path::Path;
use std::time::Duration;

use gpuledger_core::Instant;
use gpuledger_samples::Position;

use super::open::Ledger;
use crate::error::Result;
use crate::folder::is_cache;
use crate::sharing::{FrameFile, FrameHeading};
use crate::signing::KeyFolder;

impl Ledger {
    /// Always true of a ledger that is not shared.
    pub fn takes_writes(&self) -> bool {
        self.storage.check_leading().is_ok()
    }

    /// Adds the shared log's next frame. After an error, the ledger must be opened again.
    ///
    /// Never call it once this server has led. A write that it planned then could be committed on top of frames
    /// that it has not seen.
    pub fn apply(&self, heading: FrameHeading, payload: Vec<u8>) -> Result<()> {
        self.storage.apply(heading, payload)
    }

    /// Whether a long write is under way.
    pub fn is_reserving(&self) -> bool {
        self.storage.history.is_reserving()
    }

    /// Hides the positions from `first` on, for the leader's long write. With `None`, shows them all again.
    pub fn follow_reservation(&self, first: Option<Position>) {
        self.storage.history.set_reserved(first);
    }

    /// The highest statement number in the journal, even if a reservation hides it from readers.
    pub fn last_issued_number(&self) -> i64 {
        self.last_number_at(Position::MAX)
    }

    /// The number of the last sample log that is in a segment, or 0.
    pub fn last_sealed_log(&self) -> i64 {
        self.storage.samples.last_sealed_log()
    }

    /// Fetches the segments that the cache lacks and deletes those that end by `old`, for as long as it `may_go_on`.
    pub fn tend_cache(&self, old: Option<Instant>, may_go_on: impl Fn() -> bool) -> Result<()> {
        let Some(sharing) = &self.storage.sharing else { return Ok(()) };
        Ok(self.storage.samples.tend_cache(&sharing.store, old, may_go_on)?)
    }

    /// Opens the index of request ids. A new cache makes that from the whole journal, which no write should wait for.
    pub fn open_index(&self) -> Result<()> {
        self.storage.history.request("").map(drop)
    }

    /// Whether nothing from outside has deleted the cache's folders, or cut its journal short.
    pub fn has_its_files(&self) -> bool {
        let root = self.root();
        let journal_length = self.storage.history.journal_length();
        let has_journal =
            FrameFile::Journal.path(root).metadata().is_ok_and(|file| file.len() >= journal_length);
        is_cache(root) && has_journal && self.storage.samples.has_its_folders()
    }

    /// Waits for the write that is going to the disk, if any is. Returns whether that takes longer than `patience`.
    pub fn is_stalled_for(&self, patience: Duration) -> bool {
        self.storage.is_stalled_for(patience)
    }

    /// Shows `see` how much of the journal the saved history holds, and its folder. No save changes either meanwhile.
    pub fn with_saved_history<T>(&self, see: impl FnOnce(u64, &Path) -> T) -> T {
        self.storage.between_saves(|journal_length| see(journal_length, &self.storage.folder.history()))
    }

    /// Fails unless the key in use, if there is one, can be read.
    pub fn check_key(&self) -> Result<()> {
        self.key_chain().latest().map_or(Ok(()), |key| self.read_key(key).map(drop))
    }

    /// Puts the key in use in another folder of keys, unless it is there. Fails unless that copy can be read.
    pub fn copy_key_to(&self, folder: &Path) -> Result<()> {
        let Some(key) = self.key_chain().latest().cloned() else { return Ok(()) };
        let copy = KeyFolder::new(folder.to_owned());
        if !copy.has(&key) {
            copy.save(&self.read_key(&key)?)?;
        }
        copy.read(&key, "delete this copy of it, and try again").map(drop)
    }
}
