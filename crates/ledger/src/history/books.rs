//! The book as it was at an earlier position.

use gpuledger_core::Book;
use gpuledger_frames::{HEADER_BYTES, Reader};
use gpuledger_samples::Position;

use super::current::History;
use super::state::{FactWrite, numbered};
use crate::error::Result;
use crate::journal::{self, Record};

const RECENT_BOOKS_MAX: usize = 8;

impl History {
    /// Starts from the nearest earlier book that is at hand, and replays the journal from there.
    pub(crate) fn book_at(&self, position: Position) -> Result<Book> {
        let state = self.state.read();
        let writes_through =
            |position: Position| state.fact_writes.partition_point(|write| write.position <= position);
        let write_count = writes_through(position);
        let last_change = state.fact_writes[..write_count].last().map_or(0, |write| write.position);

        let (since, mut book) = self.nearest_book(last_change);
        if since == last_change {
            return Ok(book);
        }
        if write_count == state.fact_writes.len() {
            book = state.book.clone();
            drop(state);
        } else {
            let missed = state.fact_writes[writes_through(since)..write_count].to_vec();
            let journal_length = state.journal_length;
            drop(state);
            self.replay_onto(&mut book, &missed, journal_length)?;
        }

        let mut recent = self.recent_books.lock();
        recent.truncate(RECENT_BOOKS_MAX - 1);
        recent.push_front((last_change, book.clone()));
        Ok(book)
    }

    /// The latest recent book with no fact after `position`, or else an empty one at position 0.
    fn nearest_book(&self, position: Position) -> (Position, Book) {
        let recent = self.recent_books.lock();
        let earlier = recent.iter().filter(|(changed, _)| *changed <= position);
        earlier.max_by_key(|(changed, _)| *changed).cloned().unwrap_or_default()
    }

    fn replay_onto(&self, book: &mut Book, writes: &[FactWrite], journal_length: u64) -> Result<()> {
        let path = &self.journal;
        let mut reader = Reader::open(path, journal::MAGIC)?;
        for write in writes {
            reader.seek(write.offset - HEADER_BYTES as u64, journal_length)?;
            let frame = reader.next_frame()?.ok_or_else(|| {
                gpuledger_frames::Error::damaged(path, write.offset, "a frame is cut short")
            })?;
            let records = journal::decode(path, &frame)?.records.into_iter().map(|(record, _)| record);
            for (record, entry) in numbered(records, write.first_entry) {
                match record {
                    Record::Change(change) => book.apply(&change, write.position, entry),
                    Record::Statement(closed) => book.close(closed.figures),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
