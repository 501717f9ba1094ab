//! What a write of hardware leaves in doubt: a node's count of GPUs, or an instance's profile.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::{COUNTED, Caveat, CaveatKind, Change, Fact, Gpu};
use gpuledger_core::{Instant, NodeId, Series, Span, Telemetry};

use super::Plan;
use crate::error::{Error, Result};
use crate::snapshot::{AsOf, Snapshot};

impl Plan<'_> {
    /// A row with a count adds GPUs and amends them, and takes none away.
    pub(super) fn check_counts(&mut self, changes: &[Change]) -> Result<()> {
        let mut nodes: BTreeMap<&NodeId, Vec<&Gpu>> = BTreeMap::new();
        for change in changes.iter().filter(|change| change.reference.starts_with(COUNTED)) {
            if let Some(Fact::Gpu(gpu)) = change.standing() {
                nodes.entry(&gpu.node).or_default().push(gpu);
            }
        }
        for (node, rows) in nodes {
            for start in BTreeSet::from_iter(rows.iter().map(|row| row.service.start)) {
                let present = || rows.iter().filter(|row| row.service.contains(start));
                let told = BTreeSet::from_iter(present().map(|row| (&row.id, &row.model))).len();
                let (listed, end) =
                    (self.book.listed_count(node, start), present().map(|row| row.service.end).min());
                let message = format!(
                    "An inventory counts {told} GPUs in {node} from {start}, and the ledger has {listed}. End or withdraw \
                     those that are gone, put all of a node's rows in one file, and import it again."
                );
                let (key, span) = (format!("{node}.{}", start.millis()), Span::open_ended(start, end));
                let mut change = Change::from(Fact::Caveat(Caveat::new(
                    CaveatKind::Guessed,
                    "node_count",
                    &key,
                    span,
                    message,
                )));
                change.void = told == listed;
                if self.book.get(&change.name) != change.standing() {
                    change.revision = self.revision_of(&change.name)?.saturating_add(1);
                    self.record(&change)?;
                }
            }
        }
        Ok(())
    }

    /// A profile holds until the next, and so also for later samples that were stored under an earlier one.
    pub(super) fn register_imported<'s>(&mut self, all: impl Iterator<Item = &'s Series>) -> Result<()> {
        let mut changed = BTreeSet::new();
        for series in all {
            let life_count = self.book.lives_of(&series.gpu).len();
            self.register(series)?;
            changed.extend(
                (life_count > 0 && self.book.lives_of(&series.gpu).len() > life_count).then_some(&series.gpu),
            );
        }
        let unreadable = |error| Error::Check(format!("the stored samples cannot be read: {error}"));
        for id in changed {
            let stored = Snapshot::take(self.storage, AsOf::default(), Instant::NEVER)?;
            let (Some(life), Some(sampled)) =
                (self.book.lives_of(id).last().copied().cloned(), stored.extent(id).map_err(unreadable)?)
            else {
                continue;
            };
            let was =
                stored.book.lives_of(id).last().map(|it| it.partition.profile.clone()).unwrap_or_default();
            if life.start < sampled.end && was != life.partition.profile {
                let message = format!(
                    "{id} is billed as {} from {}, though samples up to {} had it as {was}. Import that whole range at once.",
                    life.partition.profile, life.start, sampled.end
                );
                let (key, span) =
                    (format!("{id}.{}", life.start.millis()), Span::new(life.start, sampled.end));
                self.add_caveat(&Caveat::new(CaveatKind::Guessed, "mig_profile", &key, span, message))?;
            }
        }
        Ok(())
    }
}
