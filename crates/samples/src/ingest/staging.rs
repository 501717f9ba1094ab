//! Gathers a file's samples into segments, in bounded memory, before any of it is in the ledger.

use std::collections::BTreeMap;

use gpuledger_api::store::Segment;
use gpuledger_api::store::segment::Origin;
use gpuledger_bucket::Bucket;
use gpuledger_core::facts::SampleImport;
use gpuledger_core::{GpuId, Series, Span};
use sha2::{Digest, Sha256};

use crate::codec::{RunBuffer, hull, to_row};
use crate::error::{Error, Result};
use crate::segment::{SegmentWriter, StagedSegment};
use crate::store::SampleStore;

/// An import holds fewer samples in memory than the streams do, since several imports may run at once.
const WAITING_SAMPLES_MAX: usize = 16_000_000;

#[derive(Default)]
struct StagedGpu {
    /// Each GPU has its own hasher, so that the import's id does not depend on how the samples were sent.
    hasher: Sha256,
    extent: Option<Span>,
    waiting: RunBuffer,
}

/// One file's samples on their way in. Dropping it leaves no trace.
pub struct Staging<'a> {
    store: &'a SampleStore,
    gpus: BTreeMap<GpuId, StagedGpu>,
    /// How each GPU was described, in order, each time with its earliest sample alone.
    descriptions: BTreeMap<GpuId, Vec<Series>>,
    segments: Vec<StagedSegment>,
    waiting_count: usize,
    sample_count: u64,
    invalid_count: u64,
}

/// A file whose samples are in staged segments, ready to be written to the ledger.
#[derive(Debug)]
pub struct StagedFile {
    pub import: SampleImport,
    pub invalid_count: u64,
    extents: BTreeMap<GpuId, Span>,
    descriptions: Vec<Series>,
    segments: Vec<StagedSegment>,
}

impl StagedFile {
    pub fn gpu_count(&self) -> usize {
        self.extents.len()
    }

    /// The span from each GPU's first sample to its last.
    pub fn extents(&self) -> &BTreeMap<GpuId, Span> {
        &self.extents
    }

    /// Each way in which the file describes a GPU, with the earliest sample under that description.
    pub fn descriptions(&self) -> &[Series] {
        &self.descriptions
    }

    /// Copies the file's segments to `bucket`.
    pub fn upload(&self, store: &SampleStore, bucket: &Bucket) -> Result<()> {
        self.segments.iter().try_for_each(|staged| store.upload_from(&staged.path, &staged.segment, bucket))
    }

    /// Moves the file's segments into the store's folder, for the journal to name next.
    pub fn place(self, store: &SampleStore) -> Result<Vec<Segment>> {
        let origin = Origin::ImportId(self.import.id.to_string());
        self.segments.into_iter().map(|staged| store.place(staged, origin.clone())).collect()
    }
}

impl<'a> Staging<'a> {
    pub fn new(store: &'a SampleStore) -> Self {
        Self {
            store,
            gpus: BTreeMap::new(),
            descriptions: BTreeMap::new(),
            segments: Vec::new(),
            waiting_count: 0,
            sample_count: 0,
            invalid_count: 0,
        }
    }

    pub fn push(&mut self, mut series: Series) -> Result<()> {
        let samples = std::mem::take(&mut series.samples);
        let Some(earliest) = samples.iter().min_by_key(|sample| sample.span.start).copied() else {
            return Ok(());
        };
        self.sample_count += samples.len() as u64;
        self.invalid_count += samples.iter().filter(|sample| sample.is_invalid()).count() as u64;
        self.waiting_count += samples.len();
        let gpu = self.gpus.entry(series.gpu.clone()).or_default();
        for row in samples.iter().map(to_row) {
            gpu.hasher.update(row.map(i64::to_le_bytes).as_flattened());
            gpu.waiting.push(&row, 0);
        }
        gpu.extent = gpu.extent.into_iter().chain(hull(&samples)).reduce(Span::hull);

        let descriptions = self.descriptions.entry(series.gpu.clone()).or_default();
        let is_new =
            descriptions.last().is_none_or(|last| last.node != series.node || last.device != series.device);
        if is_new {
            descriptions.push(Series { samples: vec![earliest], ..series });
        }
        if self.waiting_count >= self.store.segment_samples.min(WAITING_SAMPLES_MAX) {
            self.spill()?;
        }
        Ok(())
    }

    /// Writes the samples that wait in memory as a staged segment.
    fn spill(&mut self) -> Result<()> {
        if std::mem::take(&mut self.waiting_count) == 0 {
            return Ok(());
        }
        let mut writer = SegmentWriter::new(&self.store.folder)?;
        for (gpu, staged) in &mut self.gpus {
            writer.add_samples(gpu, None, &std::mem::take(&mut staged.waiting))?;
        }
        self.segments.push(writer.finish()?);
        Ok(())
    }

    /// `None` if the file held no samples.
    pub fn finish(mut self) -> Result<Option<StagedFile>> {
        self.spill()?;
        let mut hasher = Sha256::new();
        let mut extents = BTreeMap::new();
        for (gpu, staged) in self.gpus {
            hasher.update([gpu.as_str().as_bytes(), &[0], &staged.hasher.finalize()].concat());
            if let Some(extent) = staged.extent {
                extents.insert(gpu, extent);
            }
        }
        let Some(extent) = extents.values().copied().reduce(Span::hull) else { return Ok(None) };
        let id = hex::encode(&hasher.finalize()[..12]).parse().map_err(Error::Invalid)?;
        Ok(Some(StagedFile {
            import: SampleImport { id, sample_count: self.sample_count, extent },
            invalid_count: self.invalid_count,
            extents,
            descriptions: self.descriptions.into_values().flatten().collect(),
            segments: self.segments,
        }))
    }
}
