//! Keeps track of which samples a calculation reads.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};

use super::source::{LateSamples, Telemetry, TelemetryError};
use super::totals::Totals;
use crate::facts::FactName;
use crate::values::{GpuId, Span, SpanSet};

/// What a calculation read of one GPU's samples.
#[derive(Debug, Clone, Default)]
pub struct Consulted {
    /// The spans that it asked about, in any order.
    pub spans: Vec<Span>,
    /// The late samples that it was last told of.
    pub news: Vec<LateSamples>,
}

/// Passes questions on to another [`Telemetry`], and notes what was read. Extents are not noted, because a
/// reconciler caches what it derives from them; [`crate::reconcile::FactsUsed`] covers those.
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

    fn consulted_of(&self, gpu: &GpuId) -> RefMut<'_, Consulted> {
        RefMut::map(self.consulted.borrow_mut(), |all| all.entry(gpu.clone()).or_default())
    }
}

impl Telemetry for Recorder<'_> {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>, TelemetryError> {
        self.consulted_of(gpu).spans.extend(spans);
        self.telemetry.totals(gpu, spans)
    }

    fn extent(&self, gpu: &GpuId) -> Result<Option<Span>, TelemetryError> {
        self.telemetry.extent(gpu)
    }

    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Result<Vec<Span>, TelemetryError> {
        self.consulted_of(gpu).spans.extend(within.iter());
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
            self.consulted_of(gpu).news.clone_from(&news);
        }
        Ok(news)
    }

    fn check_wanted(&self) -> Result<(), TelemetryError> {
        self.telemetry.check_wanted()
    }

    fn unrecorded(&self) -> Option<&dyn Telemetry> {
        Some(self.telemetry)
    }
}
