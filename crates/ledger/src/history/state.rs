//! What the ledger holds in memory under one lock.

use std::sync::Arc;

use gpuledger_api::fields::{stamp, text_of};
use gpuledger_api::v1;
use gpuledger_proof::{KeyChain, Tree};
use gpuledger_samples::{Position, Tick};

use super::admin_state::AdminState;
use super::contents::{Additions, Contents};
use crate::error::Result;
use crate::journal::{Record, StatementLocation, Stored};

pub(super) struct State {
    /// The last write of any kind, a batch of samples included.
    pub(super) latest: Tick,
    /// The first position of a long write that is under way. Readers see nothing from there on.
    pub(super) reserved: Option<Position>,
    pub(super) contents: Arc<Contents>,
    /// The top of the Merkle tree. Its leaves are the roots of the whole tiles.
    pub(super) tile_tree: Tree,
    pub(super) keys: KeyChain,
    /// Each key, with the index of the entry that brought it in.
    pub(super) key_notes: Vec<(u64, v1::Key)>,
    pub(super) admin: AdminState,
    /// The closed statements, in order of number.
    pub(super) statements: Vec<StatementLocation>,
}

impl State {
    pub(super) fn new(contents: Contents) -> Self {
        Self {
            latest: Tick::default(),
            reserved: None,
            contents: Arc::new(contents),
            tile_tree: Tree::default(),
            keys: KeyChain::default(),
            key_notes: Vec::new(),
            admin: AdminState::default(),
            statements: Vec::new(),
        }
    }

    /// The last position that readers see.
    pub(super) fn position(&self) -> Position {
        self.reserved.map_or(self.latest.position, |reserved| reserved - 1)
    }

    pub(super) fn add(&mut self, additions: Additions) -> Result<()> {
        let Additions { latest, tile_roots, statements, others } = additions;
        latest.into_iter().for_each(|tick| self.latest.advance_to(tick));
        tile_roots.into_iter().for_each(|root| self.tile_tree.push(root));
        for statement in statements {
            let number_before = match self.statements.last() {
                Some(last) if last.close == statement.close => last.number_before,
                last => last.map_or(0, |last| last.number),
            };
            self.statements.push(StatementLocation { number_before, ..statement });
        }
        others.into_iter().try_for_each(|(entry, stored)| self.add_other(entry, stored))
    }

    fn add_other(&mut self, entry: u64, stored: Stored) -> Result<()> {
        let Stored { tick, actor, record, location } = stored;
        if let Record::KeyNote(note) = record {
            let journal = self.contents.saved.journal();
            self.keys
                .push(&note)
                .map_err(|error| journal.damaged(location.offset, format!("a key's note {error}")))?;
            let verifier_key = text_of(self.keys.latest());
            self.key_notes.push((entry, v1::Key { verifier_key, note, create_time: stamp(tick.recorded) }));
        } else if let Record::Admin(record) = record {
            self.admin.apply(*record, &actor, tick, entry);
        }
        Ok(())
    }
}
