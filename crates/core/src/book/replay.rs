//! Builds a book from a whole journal. Filing a million allocations one by one would wait for memory at
//! every step, so they are set aside, and filed in one go at the end.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::index::{ByEnd, Key};
use super::{Book, Recorded};
use crate::facts::{Change, Fact, Target};
use crate::figures::Closed;
use crate::values::{ContractId, Instant};

/// Gives each key a number, and keeps one copy of it.
struct Numbering<K>(HashMap<K, usize>, Vec<K>);

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self(HashMap::default(), Vec::new())
    }
}

struct Unfiled {
    contract: usize,
    target: usize,
    end: Instant,
    entry: u64,
    recorded: Arc<Recorded>,
}

#[derive(Default)]
pub struct Replay {
    book: Book,
    contracts: Numbering<ContractId>,
    targets: Numbering<Target>,
    unfiled: Vec<Unfiled>,
    /// The entries of those that no longer stand.
    replaced: HashSet<u64>,
}

impl<K: Key> Numbering<K> {
    /// Makes `key` the copy that it keeps.
    fn share(&mut self, key: &mut K) -> usize {
        if let Some((known, number)) = self.0.get_key_value(key) {
            key.clone_from(known);
            return *number;
        }
        self.0.insert(key.clone(), self.1.len());
        self.1.push(key.clone());
        self.1.len() - 1
    }

    fn archive(&self, unfiled: &[Unfiled], number: fn(&Unfiled) -> usize) -> ByEnd<K> {
        let (mut counts, mut archive) = (vec![0; self.1.len()], ByEnd::default());
        unfiled.iter().for_each(|it| counts[number(it)] += 1);
        let mut piles: Vec<Vec<_>> = counts.into_iter().map(Vec::with_capacity).collect();
        unfiled.iter().for_each(|it| piles[number(it)].push((it.end, it.recorded.clone())));
        self.1.iter().zip(piles).for_each(|(key, pile)| archive.fill(key.clone(), pile));
        archive
    }
}

impl Replay {
    /// As [`Book::apply`].
    pub fn apply(&mut self, mut change: Change, position: i64, entry: u64) {
        let numbers = match &mut change.fact {
            Some(Fact::Allocation(row)) => Some((
                self.contracts.share(&mut row.contract),
                self.targets.share(&mut row.target),
                row.span.end,
            )),
            _ => None,
        };
        let revision = self.book.name(change, position, entry);
        match &revision.old {
            Some(old) if matches!(old.fact, Fact::Allocation(_)) => _ = self.replaced.insert(old.entry),
            Some(old) => self.book.file(old, false),
            None => {}
        }
        match (revision.new.clone(), numbers) {
            (Some(recorded), Some((contract, target, end))) => {
                self.unfiled.push(Unfiled { contract, target, end, entry, recorded })
            }
            (Some(recorded), None) => self.book.file(&recorded, true),
            (None, _) => {}
        }
    }

    pub fn close(&mut self, closed: Closed) {
        self.book.close(closed);
    }

    pub fn finish(self) -> Book {
        let Self { mut book, contracts, targets, mut unfiled, replaced } = self;
        unfiled.retain(|it| !replaced.contains(&it.entry));
        std::thread::scope(|scope| {
            scope.spawn(|| book.allocations_by_contract = contracts.archive(&unfiled, |it| it.contract));
            book.allocations_by_target = targets.archive(&unfiled, |it| it.target);
        });
        let mut pairs: Vec<(usize, usize)> = unfiled.iter().map(|it| (it.contract, it.target)).collect();
        pairs.sort_unstable();
        for alike in pairs.chunk_by(PartialEq::eq) {
            let (contract, target) = alike[0];
            book.targets
                .get_or_default(contracts.1[contract].clone())
                .set(targets.1[target].clone(), alike.len());
        }
        book
    }
}
