//! Saves the history, while writes go on.

use std::sync::atomic::Ordering;

use super::locks::Storage;
use crate::error::Result;

/// How much of the journal gathers before a save, unless the ledger is told otherwise.
pub const SAVED_BYTES_MIN: u64 = 1 << 20;

impl Storage {
    pub(crate) fn save_after(&self, bytes: u64) {
        self.saved_bytes_min.store(bytes, Ordering::Relaxed);
    }

    pub(crate) fn is_save_due(&self) -> bool {
        self.history.is_save_due(self.saved_bytes_min.load(Ordering::Relaxed))
    }

    /// Does `work` while no save goes on, and gives it the length of the journal that is saved.
    pub(crate) fn between_saves<T>(&self, work: impl FnOnce(u64) -> T) -> T {
        let _no_save = self.saving.lock();
        work(self.history.saved_length())
    }

    /// After an error or a crash at any point, the history that was saved before still serves.
    pub(crate) fn save_history(&self) -> Result<()> {
        let _only_one = self.saving.lock();
        let saved = self.history.save()?;
        let no_frames = self.journal.lock();
        let unneeded = self.history.adopt(saved);
        drop(no_frames);
        drop(unneeded);
        Ok(())
    }
}
