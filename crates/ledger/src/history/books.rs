//! The book as it was at an earlier position.

use gpuledger_core::Book;
use gpuledger_samples::Position;

use super::current::History;

const RECENT_BOOKS_MAX: usize = 4;

impl History {
    /// Takes back the later changes that are in memory. The saved history answers for any position as it is.
    pub(crate) fn book_at(&self, position: Position) -> Book {
        let contents = self.contents();
        if position >= contents.last_change {
            return contents.book.clone();
        }
        if let Some((_, book)) = self.recent_books.lock().iter().find(|(known, _)| *known == position) {
            return book.clone();
        }

        let book = contents.book.at(position);
        let mut recent = self.recent_books.lock();
        recent.push_front((position, book.clone()));
        recent.truncate(RECENT_BOOKS_MAX);
        book
    }
}
