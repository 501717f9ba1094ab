//! The journal's facts and entries up to one frame, and the one path by which a frame is added to them.

use std::sync::Arc;

use gpuledger_core::Book;
use gpuledger_core::facts::FactName;
use gpuledger_frames::Frame;
use gpuledger_proof::Hash;
use gpuledger_samples::{Position, Tick};
use imbl::{HashMap, OrdMap, Vector};

use crate::error::Result;
use crate::journal::{Leaf, Location, Record, StatementLocation, Stored, VersionLocation};
use crate::saved::{SavedHistory, TILE_LENGTH, tree_of};

/// A copy is cheap, so a write changes a copy while readers go on with the one that they have.
#[derive(Clone)]
pub(crate) struct Contents {
    pub(super) saved: Arc<SavedHistory>,
    pub(crate) book: Book,
    /// No fact or statement is later than this.
    pub(super) last_change: Position,
    pub(super) journal_length: u64,
    pub(crate) entry_count: u64,
    /// Whether a statement is in the tail.
    pub(super) has_unsaved_close: bool,
    /// The tail's versions, by name and entry.
    pub(super) versions: OrdMap<(FactName, u64), VersionLocation>,
    /// The tail's requests, by id.
    pub(super) requests: HashMap<String, Location>,
    /// The leaves after the last whole tile that is saved.
    pub(super) leaves: Vector<Leaf>,
}

/// What frames add to the parts of the state that are changed in place.
#[derive(Default)]
pub(super) struct Additions {
    pub(super) latest: Option<Tick>,
    pub(super) tile_roots: Vec<Hash>,
    pub(super) statements: Vec<StatementLocation>,
    /// Segments, keys' notes and admin records, each with the index of its entry.
    pub(super) others: Vec<(u64, Stored)>,
}

impl Contents {
    /// The contents of `saved` alone. Its resident facts and closes are yet to be put in the book.
    pub(super) fn over(saved: Arc<SavedHistory>) -> Self {
        let reach = saved.reach();
        Self {
            book: Book::over(saved.clone()),
            last_change: reach.position,
            journal_length: reach.journal_length(),
            entry_count: reach.entry_count,
            has_unsaved_close: false,
            versions: OrdMap::new(),
            requests: HashMap::new(),
            leaves: saved.edge().iter().copied().collect(),
            saved,
        }
    }

    /// Adds the journal's next `frame`, whose `records` are given. After an error, these contents are of no use.
    pub(super) fn add_frame(
        &mut self,
        frame: &Frame,
        records: impl IntoIterator<Item = Result<Stored>>,
        additions: &mut Additions,
    ) -> Result<()> {
        let first_entry = self.entry_count;
        let statements_before = additions.statements.len();
        for stored in records {
            let stored = stored?;
            for leaf in stored.leaves(frame) {
                self.add_leaf(leaf, additions);
            }
            additions.latest = Some(stored.tick);
            self.add_record(stored, additions);
        }

        // A close has its frame to itself.
        for statement in &mut additions.statements[statements_before..] {
            statement.close = first_entry..self.entry_count;
        }
        self.journal_length = frame.offset + frame.payload.len() as u64 + 1;
        Ok(())
    }

    fn add_leaf(&mut self, leaf: Leaf, additions: &mut Additions) {
        self.leaves.push_back(leaf);
        self.entry_count += 1;
        if self.leaves.len().is_multiple_of(TILE_LENGTH) {
            let tile = self.leaves.focus().narrow(self.leaves.len() - TILE_LENGTH..);
            additions.tile_roots.extend(tree_of(tile).root(TILE_LENGTH as u64));
        }
    }

    /// Call once the record's leaves have been added.
    fn add_record(&mut self, stored: Stored, additions: &mut Additions) {
        let Stored { location, tick: Tick { position, .. }, .. } = stored;
        let entry = self.entry_count - 1;
        match stored.record {
            Record::Change(change) => {
                self.versions
                    .insert((change.name.clone(), entry), VersionLocation { location, position, entry });
                self.book.apply_owned(*change, position, entry);
                self.last_change = position;
            }
            Record::Statement(closed) => {
                additions.statements.push(StatementLocation {
                    position,
                    location,
                    entry,
                    close: 0..0,
                    number: closed.figures.number,
                    number_before: 0,
                    sha256: closed.sha256(),
                });
                self.book.close_at(closed.figures, position);
                self.last_change = position;
                self.has_unsaved_close = true;
            }
            Record::Request(request) => {
                self.requests.insert(request.request_id, location);
            }
            Record::Segment(_) | Record::KeyNote(_) | Record::Admin(_) => {
                additions.others.push((entry, stored))
            }
            Record::Inputs(_) | Record::Events(_) | Record::Reserved => {}
        }
    }

    /// The same contents, without what `saved` now holds in memory.
    pub(super) fn moved_onto(&self, saved: Arc<SavedHistory>) -> Self {
        let reach = saved.reach();
        let versions = self.versions.iter().filter(|(_, version)| version.entry >= reach.entry_count);
        let requests = self.requests.iter().filter(|(_, location)| location.offset > reach.journal_length());
        let leaf_count = saved.edge().len() + (self.entry_count - reach.entry_count) as usize;
        Self {
            book: self.book.moved_onto(saved.clone()),
            has_unsaved_close: false,
            versions: versions.map(|(key, version)| (key.clone(), *version)).collect(),
            requests: requests.map(|(id, location)| (id.clone(), *location)).collect(),
            leaves: self.leaves.skip(self.leaves.len() - leaf_count),
            saved,
            ..*self
        }
    }
}
