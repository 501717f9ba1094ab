//! A Bloom filter of a table's groups. Each group's bits are in one word, so a test takes one read of memory.

use twox_hash::XxHash64;

/// With this many groups in a word, about one absent group in 200 passes the filter.
const GROUPS_PER_WORD: usize = 4;
const BITS_PER_GROUP: u32 = 5;

/// The hash of the group that `key` is in.
pub(super) fn group_hash(key: &[u8]) -> u64 {
    let group = key.split(|byte| *byte == 0).next().unwrap_or_default();
    XxHash64::oneshot(0, group)
}

/// The index of the group's word, and its bits in that word.
fn bits_of(hash: u64, word_count: usize) -> (usize, u64) {
    let bits = (0..BITS_PER_GROUP).fold(0, |bits, turn| bits | 1 << ((hash >> (6 * turn)) % 64));
    ((hash >> 32) as usize % word_count.max(1), bits)
}

pub(super) fn filter_of(hashes: &[u64]) -> Vec<u64> {
    let mut words = vec![0; hashes.len().div_ceil(GROUPS_PER_WORD)];
    for hash in hashes {
        let (index, bits) = bits_of(*hash, words.len());
        words[index] |= bits;
    }
    words
}

pub(super) fn may_hold(words: &[u64], hash: u64) -> bool {
    let (index, bits) = bits_of(hash, words.len());
    words.get(index).is_some_and(|word| word & bits == bits)
}
