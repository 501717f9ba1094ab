//! The tree of RFC 6962, section 2.1, and its proofs for any earlier size.

use std::ops::Range;

use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

pub fn leaf_hash(entry: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(entry).finalize().into()
}

pub(crate) fn node_hash(left: &[u8], right: &[u8]) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

pub(crate) fn empty_root() -> Hash {
    Sha256::digest([]).into()
}

/// Where the right side of two or more leaves begins: after the largest power of two below their count.
fn split(leaves: &Range<u64>) -> u64 {
    leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2())
}

/// Level `k` holds the hash of each whole run of 2^k leaves, so the tree takes 64 bytes a leaf.
#[derive(Debug, Default)]
pub struct Tree {
    levels: Vec<Vec<Hash>>,
}

impl Tree {
    pub fn size(&self) -> u64 {
        self.levels.first().map_or(0, |leaves| leaves.len() as u64)
    }

    pub fn leaf(&self, index: u64) -> Option<Hash> {
        self.levels.first()?.get(index as usize).copied()
    }

    pub fn push(&mut self, mut hash: Hash) {
        for level in &mut self.levels {
            level.push(hash);
            match level.as_slice() {
                [.., left, right] if level.len().is_multiple_of(2) => hash = node_hash(left, right),
                _ => return,
            }
        }
        self.levels.push(vec![hash]);
    }

    /// See [`Subtrees::root`].
    pub fn root(&self, size: u64) -> Option<Hash> {
        Subtrees::root(self, size)
    }

    /// See [`Subtrees::inclusion_proof`].
    pub fn inclusion_proof(&self, index: u64, size: u64) -> Option<Vec<Hash>> {
        Subtrees::inclusion_proof(self, index, size)
    }

    /// See [`Subtrees::consistency_proof`].
    pub fn consistency_proof(&self, earlier: u64, size: u64) -> Option<Vec<Hash>> {
        Subtrees::consistency_proof(self, earlier, size)
    }
}

impl Subtrees for Tree {
    fn size(&self) -> u64 {
        self.size()
    }

    fn whole(&self, level: u32, index: u64) -> Hash {
        self.levels[level as usize][index as usize]
    }
}

/// A tree that can give the hash of each whole run of leaves, wherever it keeps them. Roots and proofs follow.
pub trait Subtrees {
    fn size(&self) -> u64;

    /// The hash of the run of 2^`level` leaves with this `index`. The tree must have all of them.
    fn whole(&self, level: u32, index: u64) -> Hash;

    /// The hash of a subtree. `leaves` are not empty, and are a subtree of the tree at some size.
    fn hash(&self, leaves: Range<u64>) -> Hash {
        let count = leaves.end - leaves.start;
        if count.is_power_of_two() {
            return self.whole(count.ilog2(), leaves.start / count);
        }
        let middle = split(&leaves);
        node_hash(&self.hash(leaves.start..middle), &self.hash(middle..leaves.end))
    }

    /// The root hash of the first `size` leaves, or `None` if the tree has not reached that size.
    fn root(&self, size: u64) -> Option<Hash> {
        (size <= self.size()).then(|| if size == 0 { empty_root() } else { self.hash(0..size) })
    }

    /// Walks toward the leaf at `index` until `is_there`. Returns that subtree, and its siblings upward.
    fn path(&self, index: u64, size: u64, is_there: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Hash>) {
        let mut leaves = 0..size;
        let mut siblings = Vec::new();
        while !is_there(&leaves) {
            let middle = split(&leaves);
            let left = leaves.start..middle;
            let right = middle..leaves.end;
            let (own, sibling) = if index < middle { (left, right) } else { (right, left) };
            siblings.push(self.hash(sibling));
            leaves = own;
        }
        siblings.reverse();
        (leaves, siblings)
    }

    /// `None` if the tree has not reached `size`, or `index` is not below it.
    fn inclusion_proof(&self, index: u64, size: u64) -> Option<Vec<Hash>> {
        if index >= size || size > self.size() {
            return None;
        }
        let (_, siblings) = self.path(index, size, |leaves| leaves.end - leaves.start == 1);
        Some(siblings)
    }

    /// `None` if the tree has not reached `size`, or `earlier` is above it.
    fn consistency_proof(&self, earlier: u64, size: u64) -> Option<Vec<Hash>> {
        if earlier > size || size > self.size() {
            return None;
        } else if earlier == 0 {
            return Some(Vec::new());
        }
        let (last, mut proof) = self.path(earlier - 1, size, |leaves| leaves.end == earlier);
        // A subtree that begins at 0 is the whole earlier tree, whose root the verifier already holds.
        if last.start > 0 {
            proof.insert(0, self.hash(last));
        }
        Some(proof)
    }
}
