//! What a write of hardware leaves in doubt: a node's count of GPUs, or an instance's profile.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::{COUNTED, Caveat, CaveatKind, Change, Fact, Gpu};
use gpuledger_core::{Instant, NodeId, Series, Span, Telemetry};

use super::Plan;
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

impl Plan<'_> {
    /// An inventory row with a count adds and amends GPUs, but takes none away. So this records a caveat where
    /// the ledger's count for a node differs from the write's, and withdraws it once they agree.
    pub(super) fn check_counts(&mut self, changes: &[Change]) -> Result<()> {
        let mut nodes: BTreeMap<&NodeId, Vec<&Gpu>> = BTreeMap::new();
        for change in changes.iter().filter(|change| change.reference.starts_with(COUNTED)) {
            if let Some(Fact::Gpu(gpu)) = change.standing() {
                nodes.entry(&gpu.node).or_default().push(gpu);
            }
        }
        for (node, rows) in nodes {
            for start in BTreeSet::from_iter(rows.iter().map(|row| row.service.start)) {
                self.check_count(node, &rows, start)?;
            }
        }
        Ok(())
    }

    /// Compares the count of `rows` that are in service at `start` with the ledger's count for `node`.
    fn check_count(&mut self, node: &NodeId, rows: &[&Gpu], start: Instant) -> Result<()> {
        let present = || rows.iter().filter(|row| row.service.contains(start));
        let told = BTreeSet::from_iter(present().map(|row| (&row.id, &row.model))).len();
        let listed = self.book.listed_count(node, start);
        let end = present().map(|row| row.service.end).min();

        let message = format!(
            "An inventory counts {told} GPUs in {node} from {start}, and the ledger has {listed}. End or withdraw \
             those that are gone, put all of a node's rows in one file, and import it again."
        );
        let key = format!("{node}.{}", start.millis());
        let span = Span::open_ended(start, end);
        let caveat = Caveat::new(CaveatKind::Guessed, "node_count", &key, span, message);

        let mut change = Change::from(Fact::Caveat(caveat));
        change.void = told == listed;
        if self.book.get(&change.name) != change.standing() {
            change.revision = self.revision_of(&change.name)?.saturating_add(1);
            self.record(&change)?;
        }
        Ok(())
    }

    /// Registers the GPUs and instances of imported series. An instance's new profile holds until the next, and
    /// so also for later samples that were stored under the old one. A caveat says when that happens.
    pub(super) fn register_imported<'s>(&mut self, all: impl Iterator<Item = &'s Series>) -> Result<()> {
        let mut changed = BTreeSet::new();
        for series in all {
            let life_count = self.book.lives_of(&series.gpu).len();
            self.register(series)?;
            if life_count > 0 && self.book.lives_of(&series.gpu).len() > life_count {
                changed.insert(&series.gpu);
            }
        }

        let unreadable = |error| Error::Check(format!("the stored samples cannot be read: {error}"));
        let stored = Snapshot::new(self.storage, self.position, Instant::NEVER, self.base.book.clone());
        for id in changed {
            let life = self.book.lives_of(id).last().copied().cloned();
            let sampled = stored.extent(id).map_err(unreadable)?;
            let (Some(life), Some(sampled)) = (life, sampled) else { continue };
            let stored_life = stored.book.lives_of(id).last().copied();
            let was = stored_life.map(|life| life.partition.profile.clone()).unwrap_or_default();
            if life.start < sampled.end && was != life.partition.profile {
                let message = format!(
                    "{id} is billed as {} from {}, though samples up to {} had it as {was}. Import that whole range at once.",
                    life.partition.profile, life.start, sampled.end
                );
                let key = format!("{id}.{}", life.start.millis());
                let span = Span::new(life.start, sampled.end);
                self.add_caveat(&Caveat::new(CaveatKind::Guessed, "mig_profile", &key, span, message))?;
            }
        }
        Ok(())
    }
}
