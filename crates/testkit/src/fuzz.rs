//! Seeded mutations of input. GPULEDGER_FUZZ_ROUNDS makes a longer run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROUNDS: u64 = 300;

const PIECES: [&str; 22] = [
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    "|",
    "\n",
    "=",
    ":",
    "-",
    ".",
    " ",
    "0",
    "é",
    "€",
    "null",
    "1e308",
    "4294967295",
    "99999999999999999999999999999",
    "9999-12-31T23:59:59",
];

/// Calls `read` with many mutations of `original`, which may have another length.
pub fn each_mutation(original: &[u8], read: impl FnMut(&[u8])) {
    each_change(original, mutate, read);
}

/// Like [`each_mutation`], but the length stays the same. The lengths inside a binary format then still fit,
/// so its decoder gets further.
pub fn each_overwrite(original: &[u8], read: impl FnMut(&[u8])) {
    each_change(original, |bytes, dice| overwrite(bytes, dice), read);
}

/// If `read` panics, the message gives the seed and the bytes.
fn each_change(original: &[u8], change: fn(&mut Vec<u8>, &mut ChaCha8Rng), mut read: impl FnMut(&[u8])) {
    let rounds = std::env::var("GPULEDGER_FUZZ_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        let mut bytes = original.to_vec();
        for _ in 0..dice.random_range(1..4) {
            change(&mut bytes, &mut dice);
        }
        if catch_unwind(AssertUnwindSafe(|| read(&bytes))).is_err() {
            panic!("seed {seed}: {}", bytes.escape_ascii());
        }
    }
}

fn overwrite(bytes: &mut [u8], dice: &mut ChaCha8Rng) {
    let at = dice.random_range(0..bytes.len());
    let with_bit_flipped = bytes[at] ^ (1 << dice.random_range(0..8));
    let choices = [0, 0x7F, 0xFF, b'9', b'-', dice.random(), with_bit_flipped];
    bytes[at] = *choices.choose(dice).unwrap();
}

fn mutate(bytes: &mut Vec<u8>, dice: &mut ChaCha8Rng) {
    let at = dice.random_range(0..=bytes.len());
    let end = bytes.len().min(at + dice.random_range(0..12));
    let inserted = match dice.random_range(0..5) {
        0 => Vec::new(),
        1 => vec![dice.random()],
        2 => bytes[at..end].repeat(dice.random_range(2..30)),
        _ => PIECES.choose(dice).unwrap().as_bytes().to_vec(),
    };
    bytes.splice(at..if dice.random() { at } else { end }, inserted);
}
