//! Allocations by owner. A *shelf* is a table of those that end in the same 32 days, or were replaced in the same
//! 32 days. Its bounds let a question about one month pass over the shelves of all others.
//!
//! A row is on its shelf twice, under its contract and under its target. Its key ends with its end and its entry.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use gpuledger_core::facts::{Allocation, FactName};
use gpuledger_core::{ContractId, DAY, Instant, Millis, Owner, RowFilter, SavedRow};
use prost::Message;

use super::files::malformed;
use super::rows::{RowHeading, decode_row, encode_row, target_parts};
use crate::error::Result;
use crate::tables::{Pairs, Table, write_table};

const SHELF_LENGTH: Millis = 32 * DAY;
/// The rows that end further ahead than this when they are recorded share one shelf with those that have no end.
const LOOKAHEAD_MAX: Millis = 400 * DAY;
const OPEN_SHELF: i64 = i64::MAX;

const CONTRACT_LETTER: u8 = b'c';
/// Begins the keys that list the contracts with a row on the shelf.
const HOLDERS: &[u8] = b"H\0";

/// The number of the shelf of a standing row.
pub(super) fn standing_shelf(end: Instant, recorded: Instant) -> i64 {
    if end - recorded > LOOKAHEAD_MAX { OPEN_SHELF } else { end.millis() / SHELF_LENGTH }
}

/// The number of the shelf of a row that was replaced at `time`.
pub(super) fn replaced_shelf(time: Instant) -> i64 {
    -1 - time.millis() / SHELF_LENGTH
}

/// The lowest and highest of what a filter looks at, over all the rows that were ever on a shelf.
#[derive(Clone, Copy, Message)]
pub(super) struct Bounds {
    #[prost(int64, tag = "1")]
    first_start_ms: i64,
    #[prost(int64, tag = "2")]
    last_end_ms: i64,
    #[prost(int64, tag = "3")]
    first_recorded: i64,
    #[prost(int64, tag = "4")]
    last_recorded: i64,
    #[prost(int64, tag = "5")]
    first_replaced: i64,
    #[prost(int64, tag = "6")]
    last_replaced: i64,
    #[prost(uint64, tag = "7")]
    last_entry: u64,
}

impl Bounds {
    fn of(row: &RowHeading) -> Self {
        Self {
            first_start_ms: row.span.start.millis(),
            last_end_ms: row.span.end.millis(),
            first_recorded: row.position,
            last_recorded: row.position,
            first_replaced: row.replaced(),
            last_replaced: row.replaced(),
            last_entry: row.entry,
        }
    }

    fn hull(self, other: Self) -> Self {
        Self {
            first_start_ms: self.first_start_ms.min(other.first_start_ms),
            last_end_ms: self.last_end_ms.max(other.last_end_ms),
            first_recorded: self.first_recorded.min(other.first_recorded),
            last_recorded: self.last_recorded.max(other.last_recorded),
            first_replaced: self.first_replaced.min(other.first_replaced),
            last_replaced: self.last_replaced.max(other.last_replaced),
            last_entry: self.last_entry.max(other.last_entry),
        }
    }

    pub(super) fn may_match(&self, filter: &RowFilter) -> bool {
        self.last_end_ms >= filter.ends_from.millis()
            && self.first_start_ms < filter.starts_before.millis()
            && self.last_entry >= filter.first_entry
            && self.first_recorded <= *filter.recorded.end()
            && self.last_recorded >= *filter.recorded.start()
            && self.first_replaced <= *filter.replaced.end()
            && self.last_replaced >= *filter.replaced.start()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Shelf {
    pub(super) table: Arc<Table>,
    pub(super) bounds: Bounds,
}

impl Shelf {
    /// Adds to `rows` the owner's that `filter` takes.
    pub(super) fn read(&self, owner: &Owner, filter: &RowFilter, rows: &mut Vec<SavedRow>) -> Result<()> {
        let (letter, id) = match owner {
            Owner::Contract(contract) => (CONTRACT_LETTER, contract.as_str()),
            Owner::Target(target) => target_parts(target),
        };
        let earliest_end = filter.ends_from.millis().max(0).to_be_bytes();
        let from = [&[letter], id.as_bytes(), &[0], &earliest_end].concat();
        self.table.scan_group(&from[..id.len() + 2], &from, |key, value| {
            let row = end_and_entry(key).and_then(|(end, entry)| decode_row(end, entry, value, filter, rows));
            row.ok_or_else(malformed)
        })
    }

    pub(super) fn add_holders(&self, holders: &mut BTreeSet<ContractId>) -> Result<()> {
        self.table.scan_group(HOLDERS, HOLDERS, |key, _| {
            let id = std::str::from_utf8(&key[HOLDERS.len()..]).ok().and_then(|id| id.parse().ok());
            holders.insert(id.ok_or_else(malformed)?);
            Ok(())
        })
    }
}

fn end_and_entry(key: &[u8]) -> Option<(Instant, u64)> {
    let (rest, entry) = key.split_last_chunk()?;
    Some((Instant::EPOCH + i64::from_be_bytes(*rest.last_chunk()?), u64::from_be_bytes(*entry)))
}

/// What one save does to one shelf.
#[derive(Default)]
pub(super) struct ShelfChanges {
    added: Pairs,
    bounds: Option<Bounds>,
    holders: HashSet<ContractId>,
    /// The entries of the rows that leave it.
    pub(super) removed: HashSet<u64>,
    value: Vec<u8>,
}

impl ShelfChanges {
    pub(super) fn add(&mut self, heading: &RowHeading, name: &FactName, row: &Allocation) {
        self.value.clear();
        encode_row(heading, name, row, &mut self.value);
        let end = heading.span.end.millis().to_be_bytes();
        let entry = heading.entry.to_be_bytes();
        for (letter, id) in [(CONTRACT_LETTER, row.contract.as_str()), target_parts(&row.target)] {
            self.added.push(&[&[letter], id.as_bytes(), &[0], &end, &entry], &self.value);
        }

        if self.holders.insert(row.contract.clone()) {
            self.added.push(&[HOLDERS, row.contract.as_str().as_bytes()], &[]);
        }
        self.bounds = self.bounds.into_iter().chain([Bounds::of(heading)]).reduce(Bounds::hull);
    }

    /// Writes the shelf anew.
    pub(super) fn apply(self, folder: &Path, old: Option<Shelf>) -> Result<Shelf> {
        let all_bounds = self.bounds.into_iter().chain(old.as_ref().map(|old| old.bounds));
        let bounds = all_bounds.reduce(Bounds::hull).unwrap_or_default();
        let is_kept = |key: &[u8]| {
            key.starts_with(HOLDERS)
                || end_and_entry(key).is_none_or(|(_, entry)| !self.removed.contains(&entry))
        };
        let table = write_table(folder, old.map(|old| old.table).as_slice(), self.added, is_kept)?;
        Ok(Shelf { table, bounds })
    }
}
