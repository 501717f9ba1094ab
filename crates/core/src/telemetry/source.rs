//! What reconciliation asks of the samples.

use std::collections::{BTreeMap, BTreeSet};

use super::samples::Sample;
use super::totals::Totals;
use crate::facts::FactName;
use crate::values::{GpuId, Span, SpanSet};

/// The samples could not be read. No figure is made from the rest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TelemetryError {
    #[error("{0}")]
    Damaged(String),
    /// The samples cannot be reached at the moment, as when an archive does not answer.
    #[error("{0}")]
    Unreachable(String),
}

/// The samples known at one position of the ledger.
pub trait Telemetry {
    /// One total for each of `spans`, which are sorted and disjoint.
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>, TelemetryError>;

    /// [`Self::totals`] for several GPUs, which a store may read in parallel.
    fn totals_of_each(&self, asked: &[(&GpuId, &[Span])]) -> Result<Vec<Vec<Totals>>, TelemetryError> {
        asked.iter().map(|(gpu, spans)| self.totals(gpu, spans)).collect()
    }

    /// The span from the start of the GPU's first sample to the end of its last.
    fn extent(&self, gpu: &GpuId) -> Result<Option<Span>, TelemetryError>;

    /// The time in `within` that valid samples cover, as spans in any order. The spans may also hold time
    /// outside `within`.
    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Result<Vec<Span>, TelemetryError>;

    /// The samples that were streamed after `position`, and those of `imports`, withdrawn or not.
    fn news(
        &self,
        gpu: &GpuId,
        position: i64,
        imports: &BTreeSet<FactName>,
    ) -> Result<Vec<LateSamples>, TelemetryError>;

    /// Fails once nobody waits for the calculation any more. Every long loop asks.
    fn check_wanted(&self) -> Result<(), TelemetryError> {
        Ok(())
    }

    /// These same samples, if several threads may read them at once.
    fn across_threads(&self) -> Option<&(dyn Telemetry + Sync)> {
        None
    }

    /// If this notes what is read, the same samples with no such notes.
    fn unrecorded(&self) -> Option<&dyn Telemetry> {
        None
    }
}

/// A span in which samples were added or withdrawn after some position of the ledger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LateSamples {
    pub span: Span,
    /// The import that holds the samples, or `None` if they were streamed.
    pub import: Option<FactName>,
}

/// Samples held as they are, in the order recorded: the plain definition that a store must match.
#[derive(Debug, Clone, Default)]
pub struct MemoryTelemetry(BTreeMap<GpuId, Vec<Sample>>);

impl MemoryTelemetry {
    pub fn record(&mut self, gpu: &GpuId, samples: &[Sample]) {
        self.0.entry(gpu.clone()).or_default().extend_from_slice(samples);
    }

    fn samples(&self, gpu: &GpuId) -> &[Sample] {
        self.0.get(gpu).map_or(&[], Vec::as_slice)
    }
}

impl Telemetry for MemoryTelemetry {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>, TelemetryError> {
        let mut totals = vec![Totals::default(); spans.len()];
        Totals::accumulate(self.samples(gpu), spans, &mut totals);
        Ok(totals)
    }

    fn extent(&self, gpu: &GpuId) -> Result<Option<Span>, TelemetryError> {
        Ok(self.samples(gpu).iter().map(|sample| sample.span).reduce(Span::hull))
    }

    fn observed(&self, gpu: &GpuId, _: &SpanSet) -> Result<Vec<Span>, TelemetryError> {
        let valid = self.samples(gpu).iter().filter(|sample| sample.utilization.is_some());
        Ok(valid.map(|sample| sample.span).collect())
    }

    /// Samples in memory have no positions, so all of them may be new.
    fn news(&self, gpu: &GpuId, _: i64, _: &BTreeSet<FactName>) -> Result<Vec<LateSamples>, TelemetryError> {
        Ok(self.extent(gpu)?.map(|span| LateSamples { span, import: None }).into_iter().collect())
    }
}
