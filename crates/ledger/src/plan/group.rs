//! Several writes in one plan, so that they share a sync. One that fails leaves no trace in the others.

use gpuledger_core::Instant;
use gpuledger_samples::Position;

use super::Plan;
use crate::error::{Result, catching, or_unwind};
use crate::journal::{NewWrite, Record};
use crate::storage::Turn;

impl Plan<'_> {
    /// Does `step`, and takes back what it recorded if it fails.
    pub(crate) fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let record_count = self.records.len();
        let next_entry = self.next_entry;
        let outcome = catching(|| step(self));
        if outcome.is_err() {
            self.records.truncate(record_count);
            if self.next_entry != next_entry {
                self.rebuild();
            }
        }
        outcome
    }

    /// Works the book out again from the records.
    fn rebuild(&mut self) {
        let mut fresh = Self::on(self.storage, self.position, self.base.clone());
        for record in self.writes.iter().flat_map(|write| &write.records).chain(&self.records) {
            if let Record::Change(change) = record {
                or_unwind(fresh.take_in(change));
            }
        }
        *self = Self {
            writes: std::mem::take(&mut self.writes),
            records: std::mem::take(&mut self.records),
            ..fresh
        };
    }

    /// Makes the records so far one write, if there are any. Returns how many writes the plan then has.
    pub(crate) fn end_write(&mut self, author: (&str, Instant)) -> usize {
        if !self.records.is_empty() {
            self.writes.push(NewWrite::new(std::mem::take(&mut self.records), author));
        }
        self.writes.len()
    }

    /// Commits the writes that were ended. Returns the position before the first or, with none, the plan's own.
    pub(crate) fn commit(self, turn: &mut Turn) -> Result<Position> {
        let Self { position, writes, book, histories, .. } = self;
        drop((book, histories));
        if writes.is_empty() { Ok(position) } else { Ok(turn.commit_together(writes)? - 1) }
    }
}
