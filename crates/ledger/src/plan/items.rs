//! Notices a use of an item that takes the id of another, as when each month's file numbers its rows from 1.

use gpuledger_core::facts::{Caveat, CaveatKind, Change, Fact};

use super::Plan;
use crate::error::Result;

impl Plan<'_> {
    /// Adds a caveat if `change` replaces a use that it has little in common with. A higher revision or a reason
    /// shows that it is meant to.
    pub(super) fn note_reused_id(&mut self, change: &Change) -> Result<()> {
        let Some(Fact::ItemUse(new)) = change.standing() else { return Ok(()) };
        let Some(Fact::ItemUse(old)) = self.book.get(&change.name).cloned() else { return Ok(()) };
        let is_same_use =
            (&old.contract, &old.item) == (&new.contract, &new.item) && old.span().overlaps(new.span());
        let is_meant = !change.reason.is_empty() || change.revision > self.revision_of(&change.name)?;
        if is_same_use || is_meant {
            return Ok(());
        }

        let name = &change.name;
        let message = format!(
            "{name} was {} of {} for {} from {}, and a row with the same id has replaced that; if both are meant, give each its own id.",
            old.quantity, old.item, old.contract, old.start
        );
        let key = format!("{name}.{}.{}", old.contract, old.start.millis());
        // The new row's period is the one that is about to be closed.
        self.add_caveat(&Caveat::new(CaveatKind::LeftOut, "reused_id", &key, new.span(), message))
    }
}
