//! A customer's logs, gathered as they are read. Samples are kept only as a mean for each hour.

use std::collections::BTreeMap;

use crate::derive::pods::Sighting;
use crate::facts::{Change, Fact, FactName, Target};
use crate::telemetry::{Mean, Series};
use crate::values::{GpuId, HOUR, Instant, Share, Span, mig};

/// More share units than any node has, for a job that holds a node without counting its GPUs.
const WHOLE_NODE: i64 = Share::WHOLE.units() * 10_000;

/// What the logs say of one GPU or MIG instance.
#[derive(Default)]
pub(super) struct Readings {
    /// In any order, and they may overlap.
    pub(super) covered: Vec<Span>,
    /// Utilization, by the start of each hour of UTC.
    pub(super) by_hour: BTreeMap<Instant, Mean>,
}

/// Some hardware that the customer says it held.
pub(super) struct Job {
    pub(super) target: Target,
    pub(super) span: Span,
    pub(super) share_units: i64,
    /// For MIG instances: how many there are, and the slices of each. Their share depends on the GPU's model.
    pub(super) instances: Option<(u32, u32)>,
}

impl Job {
    /// Its share units on GPUs that are called `model_name`.
    pub(super) fn units_on(&self, model_name: &str) -> i64 {
        match self.instances.zip(mig::slice_count(model_name)) {
            Some(((count, slices), all)) => mig::share(slices, all).units() * i64::from(count),
            None => self.share_units,
        }
    }
}

pub struct Logs {
    /// Whatever lies outside this is left out.
    window: Span,
    pub(super) readings: BTreeMap<GpuId, Readings>,
    /// From the first reading of all to the last, even one that failed.
    pub(super) extent: Option<Span>,
    /// A later version of an allocation replaces an earlier one, as in an import.
    allocations: BTreeMap<FactName, Job>,
    sightings: Vec<Job>,
}

impl Logs {
    pub fn of(window: Span) -> Self {
        Self {
            window,
            readings: BTreeMap::new(),
            extent: None,
            allocations: BTreeMap::new(),
            sightings: Vec::new(),
        }
    }

    pub fn add_series(&mut self, series: &Series) {
        for sample in &series.samples {
            let Some(span) = sample.span.overlap(self.window) else { continue };
            self.extent = Some(self.extent.map_or(span, |extent| extent.hull(span)));
            let readings = self.readings.entry(series.gpu.clone()).or_default();
            // A reading that failed is a gap in the logs, and the GPU is still known to be in them.
            let Some(utilization) = sample.utilization else { continue };
            match readings.covered.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => readings.covered.push(span),
            }
            // A longer sample does not say in which hour the GPU was busy.
            if sample.span.length() > HOUR {
                continue;
            }

            let first_hour = span.start + -(span.start.millis() % HOUR);
            for hour in [first_hour, first_hour + HOUR] {
                let Some(part) = span.overlap(Span::new(hour, hour + HOUR)) else { continue };
                let sum = i128::from(utilization.basis_points()) * i128::from(part.length());
                *readings.by_hour.entry(hour).or_default() += Mean { covered: part.length(), sum };
            }
        }
    }

    /// Takes allocations, and passes over any other fact.
    pub fn add_change(&mut self, change: &Change) {
        self.allocations.remove(&change.name);
        let Some(Fact::Allocation(row)) = change.standing() else { return };
        let Some(span) = row.span.overlap(self.window) else { return };
        let share_units = match (&row.target, row.gpu_count) {
            (_, Some(count)) => row.share.units() * i64::from(count),
            (Target::Gpu(_), None) => row.share.units(),
            (_, None) => WHOLE_NODE,
        };
        let instances = row.gpu_count.zip(row.count_details.as_ref().and_then(|details| details.mig_slices));
        self.allocations
            .insert(change.name.clone(), Job { target: row.target.clone(), span, share_units, instances });
    }

    pub fn add_sighting(&mut self, sighting: &Sighting) {
        let Some(span) = sighting.span.overlap(self.window) else { return };
        let target = Target::Gpu(sighting.gpu.clone());
        self.sightings.push(Job { target, span, share_units: Share::WHOLE.units(), instances: None });
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.allocations.values().chain(&self.sightings)
    }
}
