//! Keeps track of which samples a calculation reads.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};

use super::samples::Totals;
use super::source::{LateSamples, Telemetry, TelemetryError};
use crate::facts::FactName;
use crate::values::{GpuId, Span, SpanSet};

/// Of one GPU.
#[derive(Debug, Clone, Default)]
pub struct Consulted {
    /// In any order.
    pub spans: Vec<Span>,
    pub news: Vec<LateSamples>,
}

/// Extents are left to [`crate::reconcile::FactsUsed`], since a reconciler remembers what it made of them.
pub struct Recorder<'a> {
    telemetry: &'a dyn Telemetry,
    consulted: RefCell<BTreeMap<GpuId, Consulted>>,
}

impl<'a> Recorder<'a> {
    pub fn new(telemetry: &'a dyn Telemetry) -> Self {
        Self { telemetry, consulted: RefCell::default() }
    }

    /// What was read since the last call.
    pub fn take(&self) -> BTreeMap<GpuId, Consulted> {
        self.consulted.take()
    }

    fn of(&self, gpu: &GpuId) -> RefMut<'_, Consulted> {
        RefMut::map(self.consulted.borrow_mut(), |all| all.entry(gpu.clone()).or_default())
    }
}

impl Telemetry for Recorder<'_> {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>, TelemetryError> {
        self.of(gpu).spans.extend(spans);
        self.telemetry.totals(gpu, spans)
    }

    fn extent(&self, gpu: &GpuId) -> Result<Option<Span>, TelemetryError> {
        self.telemetry.extent(gpu)
    }

    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Result<Vec<Span>, TelemetryError> {
        self.of(gpu).spans.extend(within.iter());
        self.telemetry.observed(gpu, within)
    }

    fn news(
        &self,
        gpu: &GpuId,
        position: i64,
        imports: &BTreeSet<FactName>,
    ) -> Result<Vec<LateSamples>, TelemetryError> {
        let news = self.telemetry.news(gpu, position, imports)?;
        if !news.is_empty() {
            self.of(gpu).news.clone_from(&news);
        }
        Ok(news)
    }
}
