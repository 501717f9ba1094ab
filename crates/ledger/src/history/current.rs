//! The history as it stands, and how a write reaches it.

use std::collections::VecDeque;
use std::sync::Arc;

use gpuledger_api::store::Segment;
use gpuledger_api::v1;
use gpuledger_core::Book;
use gpuledger_frames::Frame;
use gpuledger_proof::KeyChain;
use gpuledger_samples::{Position, Tick};
use parking_lot::{Mutex, RwLock};

use super::admin_state::AdminState;
use super::contents::{Additions, Contents};
use super::merkle::Tile;
use super::scrub::Scrub;
use super::state::State;
use crate::error::{Result, catching};
use crate::journal::{Record, RequestIndex, Stored};

/// Shared between threads. `state` and the two caches are never locked while the disk is read or written.
pub(crate) struct History {
    pub(super) state: RwLock<State>,
    /// Books of the past that were handed out lately, by position.
    pub(super) recent_books: Mutex<VecDeque<(Position, Book)>>,
    pub(super) recent_tiles: Mutex<VecDeque<Arc<Tile>>>,
    pub(super) requests: RequestIndex,
    pub(super) scrub: Scrub,
}

/// What a new write builds on, read at one moment.
pub(crate) struct Tip {
    pub(crate) position: Position,
    pub(crate) contents: Arc<Contents>,
}

/// The history as it will be once one more frame is on disk.
pub(crate) struct NextHistory {
    contents: Contents,
    additions: Additions,
}

impl Additions {
    /// The segments that join the sample store, each with its position.
    pub(super) fn segments(&self) -> impl Iterator<Item = (Position, &Segment)> {
        self.others.iter().filter_map(|(_, stored)| match &stored.record {
            Record::Segment(segment) => Some((stored.tick.position, &**segment)),
            _ => None,
        })
    }
}

impl NextHistory {
    pub(crate) fn new_segments(&self) -> impl Iterator<Item = (Position, &Segment)> {
        self.additions.segments()
    }
}

impl History {
    /// The last position that was given out. Readers may not see it yet.
    pub(crate) fn latest(&self) -> Tick {
        self.state.read().latest
    }

    /// The last position that readers see.
    pub(crate) fn position(&self) -> Position {
        self.state.read().position()
    }

    pub(crate) fn contents(&self) -> Arc<Contents> {
        self.state.read().contents.clone()
    }

    pub(crate) fn tip(&self) -> Tip {
        let state = self.state.read();
        Tip { position: state.position(), contents: state.contents.clone() }
    }

    /// Gives out the positions up to `tick`, which batches of samples have taken.
    pub(crate) fn advance_to(&self, tick: Tick) {
        self.state.write().latest.advance_to(tick);
    }

    /// Hides the positions from `first` on or, with `None`, shows them all again.
    pub(crate) fn set_reserved(&self, first: Option<Position>) {
        self.state.write().reserved = first;
    }

    pub(crate) fn journal_length(&self) -> u64 {
        self.contents().journal_length
    }

    pub(crate) fn is_reserving(&self) -> bool {
        self.state.read().reserved.is_some()
    }

    /// Does all the work of adding `frame` that is slow or can fail, so that this comes before it is written.
    /// No other frame may be added until [`Self::absorb`].
    pub(crate) fn with_frame(&self, frame: &Frame, records: Vec<Stored>) -> Result<NextHistory> {
        let mut contents = Contents::clone(&self.contents());
        let mut additions = Additions::default();
        catching(|| contents.add_frame(frame, records.into_iter().map(Ok), &mut additions))?;
        Ok(NextHistory { contents, additions })
    }

    /// Shows readers a frame that is now on disk.
    pub(crate) fn absorb(&self, next: NextHistory) -> Result<()> {
        let mut state = self.state.write();
        let replaced = std::mem::replace(&mut state.contents, Arc::new(next.contents));
        let added = state.add(next.additions);
        drop(state);
        drop(replaced);
        added
    }

    /// `read` holds up writes, and must not call the ledger.
    pub(crate) fn admin_state<T>(&self, read: impl FnOnce(&AdminState) -> T) -> T {
        read(&self.state.read().admin)
    }

    pub(crate) fn key_notes(&self) -> Vec<(u64, v1::Key)> {
        self.state.read().key_notes.clone()
    }

    pub(crate) fn key_chain(&self) -> KeyChain {
        self.state.read().keys.clone()
    }
}
