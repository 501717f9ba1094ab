//! A snapshot's samples: those in the store, and the extent of any that a previewed import would add.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering;

use gpuledger_api::store::piece::Content as Piece;
use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, Instant, LateSamples, Sample, Span, SpanSet, Telemetry, TelemetryError, Totals};
use gpuledger_proof::Hash;
use gpuledger_samples::{Position, SampleReader};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::view::Snapshot;
use crate::error::{Error, Result};

/// Fewer reads than this are done before another thread has woken.
const SHARED_READS_MIN: usize = 32;

type Answer<T> = std::result::Result<T, TelemetryError>;

/// For each GPU, the spans that were last added up, and the hash of their samples.
pub(super) type KnownHashes = Mutex<HashMap<GpuId, (SpanSet, Hash)>>;

impl Telemetry for Snapshot<'_> {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Answer<Vec<Totals>> {
        self.check_wanted()?;
        Ok(self.read_totals(gpu, spans)?)
    }

    fn totals_of_each(&self, asked: &[(&GpuId, &[Span])]) -> Answer<Vec<Vec<Totals>>> {
        let read = |(gpu, spans): &(&GpuId, &[Span])| self.totals(gpu, spans);
        // On the pool's own threads, other contracts keep the cores busy.
        if asked.len() < SHARED_READS_MIN || rayon::current_thread_index().is_some() {
            return asked.iter().map(read).collect();
        }
        asked.par_iter().map(read).collect()
    }

    fn extent(&self, gpu: &GpuId) -> Answer<Option<Span>> {
        let stored = self.reader().extent(gpu).map_err(Error::from)?;
        let staged = self.staged.get(gpu).copied();
        Ok(stored.into_iter().chain(staged).reduce(Span::hull))
    }

    /// A previewed import's values are not known, so it is taken to cover its whole extent.
    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Answer<Vec<Span>> {
        self.check_wanted()?;
        let mut spans =
            self.reader().observed(gpu, within.hull().unwrap_or_default()).map_err(Error::from)?;
        spans.extend(self.staged.get(gpu));
        Ok(spans)
    }

    fn news(
        &self,
        gpu: &GpuId,
        position: Position,
        imports: &BTreeSet<FactName>,
    ) -> Answer<Vec<LateSamples>> {
        let mut by_import = self.reader().late_spans(gpu, position, imports).map_err(Error::from)?;
        if let Some(&staged) = self.staged.get(gpu) {
            let known = by_import.entry(None).or_insert(staged);
            *known = known.hull(staged);
        }
        Ok(by_import.into_iter().map(|(import, span)| LateSamples { span, import }).collect())
    }

    fn check_wanted(&self) -> Answer<()> {
        if self.is_wanted.as_ref().is_none_or(|is_wanted| is_wanted.load(Ordering::Relaxed)) {
            return Ok(());
        }
        Err(TelemetryError::Unreachable("the caller no longer waits for the answer".to_owned()))
    }

    fn across_threads(&self) -> Option<&(dyn Telemetry + Sync)> {
        Some(self)
    }
}

/// Carries a caller's own error through the sample store, which knows only the store's errors.
struct CallersError<E>(E);

impl<E: From<Error>> From<gpuledger_samples::Error> for CallersError<E> {
    fn from(error: gpuledger_samples::Error) -> Self {
        Self(Error::from(error).into())
    }
}

impl Snapshot<'_> {
    fn reader(&self) -> SampleReader<'_> {
        SampleReader { store: &self.storage.samples, position: self.position, book: &self.book }
    }

    fn read_totals(&self, gpu: &GpuId, spans: &[Span]) -> Result<Vec<Totals>> {
        if let Some(hashes) = &self.hashes {
            // Evidence joins spans that touch, and holds only sealed samples.
            let joined = SpanSet::from_iter(spans.iter().copied());
            if joined.iter().eq(spans.iter().copied()) && !self.reader().has_unsealed(gpu, &joined)? {
                let (totals, sha256) = self.reader().totals_and_sha256(gpu, &joined)?;
                hashes.lock().insert(gpu.clone(), (joined, sha256));
                return Ok(totals);
            }
        }
        Ok(self.reader().totals(gpu, spans)?)
    }

    /// The end of the samples that came live, and not in an import. The epoch if there are none.
    pub fn streamed_until(&self, gpu: &GpuId) -> Result<Instant> {
        let streamed = self.reader().late_spans(gpu, 0, &BTreeSet::new())?;
        Ok(streamed.get(&None).map_or(Instant::EPOCH, |span| span.end))
    }

    /// Hands over the samples that reach into `span`, as recorded, in lots that share no time.
    pub fn samples<E: From<Error>>(
        &self,
        gpu: &GpuId,
        span: Span,
        mut take: impl FnMut(Vec<Sample>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.reader()
            .samples(gpu, span, |lot| take(lot).map_err(CallersError))
            .map_err(|CallersError(error)| error)
    }

    /// The hash of [`Self::pieces`]. A seal may lay samples out anew, so any that bear on `spans` are sealed first.
    pub fn samples_sha256(&self, gpu: &GpuId, spans: &SpanSet) -> Result<Hash> {
        let known = self.hashes.as_ref().and_then(|hashes| hashes.lock().remove(gpu));
        if let Some((_, sha256)) = known.filter(|(hashed, _)| hashed == spans) {
            return Ok(sha256);
        }
        if self.reader().has_unsealed(gpu, spans)? {
            self.storage.seal_through(self.position, self.time)?;
        }
        Ok(self.reader().samples_sha256(gpu, spans)?)
    }

    /// Hands over the samples within `spans`, in the form that a bundle holds.
    pub fn pieces<E: From<Error>>(
        &self,
        gpu: &GpuId,
        spans: &SpanSet,
        mut take: impl FnMut(Piece) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.reader()
            .pieces(gpu, spans, |piece| take(piece).map_err(CallersError))
            .map_err(|CallersError(error)| error)
    }
}
