//! What the book asks of the history that has left memory: allocations, and closed statements' figures.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::RangeInclusive;

use super::Recorded;
use crate::facts::{FactName, Target};
use crate::figures::Closed;
use crate::values::{ContractId, Instant};

/// The position at which a version is replaced, if it never has been.
pub const STILL_STANDING: i64 = i64::MAX;

/// Every version of every allocation, and every closed statement, up to one position of the ledger.
///
/// A method never answers with a part of the truth. If it cannot read, it unwinds, and the ledger turns that
/// into an error of the call that asked.
pub trait Saved: Debug + Send + Sync {
    /// The position of the last write that it holds.
    fn position(&self) -> i64;

    /// The owner's versions that `filter` takes, in any order.
    fn allocations(&self, owner: &Owner, filter: &RowFilter) -> Vec<SavedRow>;

    /// Every contract id that has a version that `filter` takes, and perhaps some more.
    fn contracts(&self, filter: &RowFilter) -> BTreeSet<ContractId>;

    /// The version of this allocation that stood at `position`.
    fn allocation(&self, name: &FactName, position: i64) -> Option<Recorded>;

    fn footprint(&self, contract: &ContractId, position: i64) -> Footprint;

    /// The figures of a statement that it holds.
    fn closed(&self, contract: &ContractId, number: i64) -> Closed;
}

/// What allocations are looked up by.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    Contract(ContractId),
    Target(Target),
}

/// Picks versions of allocations by their span and by when they were recorded and replaced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowFilter {
    /// The earliest end.
    pub ends_from: Instant,
    pub starts_before: Instant,
    /// The positions at which the version may have been recorded.
    pub recorded: RangeInclusive<i64>,
    /// The positions at which it may have been replaced, up to [`STILL_STANDING`].
    pub replaced: RangeInclusive<i64>,
    /// The lowest index of its entry in the journal.
    pub first_entry: u64,
}

impl RowFilter {
    /// Takes every version that stood at `position`.
    pub fn standing_at(position: i64) -> Self {
        Self {
            ends_from: Instant::EPOCH,
            starts_before: Instant::NEVER,
            recorded: i64::MIN..=position,
            replaced: position.saturating_add(1)..=STILL_STANDING,
            first_entry: 0,
        }
    }
}

/// One version of an allocation.
#[derive(Debug)]
pub struct SavedRow {
    pub recorded: Recorded,
    pub position: i64,
    pub successor: Option<Successor>,
}

/// The write that replaced or withdrew a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Successor {
    pub position: i64,
    pub entry: u64,
    /// Whether it is a withdrawal that names no other contract, so that the version's contract may see it.
    pub is_own_withdrawal: bool,
}

/// What all the versions of a contract's allocations have named, be they standing or not.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Footprint {
    pub targets: BTreeSet<Target>,
    pub has_sessions: bool,
}
