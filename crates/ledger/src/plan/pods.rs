//! The allocations that follow from sightings of pods.

use std::collections::BTreeMap;

use gpuledger_core::facts::{Allocation, Change, Fact, Outcome};
use gpuledger_core::pods::{Restated, Sighting};
use gpuledger_core::{GpuId, Instant, MINUTE, Millis, Span};

use super::{MAPPED, Plan};
use crate::error::{Error, Result};
use crate::snapshot::{AsOf, Snapshot};

/// The reason of every version that is made here, which tells those from an operator's.
const SEEN: &str = "From the labels of the GPU's metrics.";
/// A live feed that is further than this behind the sightings is taken to have stopped.
const FEED_LAG_MAX: Millis = 5 * MINUTE;

impl Plan<'_> {
    /// Merges `sightings` into the pods' allocations. Returns the outcome of each version that it records.
    pub(crate) fn merge_sightings(&mut self, sightings: &[Sighting], now: Instant) -> Result<Vec<Outcome>> {
        let mut by_gpu: BTreeMap<&GpuId, Vec<&Sighting>> = BTreeMap::new();
        for sighting in sightings {
            by_gpu.entry(&sighting.gpu).or_default().push(sighting);
        }

        let mut outcomes = Vec::new();
        for (gpu, sightings) in by_gpu {
            let ends = self.overtaken_ends(gpu, &sightings, now)?;
            let sightings = Vec::from_iter(sightings.into_iter().chain(&ends));
            let restated = self.book.after_sightings(gpu, &sightings, now);
            let Restated { withdrawn, rows } = restated
                .map_err(|invalid| Error::Check(format!("a pod on {gpu} cannot be stored: {invalid}")))?;
            let rows = rows.into_iter().map(|row| Change::from(Fact::Allocation(row)));
            for change in withdrawn.into_iter().map(Change::withdrawal).chain(rows) {
                let history = self.history(&change.name)?;
                if !is_overruled(&change, history) {
                    // A row may go back to earlier values, as when a late scrape shows that a pod had stayed.
                    let revision = history.last().map_or(0, |last| last.revision.saturating_add(1));
                    outcomes.push(self.apply(&Change { revision, reason: SEEN.to_owned(), ..change })?);
                }
            }
        }
        Ok(outcomes)
    }

    /// Sightings that end the GPU's open rows where its live feed ended. They are needed when `sightings` go on
    /// past that feed, as a backfill of its outage does, and so know better which pods stayed.
    fn overtaken_ends(&self, gpu: &GpuId, sightings: &[&Sighting], now: Instant) -> Result<Vec<Sighting>> {
        let ongoing = sightings.iter().filter(|sighting| !sighting.is_last);
        let latest = ongoing.filter_map(|sighting| sighting.span.end.bounded()).max();
        let mut open = self.book.open_pod_rows(gpu);
        open.retain(|(device, _)| *device == gpu);
        let Some(latest) = latest.filter(|_| !open.is_empty()) else { return Ok(Vec::new()) };

        let heard = Snapshot::take(self.storage, AsOf::default(), now)?.streamed_until(gpu)?;
        if latest - heard <= FEED_LAG_MAX {
            return Ok(Vec::new());
        }
        let end = |(_, row): (&GpuId, &Allocation)| Sighting {
            gpu: gpu.clone(),
            namespace: row.account.clone(),
            pod: row.workload.clone(),
            span: Span::moment_before(heard.max(row.span.start + 1)),
            is_last: true,
        };
        Ok(open.into_iter().map(end).collect())
    }
}

/// Whether an operator has since amended or withdrawn a version that said the same.
fn is_overruled(change: &Change, history: &[Change]) -> bool {
    let gist = |version: &Change| match version.standing() {
        Some(Fact::Allocation(row)) => Some((row.span, row.share, row.workload.clone())),
        _ => None,
    };
    let is_operators = history.last().is_some_and(|last| ![SEEN, MAPPED].contains(&last.reason.as_str()));
    is_operators && !change.void && history.iter().any(|earlier| gist(earlier) == gist(change))
}
