//! The journal as a Merkle log: its entries by index, and proofs about them.

use std::sync::{Arc, OnceLock};

use gpuledger_proof::{Checkpoint, Hash, Subtrees, Tree};
use gpuledger_samples::{Position, Tick};

use super::contents::Contents;
use super::current::History;
use crate::error::{Result, or_unwind};
use crate::journal::Leaf;
use crate::saved::{TILE_HEIGHT, TILE_LENGTH, tree_of};

/// A proof reads the tile of its entry, and the last tile of its tree.
const RECENT_TILES_MAX: usize = 16;

pub(super) struct Tile {
    index: u64,
    leaves: Vec<Leaf>,
    tree: OnceLock<Tree>,
}

/// The log at one size. It unwinds if a tile cannot be read.
pub(crate) struct Log<'a> {
    history: &'a History,
    contents: Arc<Contents>,
}

impl Subtrees for Log<'_> {
    fn size(&self) -> u64 {
        self.contents.entry_count
    }

    fn whole(&self, level: u32, index: u64) -> Hash {
        if level >= TILE_HEIGHT {
            return self.history.state.read().tile_tree.whole(level - TILE_HEIGHT, index);
        }
        let runs_per_tile = 1 << (TILE_HEIGHT - level);
        let tile = or_unwind(self.tile(index / runs_per_tile));
        tile.tree.get_or_init(|| tree_of(&tile.leaves)).whole(level, index % runs_per_tile)
    }
}

impl Log<'_> {
    /// `None` if the log has not reached `size`, or has no key and so no name.
    pub(crate) fn checkpoint_at(&self, size: u64) -> Option<Checkpoint> {
        let origin = self.history.state.read().keys.latest()?.name().to_owned();
        Some(Checkpoint { origin, size, root: self.root(size)? })
    }

    /// The entry's bytes, as stored.
    pub(crate) fn entry(&self, index: u64) -> Result<Option<Vec<u8>>> {
        self.leaf(index)?.map(|leaf| self.contents.saved.journal().entry(&leaf)).transpose()
    }

    /// The ticks of the last entry that `is_before` takes, and of the entry after it. It must take all the entries up to some
    /// index, and no others.
    pub(crate) fn ticks_around(&self, is_before: impl Fn(Tick) -> bool) -> Result<[Option<Tick>; 2]> {
        let first_after = self.count_before(is_before)?;
        let last_before = first_after.checked_sub(1).map(|index| self.leaf(index)).transpose()?.flatten();
        Ok([last_before, self.leaf(first_after)?].map(|leaf| leaf.map(|leaf| leaf.tick)))
    }

    /// How many entries `is_before` takes. It must take all the entries up to some index, and no others.
    pub(crate) fn count_before(&self, is_before: impl Fn(Tick) -> bool) -> Result<u64> {
        let mut unknown = 0..self.size();
        // Most questions are about the present, so the last entry is tried first.
        let mut index = unknown.end.saturating_sub(1);
        while let Some(Leaf { tick, .. }) = self.leaf(index)?.filter(|_| !unknown.is_empty()) {
            if is_before(tick) {
                unknown.start = index + 1;
            } else {
                unknown.end = index;
            }
            index = unknown.start.midpoint(unknown.end);
        }
        Ok(unknown.start)
    }

    /// The position of each write, in order.
    pub(crate) fn positions(&self) -> Result<Vec<Position>> {
        let mut positions = Vec::new();
        for index in 0..self.size().div_ceil(TILE_LENGTH as u64) {
            let tile = self.tile(index)?;
            let writes = tile.leaves.chunk_by(|one, next| one.tick.position == next.tick.position);
            positions.extend(writes.map(|write| write[0].tick.position));
        }
        Ok(positions)
    }

    fn leaf(&self, index: u64) -> Result<Option<Leaf>> {
        if index >= self.size() {
            return Ok(None);
        }
        Ok(self.tile(index / TILE_LENGTH as u64)?.leaves.get(index as usize % TILE_LENGTH).copied())
    }

    /// The log must have a leaf in this tile.
    fn tile(&self, index: u64) -> Result<Arc<Tile>> {
        let first_entry = index * TILE_LENGTH as u64;
        let length = TILE_LENGTH.min((self.size() - first_entry) as usize);
        let recent = &self.history.recent_tiles;
        let is_wanted = |tile: &&Arc<Tile>| tile.index == index && tile.leaves.len() == length;
        if let Some(known) = recent.lock().iter().find(is_wanted) {
            return Ok(known.clone());
        }

        let in_memory = &self.contents.leaves;
        let leaves = match first_entry.checked_sub(self.size() - in_memory.len() as u64) {
            Some(start) => in_memory
                .focus()
                .narrow(start as usize..start as usize + length)
                .into_iter()
                .copied()
                .collect(),
            None => self.contents.saved.tile(index)?,
        };
        let tile = Arc::new(Tile { index, leaves, tree: OnceLock::new() });
        let mut recent = recent.lock();
        recent.truncate(RECENT_TILES_MAX - 1);
        recent.push_front(tile.clone());
        Ok(tile)
    }
}

impl History {
    pub(crate) fn log(&self) -> Log<'_> {
        Log { history: self, contents: self.contents() }
    }
}
