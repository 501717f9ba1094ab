//! The leaves of the Merkle log, in *tiles* of 256. Only each whole tile's root stays in memory.

use gpuledger_core::Instant;
use gpuledger_proof::Tree;
use gpuledger_samples::Tick;

use crate::journal::Leaf;

pub(crate) const TILE_HEIGHT: u32 = 8;
pub(crate) const TILE_LENGTH: usize = 1 << TILE_HEIGHT;

pub(crate) fn tree_of<'a>(leaves: impl IntoIterator<Item = &'a Leaf>) -> Tree {
    let mut tree = Tree::default();
    leaves.into_iter().for_each(|leaf| tree.push(leaf.hash));
    tree
}

pub(super) fn pack_leaves(leaves: &[Leaf]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Leaf { hash, offset, length, tick } in leaves {
        bytes.extend(hash);
        bytes.extend(offset.to_le_bytes());
        bytes.extend(length.to_le_bytes());
        bytes.extend(tick.position.to_le_bytes());
        bytes.extend(tick.recorded.millis().to_le_bytes());
    }
    bytes
}

pub(super) fn unpack_leaves(mut bytes: &[u8]) -> Vec<Leaf> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    let next_leaf = || {
        Some(Leaf {
            hash: take(&mut bytes)?,
            offset: u64::from_le_bytes(take(&mut bytes)?),
            length: u32::from_le_bytes(take(&mut bytes)?),
            tick: Tick {
                position: i64::from_le_bytes(take(&mut bytes)?),
                recorded: Instant::EPOCH + i64::from_le_bytes(take(&mut bytes)?),
            },
        })
    };
    std::iter::from_fn(next_leaf).collect()
}
