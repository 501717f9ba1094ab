//! Builds a book from a whole journal. Indexing a million allocations one by one would miss the cache at
//! every step, so they are set aside and indexed all at once at the end.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::index::{ByEnd, Dated, Key};
use super::{Book, Recorded};
use crate::facts::{Change, Fact, Target};
use crate::figures::Closed;
use crate::values::{ContractId, Instant};

/// A book that is being built from the entries of a journal, in order.
#[derive(Default)]
pub struct Replay {
    book: Book,
    contracts: Numbering<ContractId>,
    targets: Numbering<Target>,
    deferred: Vec<Deferred>,
    /// The journal entries of the deferred allocations that no longer stand.
    replaced: HashSet<u64>,
}

/// An allocation that is not indexed yet. It holds what sorting needs, so that `recorded` is seldom read.
struct Deferred {
    contract_number: usize,
    target_number: usize,
    end: Instant,
    entry: u64,
    recorded: Arc<Recorded>,
}

impl Replay {
    /// Does what [`Book::apply`] does, but leaves the indexing of allocations to [`Self::finish`].
    pub fn apply(&mut self, mut change: Change, position: i64, entry: u64) {
        let allocation_keys = match &mut change.fact {
            Some(Fact::Allocation(row)) => {
                let contract_number = self.contracts.intern(&mut row.contract);
                let target_number = self.targets.intern(&mut row.target);
                Some((contract_number, target_number, row.span.end))
            }
            _ => None,
        };

        let revision = self.book.record_version(change, position, entry);
        if let Some(old) = &revision.old {
            if matches!(old.fact, Fact::Allocation(_)) {
                self.replaced.insert(old.entry);
            } else {
                self.book.update_indexes(old, false);
            }
        }

        let Some(recorded) = revision.new.clone() else { return };
        match allocation_keys {
            Some((contract_number, target_number, end)) => {
                self.deferred.push(Deferred { contract_number, target_number, end, entry, recorded });
            }
            None => self.book.update_indexes(&recorded, true),
        }
    }

    pub fn close(&mut self, closed: Closed) {
        self.book.close(closed);
    }

    /// Indexes the allocations that still stand, and returns the book.
    pub fn finish(self) -> Book {
        let Self { mut book, contracts, targets, mut deferred, replaced } = self;
        deferred.retain(|row| !replaced.contains(&row.entry));

        std::thread::scope(|scope| {
            scope.spawn(|| {
                book.allocations_by_contract = contracts.build_index(&deferred, |row| row.contract_number)
            });
            book.allocations_by_target = targets.build_index(&deferred, |row| row.target_number);
        });

        // Counts how many allocations each contract has on each target.
        let mut pairs: Vec<(usize, usize)> =
            deferred.iter().map(|row| (row.contract_number, row.target_number)).collect();
        pairs.sort_unstable();
        for equal_pairs in pairs.chunk_by(PartialEq::eq) {
            let (contract_number, target_number) = equal_pairs[0];
            let tally = book.targets.get_or_default(contracts.keys[contract_number].clone());
            tally.set(targets.keys[target_number].clone(), equal_pairs.len());
        }
        book
    }
}

/// Gives each key a number, and keeps one copy of the key.
struct Numbering<K> {
    numbers: HashMap<K, usize>,
    /// A key's number is its index here.
    keys: Vec<K>,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self { numbers: HashMap::default(), keys: Vec::new() }
    }
}

impl<K: Key> Numbering<K> {
    /// Returns the number of `key`, and makes `key` share memory with the copy that is kept here.
    fn intern(&mut self, key: &mut K) -> usize {
        if let Some((known, number)) = self.numbers.get_key_value(key) {
            key.clone_from(known);
            return *number;
        }
        let number = self.keys.len();
        self.numbers.insert(key.clone(), number);
        self.keys.push(key.clone());
        number
    }

    /// Indexes each of `rows` under the key whose number `number_of` gives.
    fn build_index(&self, rows: &[Deferred], number_of: fn(&Deferred) -> usize) -> ByEnd<K> {
        let mut counts = vec![0; self.keys.len()];
        for row in rows {
            counts[number_of(row)] += 1;
        }

        let mut groups: Vec<Vec<Dated>> = counts.into_iter().map(Vec::with_capacity).collect();
        for row in rows {
            groups[number_of(row)].push(Dated { end: row.end, recorded: row.recorded.clone() });
        }

        let mut index = ByEnd::default();
        for (key, group) in self.keys.iter().zip(groups) {
            index.fill(key.clone(), group);
        }
        index
    }
}
