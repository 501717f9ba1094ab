//! The journal as a Merkle log: its entries by index, and proofs about them.

use std::fs::File;
use std::os::unix::fs::FileExt;

use gpuledger_frames::AtPath;
use gpuledger_proof::{Checkpoint, Hash, leaf_hash};

use super::current::History;
use crate::error::Result;

/// These methods answer `None` for an index or a size that the log has not reached.
impl History {
    pub(crate) fn tree_size(&self) -> u64 {
        self.state.read().tree.size()
    }

    /// This is also `None` while the log has no key, and so no name.
    pub(crate) fn checkpoint_at(&self, size: u64) -> Option<Checkpoint> {
        let state = self.state.read();
        Some(Checkpoint {
            origin: state.keys.latest()?.name().to_owned(),
            size,
            root: state.tree.root(size)?,
        })
    }

    pub(crate) fn inclusion_proof(&self, index: u64, size: u64) -> Option<Vec<Hash>> {
        self.state.read().tree.inclusion_proof(index, size)
    }

    pub(crate) fn consistency_proof(&self, earlier: u64, size: u64) -> Option<Vec<Hash>> {
        self.state.read().tree.consistency_proof(earlier, size)
    }

    /// The entry's bytes, as stored.
    pub(crate) fn entry(&self, index: u64) -> Result<Option<Vec<u8>>> {
        let state = self.state.read();
        let Some(place) = state.entries.get(index as usize).cloned() else { return Ok(None) };
        let Some(leaf) = state.tree.leaf(index) else { return Ok(None) };
        drop(state);

        let path = &self.journal;
        let mut bytes = vec![0; (place.end - place.start) as usize];
        File::open(path).and_then(|file| file.read_exact_at(&mut bytes, place.start)).at_path(path)?;
        if leaf_hash(&bytes) != leaf {
            return Err(gpuledger_frames::Error::damaged(path, place.start, "a hash does not match").into());
        }
        Ok(Some(bytes))
    }
}
