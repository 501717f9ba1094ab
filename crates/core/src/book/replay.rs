//! Builds a book from the entries of a journal.

use super::Book;
use crate::facts::Change;
use crate::figures::Closed;

/// A book that is being built from the entries of a journal, in order, all in memory.
#[derive(Default)]
pub struct Replay(Book);

impl Replay {
    pub fn apply(&mut self, change: Change, position: i64, entry: u64) {
        self.0.apply_owned(change, position, entry);
    }

    pub fn close(&mut self, closed: Closed) {
        self.0.close(closed);
    }

    pub fn finish(self) -> Book {
        self.0
    }
}
