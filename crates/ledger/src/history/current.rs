//! The history as it stands, and the one path by which a write reaches it.

use std::collections::VecDeque;
use std::path::PathBuf;

use gpuledger_api::v1;
use gpuledger_core::{Book, Instant};
use gpuledger_proof::KeyChain;
use gpuledger_samples::{Position, Tick};
use parking_lot::{Mutex, RwLock};

use super::admin_state::AdminState;
use super::state::State;
use crate::error::Result;
use crate::journal::{Index, JournalWrite, Location, Record};

/// The journal's contents in memory, shared between threads. Neither `state` nor `recent_books` is locked
/// while the disk is read or written.
pub(crate) struct History {
    pub(super) state: RwLock<State>,
    /// Books that were handed out lately, by the position of their last fact, so that paging and
    /// reads of the past do not replay the journal each time. This lock is taken after `state`.
    pub(super) recent_books: Mutex<VecDeque<(Position, Book)>>,
    pub(super) index: Index,
    pub(super) journal: PathBuf,
}

/// What a new write builds on, read at one moment.
pub(crate) struct Tip {
    pub(crate) position: Position,
    pub(crate) book: Book,
    pub(crate) entry_count: u64,
}

impl History {
    pub(crate) fn latest(&self) -> Tick {
        self.state.read().latest
    }

    pub(crate) fn position(&self) -> Position {
        self.latest().position
    }

    /// The tick that a write made `now` takes.
    pub(crate) fn next_tick(&self, now: Instant) -> Tick {
        let latest = self.latest();
        Tick { position: latest.position + 1, recorded: latest.recorded.max(now) }
    }

    pub(crate) fn tip(&self) -> Tip {
        let state = self.state.read();
        Tip { position: state.latest.position, book: state.book.clone(), entry_count: state.tree.size() }
    }

    /// Gives out the positions up to `tick`, which batches of samples have taken.
    pub(crate) fn advance_to(&self, tick: Tick) {
        self.state.write().latest.advance_to(tick);
    }

    /// Shows readers a write that is on disk as `frame`, and returns its records. `book` is the book with
    /// the write applied, if it holds facts.
    pub(crate) fn absorb(
        &self,
        write: JournalWrite,
        frame: Location,
        journal_length: u64,
        book: Option<Book>,
    ) -> Result<Vec<Record>> {
        self.index.add(&write, frame);
        let mut state = self.state.write();
        let records = state.absorb(&self.journal, write)?;
        state.journal_length = journal_length;
        if let Some(book) = book {
            state.book = book;
        }
        Ok(records)
    }

    /// `read` holds up writes, and must not call the ledger.
    pub(crate) fn admin_state<T>(&self, read: impl FnOnce(&AdminState) -> T) -> T {
        read(&self.state.read().admin)
    }

    /// `read` gets a tick for each write to the journal. It holds up writes, and must not call the ledger.
    pub(crate) fn clock<T>(&self, read: impl FnOnce(&[Tick]) -> T) -> T {
        read(&self.state.read().clock)
    }

    pub(crate) fn key_notes(&self) -> Vec<(u64, v1::Key)> {
        self.state.read().key_notes.clone()
    }

    pub(crate) fn key_chain(&self) -> KeyChain {
        self.state.read().keys.clone()
    }
}
