//! What reconciliation asks of the samples.

use std::collections::{BTreeMap, BTreeSet};

use super::samples::{Sample, Totals};
use crate::facts::FactName;
use crate::values::{GpuId, Span, SpanSet};

/// The samples could not be read. No figure is made from the rest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TelemetryError {
    #[error("{0}")]
    Damaged(String),
    /// For now, as when an archive does not answer.
    #[error("{0}")]
    Unreachable(String),
}

/// The samples known at one position of the ledger.
pub trait Telemetry {
    /// One total for each of `spans`, which are sorted and disjoint.
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>, TelemetryError>;

    /// The same for several GPUs, which a store may read side by side.
    fn totals_of_each(&self, asked: &[(&GpuId, &[Span])]) -> Result<Vec<Vec<Totals>>, TelemetryError> {
        asked.iter().map(|(gpu, spans)| self.totals(gpu, spans)).collect()
    }

    /// From the start of the GPU's first sample to the end of its last.
    fn extent(&self, gpu: &GpuId) -> Result<Option<Span>, TelemetryError>;

    /// Spans, in any order, that together are what valid samples cover of `within`, and perhaps more
    /// outside it.
    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Result<Vec<Span>, TelemetryError>;

    /// The samples that were streamed after `position`, and those of `imports`, withdrawn or not.
    fn news(
        &self,
        gpu: &GpuId,
        position: i64,
        imports: &BTreeSet<FactName>,
    ) -> Result<Vec<LateSamples>, TelemetryError>;
}

/// A span that holds samples that came or went.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LateSamples {
    pub span: Span,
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
        Ok(self.samples(gpu).iter().filter(|it| it.utilization.is_some()).map(|it| it.span).collect())
    }

    /// It knows no positions, so everything may be new.
    fn news(&self, gpu: &GpuId, _: i64, _: &BTreeSet<FactName>) -> Result<Vec<LateSamples>, TelemetryError> {
        Ok(self.extent(gpu)?.map(|span| LateSamples { span, import: None }).into_iter().collect())
    }
}
