//! Checks proofs, as in RFC 9162, sections 2.1.3.2 and 2.1.4.2.

use crate::tree::{empty_root, node_hash};
use crate::{Checkpoint, Hash};

/// Climbs from the node at `index` in a level that ends at `last`. Returns the root, and the root
/// that its left siblings alone make.
fn climb<'a>(
    mut index: u64,
    mut last: u64,
    start: Hash,
    siblings: impl Iterator<Item = &'a [u8]>,
) -> Option<(Hash, Hash)> {
    let mut root = start;
    let mut left_root = start;
    for sibling in siblings {
        if last == 0 || sibling.len() != size_of::<Hash>() {
            return None;
        }
        if index % 2 == 1 || index == last {
            root = node_hash(sibling, &root);
            left_root = node_hash(sibling, &left_root);
            // A last node with no right sibling moves up unchanged until it is a right child.
            let skipped = index.trailing_zeros();
            index >>= skipped;
            last >>= skipped;
        } else {
            root = node_hash(&root, sibling);
        }
        index /= 2;
        last /= 2;
    }
    (last == 0).then_some((root, left_root))
}

/// Whether `proof` shows that `leaf` is at `index` in `log`.
pub fn is_included(leaf: Hash, index: u64, log: &Checkpoint, proof: &[impl AsRef<[u8]>]) -> bool {
    index < log.size
        && climb(index, log.size - 1, leaf, proof.iter().map(AsRef::as_ref))
            .is_some_and(|(root, _)| root == log.root)
}

/// Whether `later` is `earlier` with entries appended, if any.
pub fn is_prefix(earlier: &Checkpoint, later: &Checkpoint, proof: &[impl AsRef<[u8]>]) -> bool {
    if earlier.origin != later.origin || earlier.size > later.size {
        return false;
    } else if earlier.size == later.size {
        return proof.is_empty() && earlier.root == later.root;
    } else if earlier.size == 0 {
        return proof.is_empty() && earlier.root == empty_root();
    }
    let mut hashes = proof.iter().map(AsRef::as_ref);
    // The climb starts at the last whole subtree of the earlier log. The proof leaves that out if it is the root.
    let start = if earlier.size.is_power_of_two() {
        Some(earlier.root)
    } else {
        hashes.next().and_then(|first| first.try_into().ok())
    };
    let level = earlier.size.trailing_zeros();
    let index = (earlier.size - 1) >> level;
    let last = (later.size - 1) >> level;
    start.and_then(|start| climb(index, last, start, hashes)) == Some((later.root, earlier.root))
}
