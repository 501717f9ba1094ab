//! Moves the tail out of memory, into the saved history.

use std::sync::Arc;

use super::current::History;
use crate::error::Result;
use crate::saved::SavedHistory;

/// A save rewrites the shelves that it adds to. It waits until the tail is this many times smaller than the largest.
const REWRITE_FACTOR_MAX: u64 = 8;
/// The same after a close, which is worth saving sooner because its figures take much memory.
const REWRITE_FACTOR_AFTER_CLOSE_MAX: u64 = 64;

impl History {
    /// A tail of under `bytes_min` waits for a close.
    pub(crate) fn is_save_due(&self, bytes_min: u64) -> bool {
        let contents = self.contents();
        let saved = &contents.saved;
        let tail_size = contents.journal_length - saved.reach().journal_length();
        let shelf_size = saved.largest_shelf_size();
        saved.is_rebuilt()
            || (tail_size >= bytes_min.max(1) && tail_size >= shelf_size / REWRITE_FACTOR_MAX)
            || (contents.has_unsaved_close && tail_size >= shelf_size / REWRITE_FACTOR_AFTER_CLOSE_MAX)
    }

    /// How much of the journal is saved.
    pub(crate) fn saved_length(&self) -> u64 {
        self.contents().saved.reach().journal_length()
    }

    /// Writes the tail to disk, while writes go on. Only one save may be under way, until its [`Self::adopt`].
    pub(crate) fn save(&self) -> Result<SavedHistory> {
        let contents = self.contents();
        let saved = contents.saved.clone();
        let journal_length = contents.journal_length;
        drop(contents);
        saved.save_through(journal_length, &self.requests)
    }

    /// Reads from `saved` from now on. No frame may be added meanwhile. Returns what is no longer needed, which
    /// takes a while to free.
    pub(crate) fn adopt(&self, saved: SavedHistory) -> impl Sized + use<> {
        let moved = Arc::new(self.contents().moved_onto(Arc::new(saved)));
        let replaced = std::mem::replace(&mut self.state.write().contents, moved);
        (replaced, std::mem::take(&mut *self.recent_books.lock()))
    }
}
