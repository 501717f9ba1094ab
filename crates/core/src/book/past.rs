//! Moves the book in time: back to an earlier position, or onto a later saved history.

use std::sync::Arc;

use super::Book;
use super::recent::Recent;
use super::saved::Saved;
use crate::facts::{Change, Kind};
use crate::values::{ContractId, Instant};

impl Book {
    /// An empty book over `saved`. The facts that are not allocations, and the closes, are yet to be applied.
    pub fn over(saved: Arc<dyn Saved>) -> Self {
        Self { saved: Some(saved), ..Self::default() }
    }

    /// The book as it was at `position`, for reading only. It costs as much as the later changes that are in memory.
    #[must_use]
    pub fn at(&self, position: i64) -> Self {
        let mut book = self.clone();
        let is_in_force = |changed: i64| changed <= self.last_position();
        book.until = Some(position.min(self.last_position()));

        let later = self.revisions.log.iter().rev().take_while(|revision| revision.position > position);
        for revision in later.filter(|revision| is_in_force(revision.position)) {
            book.undo(revision);
        }

        if self.recent.log.front().is_some_and(|first| first.position > position) {
            book.recent = Recent::default();
        } else {
            let later = self.recent.log.iter().rev().take_while(|revision| revision.position > position);
            for revision in later.filter(|revision| is_in_force(revision.position)) {
                book.recent.undo(revision);
            }
        }
        book
    }

    /// The same book, without the contract's use from `since` on and its one-off charges that `earlier` lacks.
    #[must_use]
    pub fn without_additions_to(&self, earlier: &Self, contract: &ContractId, since: Instant) -> Self {
        let rows = self.allocations_of(contract, since).map(|(name, _)| name);
        let items = self.item_uses(contract, since).map(|(name, _)| name);
        let charges = self.grants(contract).map(|grant| &grant.name).filter(|name| name.is(Kind::Charge));
        let added = rows.chain(items).chain(charges).filter(|name| earlier.get(name).is_none());
        self.supposing(added.cloned().map(Change::withdrawal))
    }

    /// The same book, without what `saved` now holds in its memory.
    #[must_use]
    pub fn moved_onto(&self, saved: Arc<dyn Saved>) -> Self {
        let is_unsaved = |position: i64| position > saved.position();
        let unsaved =
            Vec::from_iter(self.recent.log.iter().rev().take_while(|revision| is_unsaved(revision.position)));
        let mut recent = Recent::default();
        for revision in unsaved.into_iter().rev() {
            recent.record(revision);
        }

        let figures = self.recent_figures.iter().filter(|(_, (position, _))| is_unsaved(*position));
        let recent_figures = figures.map(|(key, figures)| (key.clone(), figures.clone())).collect();
        let just_saved = Some(Arc::new(self.leaving_memory(saved.position())));
        Self { recent, recent_figures, just_saved, saved: Some(saved), ..self.clone() }
    }

    /// The last position whose writes show.
    pub(super) fn last_position(&self) -> i64 {
        self.until.unwrap_or(i64::MAX)
    }
}
