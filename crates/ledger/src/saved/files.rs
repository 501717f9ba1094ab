//! The tables that make up one saved history.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuledger_frames::FIRST_OFFSET;
use gpuledger_samples::Position;
use prost::Message;

use super::shelves::Shelf;
use crate::error::Error;
use crate::journal::{Leaf, Location};
use crate::tables::{Stack, Table};

/// How much of the journal a saved history holds.
#[derive(Clone, Copy, Message)]
pub(crate) struct Reach {
    #[prost(message, optional, tag = "1")]
    pub(super) last_frame: Option<Location>,
    /// That of its last write. A position that is only reserved does not count, since its write may yet follow.
    #[prost(int64, tag = "2")]
    pub(crate) position: Position,
    #[prost(uint64, tag = "3")]
    pub(crate) entry_count: u64,
    #[prost(message, optional, tag = "4")]
    pub(crate) last_request: Option<Location>,
}

impl Reach {
    /// Where the first frame that it lacks begins.
    pub(crate) fn journal_length(&self) -> u64 {
        self.last_frame.map_or(FIRST_OFFSET, Location::frame_end)
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Files {
    pub(super) reach: Reach,
    pub(super) shelves: BTreeMap<i64, Shelf>,
    /// Where each version of each fact is, by name and entry.
    pub(super) names: Stack,
    /// Each contract's footprint, and where its statements are.
    pub(super) contracts: Stack,
    pub(super) residents: Stack,
    /// The whole tiles, by index.
    pub(super) tiles: Stack,
    /// The leaves after the last whole tile.
    pub(super) edge: Vec<Leaf>,
}

impl Files {
    pub(super) fn stacks(&self) -> [&Stack; 4] {
        [&self.names, &self.contracts, &self.residents, &self.tiles]
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        let stacked = self.stacks().into_iter().flat_map(|stack| &stack.0);
        stacked.chain(self.shelves.values().map(|shelf| &shelf.table))
    }
}

pub(super) fn malformed() -> Error {
    Error::Index("a record of the saved history is malformed".to_owned())
}
