//! What reconciliation asks of the samples.

use std::collections::BTreeMap;

use crate::{GpuId, Sample, Span, Totals};

/// The samples could not be read. No figure is made from the rest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TelemetryError(pub String);

/// The samples known at one position of the ledger.
pub trait Telemetry {
    /// One total for each of `spans`, which are sorted and disjoint.
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>, TelemetryError>;

    /// From the start of the GPU's first sample to the end of its last.
    fn extent(&self, gpu: &GpuId) -> Result<Option<Span>, TelemetryError>;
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
}
