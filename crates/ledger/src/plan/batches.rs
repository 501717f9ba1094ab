//! The facts that follow from a streamed batch.

use gpuledger_core::facts::{Caveat, CaveatKind, Change, Fact};
use gpuledger_core::{Batch, Census, GpuId, HealthReport, Instant, Span, Telemetry};

use super::Plan;
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

impl Plan<'_> {
    /// Records what `batch` tells of new GPUs and instances, faults, pods and caveats. Its census was taken
    /// again at each of `later_times`.
    pub(crate) fn learn_from(&mut self, batch: &Batch, later_times: &[Instant], now: Instant) -> Result<()> {
        for series in &batch.series {
            self.register(series)?;
            if self.book.is_faulty(&series.gpu)
                || series.device.health.iter().any(|report| report.fault.is_some())
            {
                for report in &series.device.health {
                    self.note_health(&series.gpu, report, now)?;
                }
            }
        }
        for caveat in &batch.caveats {
            self.add_caveat(caveat)?;
        }

        let Some(census) = &batch.census else { return Ok(()) };
        for instance in self.book.destroyed_instances(census, &batch.series, now) {
            self.follow_with(Fact::Instance(instance).into(), "The collector no longer finds it.")?;
        }
        self.note_census(census, now)?;

        // The later censuses are gone through only if the last of them would change something.
        let census_at = |time: &Instant| Census { time: *time, ..census.clone() };
        if later_times.last().is_some_and(|last| self.brings_news(&census_at(last), now)) {
            for time in later_times {
                self.note_census(&census_at(time), now)?;
            }
        }
        Ok(())
    }

    /// Whether [`Self::learn_from`] would record anything, or fail. The plan must be empty, and is left so.
    pub(crate) fn would_learn_from(&mut self, batch: &Batch, later_times: &[Instant], now: Instant) -> bool {
        let is_news = self.learn_from(batch, later_times, now).is_err() || !self.records.is_empty();
        if is_news {
            *self = Self::on(self.storage, self.position, self.base.clone());
        }
        is_news
    }

    fn brings_news(&self, census: &Census, now: Instant) -> bool {
        !self.missing(census).is_empty() || !self.book.tenancies_after(census, now).is_empty()
    }

    /// The GPUs that should be in `census` and are not. A census of only part of a node shows none.
    fn missing(&self, census: &Census) -> Vec<GpuId> {
        if census.is_whole { self.book.missing_from(census) } else { Vec::new() }
    }

    fn note_census(&mut self, census: &Census, now: Instant) -> Result<()> {
        let missing = self.missing(census);
        for gpu in &missing {
            let evidence = format!(
                "The GPU is missing: the driver of {} names {} others, and not it.",
                census.node,
                census.gpus.len()
            );
            self.note_health(gpu, &HealthReport { time: census.time, fault: Some(evidence) }, now)?;
        }
        for fact in self.book.tenancies_after(census, now) {
            match fact {
                Fact::Caveat(caveat) => self.add_caveat(&caveat)?,
                row => {
                    let change = Change::from(row);
                    if change.check().is_ok() {
                        self.follow_with(change, "")?;
                    }
                }
            }
        }
        self.retire_replaced(census, missing, now)
    }

    /// Without an inventory, nothing else would take a GPU out of service once another has its place.
    fn retire_replaced(&mut self, census: &Census, mut missing: Vec<GpuId>, now: Instant) -> Result<()> {
        missing.retain(|gpu| self.book.inventory_rows(gpu).next().is_none());
        if missing.is_empty() {
            return Ok(());
        }

        let snapshot = Snapshot::new(self.storage, self.position, now, self.book.clone());
        let last_seen = |gpu: GpuId| {
            let extent = snapshot.extent(&gpu).map_err(|error| Error::Check(error.to_string()))?;
            Ok((gpu, extent.unwrap_or_default().end))
        };
        let missing: Vec<(GpuId, Instant)> = missing.into_iter().map(last_seen).collect::<Result<_>>()?;
        for (registration, newcomer) in snapshot.book.replacements(census, &missing) {
            let gpu = registration.gpu.clone();
            let end = registration.end;
            let reason = format!("{newcomer} took its place.");
            self.follow_with(Fact::Registration(registration).into(), &reason)?;

            // The GPU's fault ends just after this census, since it may have begun only with it.
            let ended = census.time.min(now) + 1;
            self.note_health(&gpu, &HealthReport { time: ended, fault: None }, ended)?;

            let message = format!(
                "{gpu} is gone from {}, and {newcomer} is taken to have replaced it at {end}. To say otherwise, add \
                 the node's GPUs to the inventory.",
                census.node
            );
            let span = Span::new(end, end + 1);
            let key = format!("{gpu}.{}", end.millis());
            self.add_caveat(&Caveat::new(CaveatKind::Guessed, "replaced_gpu", &key, span, message))?;
        }
        Ok(())
    }

    /// Records the start or end of a fault that `report` shows, and the incident that follows from it.
    fn note_health(&mut self, gpu: &GpuId, report: &HealthReport, now: Instant) -> Result<()> {
        // A fault dated in the future by a wrong clock would hide every real one until then.
        let report = HealthReport { time: report.time.min(now), ..report.clone() };
        let Some(fault) = self.book.fault_after(gpu, &report) else { return Ok(()) };
        if self.apply(&Fact::Fault(fault.clone()).into())?.is_recorded() {
            let incident = fault.next_incident(self.history(&fault.incident().name)?);
            if let Some(incident) = incident {
                self.apply(&incident)?;
            }
        }
        Ok(())
    }
}
