//! Queries of allocations. Each joins the recent ones, which are in memory, with those in the saved history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::saved::{Footprint, Owner, RowFilter, STILL_STANDING, Saved, SavedRow};
use super::{Book, Recorded, Revision, only};
use crate::facts::{Allocation, Fact, FactName, Target};
use crate::values::{ContractId, Instant};

impl Recorded {
    /// The end of an allocation, by which allocations are sorted.
    pub(super) fn end(&self) -> Instant {
        if let Fact::Allocation(row) = &self.fact { row.span.end } else { Instant::NEVER }
    }

    fn order(&self) -> (Instant, &FactName) {
        (self.end(), &self.name)
    }
}

/// Joins two lists of allocations that are each in order of end and name.
fn merged<'a>(
    first: impl Iterator<Item = &'a Recorded>,
    second: impl Iterator<Item = &'a Recorded>,
) -> impl Iterator<Item = &'a Recorded> {
    let mut first = first.peekable();
    let mut second = second.peekable();
    std::iter::from_fn(move || match (first.peek(), second.peek()) {
        (Some(one), Some(other)) if other.order() < one.order() => second.next(),
        _ => first.next().or_else(|| second.next()),
    })
}

impl Book {
    /// The saved history, and the position up to which this book sees it.
    fn saved_view(&self) -> Option<(&dyn Saved, i64)> {
        let saved = self.saved.as_deref()?;
        Some((saved, saved.position().min(self.last_position())))
    }

    fn saved_rows<'a>(
        &'a self,
        owner: Owner,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> + use<'a> {
        let rows = self.saved_view().map_or(&[][..], |(saved, position)| {
            self.loaded.rows(&owner, since, |ends_from| {
                let filter = RowFilter { ends_from, ..RowFilter::standing_at(position) };
                let mut rows =
                    Vec::from_iter(saved.allocations(&owner, &filter).into_iter().map(|row| row.recorded));
                rows.sort_by(|a, b| a.order().cmp(&b.order()));
                rows
            })
        });
        rows.iter().filter(|row| !self.recent.hides(row))
    }

    pub(super) fn allocation(&self, name: &FactName) -> Option<&Recorded> {
        if let Some(recent) = self.recent.by_name.get(name) {
            return Some(recent);
        }
        let known = &self.loaded.by_name;
        known
            .get(name)
            .unwrap_or_else(|| known.insert(name.clone(), self.saved_allocation(name).into()))
            .as_ref()
            .filter(|saved| !self.recent.hides(saved))
    }

    /// The version that stands under `name`, if that is a saved one. It is read anew.
    pub(super) fn saved_allocation(&self, name: &FactName) -> Option<Recorded> {
        let (saved, position) = self.saved_view()?;
        saved.allocation(name, position).filter(|saved| !self.recent.hides(saved))
    }

    /// The contract's allocations that end at `since` or later, in order of end.
    pub(crate) fn rows_of<'a>(
        &'a self,
        contract: &ContractId,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> + use<'a> {
        merged(
            self.saved_rows(Owner::Contract(contract.clone()), since),
            self.recent.by_contract.get(contract, since),
        )
    }

    /// [`Self::rows_of`], as pairs of name and allocation.
    pub(crate) fn allocations_of<'a>(
        &'a self,
        contract: &ContractId,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a Allocation)> + use<'a> {
        only!(Allocation, self.rows_of(contract, since))
    }

    /// The allocations that name `target` and end at `since` or later, in order of end.
    pub(crate) fn allocations_on<'a>(
        &'a self,
        target: &Target,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a Allocation)> + use<'a> {
        let saved = self.saved_rows(Owner::Target(target.clone()), since);
        only!(Allocation, merged(saved, self.recent.by_target.get(target, since)))
    }

    /// A filter that takes every standing allocation, to be narrowed by time or by entry.
    pub(crate) fn standing_rows(&self) -> RowFilter {
        RowFilter::standing_at(self.saved_view().map_or(0, |(_, position)| position))
    }

    /// The contract ids that the allocations in `filter` name, and perhaps some more. No contract need have one.
    pub(crate) fn holders(&self, filter: &RowFilter) -> BTreeSet<ContractId> {
        let mut ids = self.saved.as_ref().map(|saved| saved.contracts(filter)).unwrap_or_default();
        ids.extend(self.recent.by_contract.keys().cloned());
        ids
    }

    /// Shows `see` the contract's allocations that `filter` takes, in no order. They are not kept in memory.
    /// `filter` must come from [`Self::standing_rows`].
    pub(crate) fn scan_rows(
        &self,
        contract: &ContractId,
        filter: &RowFilter,
        mut see: impl FnMut(&Recorded, &Allocation),
    ) {
        let owner = Owner::Contract(contract.clone());
        let saved = self.saved.as_ref().map(|saved| saved.allocations(&owner, filter)).unwrap_or_default();
        let saved = saved.iter().map(|row| &row.recorded).filter(|row| !self.recent.hides(row));
        for recorded in saved.chain(self.recent.by_contract.get(contract, filter.ends_from)) {
            if let Fact::Allocation(row) = &recorded.fact
                && row.span.start < filter.starts_before
                && recorded.entry >= filter.first_entry
            {
                see(recorded, row);
            }
        }
    }

    pub(crate) fn footprint(&self, contract: &ContractId) -> Footprint {
        let saved = self.saved_view().map(|(saved, position)| saved.footprint(contract, position));
        let mut footprint = saved.unwrap_or_default();
        self.recent.add_footprint(contract, self.last_position(), &mut footprint);
        footprint
    }

    /// Whether any of the contract's standing allocations is part of a session.
    pub(crate) fn has_sessions(&self, contract: &ContractId) -> bool {
        self.footprint(contract).has_sessions
            && self.allocations_of(contract, Instant::EPOCH).any(|(_, row)| row.session.is_some())
    }

    /// The revisions of the contract's allocations after `position`, in no order. Of the versions that are new
    /// to the contract, it may leave out those that start at `before` or later.
    ///
    /// A side that is another contract's may be given as `None`.
    pub(crate) fn allocation_revisions(
        &self,
        contract: &ContractId,
        position: i64,
        before: Instant,
    ) -> Vec<Arc<Revision>> {
        let is_late_addition = |revision: &Revision| {
            let starts_late =
                |new: &Arc<Recorded>| matches!(&new.fact, Fact::Allocation(row) if row.span.start >= before);
            revision.old.is_none() && revision.new.as_ref().is_some_and(starts_late)
        };
        let recent =
            self.recent.revisions_of(contract).rev().take_while(|revision| revision.position > position);
        let recent = recent
            .filter(|revision| revision.position <= self.last_position() && !is_late_addition(revision));
        recent.cloned().chain(self.saved_revisions(contract, position, before)).collect()
    }

    fn saved_revisions(&self, contract: &ContractId, position: i64, before: Instant) -> Vec<Arc<Revision>> {
        let Some((saved, last)) = self.saved_view().filter(|(_, last)| position < *last) else {
            return Vec::new();
        };
        let owner = Owner::Contract(contract.clone());
        let positions = position + 1..=last;
        let replaced = saved
            .allocations(&owner, &RowFilter { replaced: positions.clone(), ..RowFilter::standing_at(last) });
        // A version that replaces another is wanted whenever it starts.
        let starts_before = if replaced.is_empty() { before } else { Instant::NEVER };
        let added = RowFilter {
            starts_before,
            recorded: positions,
            replaced: i64::MIN..=STILL_STANDING,
            ..RowFilter::standing_at(last)
        };

        let mut by_entry = BTreeMap::new();
        for SavedRow { recorded, position, .. } in saved.allocations(&owner, &added) {
            let entry = recorded.entry;
            by_entry.insert(
                entry,
                Revision { position, entry, is_own_withdrawal: false, old: None, new: Some(recorded.into()) },
            );
        }
        for SavedRow { recorded, successor, .. } in replaced {
            let Some(super::Successor { position, entry, is_own_withdrawal }) = successor else { continue };
            let revision = by_entry.entry(entry).or_insert(Revision {
                position,
                entry,
                is_own_withdrawal,
                old: None,
                new: None,
            });
            revision.old = Some(recorded.into());
        }
        by_entry.into_values().map(Arc::new).collect()
    }
}
