//! A fold whose samples came packed in columns. Its blocks are checked once, and then logged and stored as they are.

use std::sync::Arc;

use gpuledger_core::{GpuId, Method, Sample, Span, StreamId, Totals};
use prost::bytes::Bytes;

use super::blocks::{BATCH, BLOCK_SAMPLES_MAX, COLUMN_COUNT, RowCoder, Rows, from_row, to_row};
use super::columns;
use super::packed::PackedSamples;

/// One series' samples as a block with no batch numbers, known to be sound.
#[derive(Debug, Clone)]
pub struct SampleBlock {
    pub(crate) bytes: Bytes,
    pub(crate) totals: Totals,
    sample_count: usize,
    /// The sample that starts first, and the one that ends last.
    extremes: [Sample; 2],
    has_known_methods: bool,
}

impl SampleBlock {
    /// The most samples in a block.
    pub const SAMPLES_MAX: usize = BLOCK_SAMPLES_MAX;
    /// A block with fewer samples would take more disk than it saves time.
    const STORED_SAMPLES_MIN: usize = 128;

    /// Packs from 1 to [`Self::SAMPLES_MAX`] samples.
    pub fn pack(samples: &[Sample]) -> Option<Vec<u8>> {
        let fits = (1..=Self::SAMPLES_MAX).contains(&samples.len());
        fits.then(|| samples.iter().map(to_row).collect::<Rows>().pack(0..samples.len()))
    }

    /// `None` unless `bytes` are a block of one or more sound samples. Columns that are not a sample's are dropped.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (count, mut parts) = columns::split::<COLUMN_COUNT>(bytes, Self::SAMPLES_MAX)?;
        parts[BATCH] = None;
        let bytes = columns::join(count, &parts);

        let rows = Rows::unpack_checked(&bytes)?;
        let [earliest, latest] = rows.extremes()?;
        Some(Self {
            bytes: bytes.into(),
            totals: rows.totals(),
            sample_count: count,
            extremes: [earliest, latest].map(from_row),
            has_known_methods: rows.methods().iter().all(|number| Method::from_number(*number).is_some()),
        })
    }

    /// Whether it can be stored as it is. If not, its [`Self::samples`] are stored like any others.
    pub fn is_storable(&self) -> bool {
        self.sample_count >= Self::STORED_SAMPLES_MIN && self.has_known_methods
    }

    pub fn sample_count(&self) -> usize {
        self.sample_count
    }

    /// The sample that starts first, and the one that ends last.
    pub fn extremes(&self) -> [Sample; 2] {
        self.extremes
    }

    pub fn span(&self) -> Span {
        let [earliest, latest] = self.extremes;
        earliest.span.hull(latest.span)
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.rows().samples()
    }

    fn rows(&self) -> Rows {
        Rows::unpack(&self.bytes).unwrap_or_default()
    }

    /// The block as a segment holds it, with `batches` as its packed column of batch numbers.
    pub(crate) fn numbered(&self, batches: &[u8]) -> Option<Vec<u8>> {
        let (count, mut parts) = columns::split::<COLUMN_COUNT>(&self.bytes, Self::SAMPLES_MAX)?;
        parts[BATCH] = columns::split::<1>(batches, Self::SAMPLES_MAX)?.1[0];
        Some(columns::join(count, &parts))
    }
}

/// Consecutive batches of one stream, with a block for each series. Each batch has an equal part of every block.
pub(crate) struct PackedFold {
    pub(crate) stream: StreamId,
    /// That of the first batch.
    pub(crate) sequence: i64,
    pub(crate) batch_count: usize,
    pub(crate) actor: Option<Arc<str>>,
    pub(crate) gpus: Arc<[GpuId]>,
    /// The number of samples that each batch has of each series.
    pub(crate) counts: Arc<[u32]>,
    pub(crate) blocks: Vec<SampleBlock>,
}

impl PackedFold {
    /// Whether there is a block for each series, with just the samples of its batches.
    pub(crate) fn adds_up(&self) -> bool {
        let fits = |(block, count): (&SampleBlock, &u32)| {
            (*count as usize).checked_mul(self.batch_count) == Some(block.sample_count)
        };
        self.batch_count > 0
            && self.sequence.checked_add(self.batch_count as i64).is_some()
            && !self.blocks.is_empty()
            && self.blocks.len() == self.gpus.len()
            && self.blocks.len() == self.counts.len()
            && self.blocks.iter().zip(self.counts.iter()).all(fits)
    }

    /// Its batches, as they would have been packed one by one.
    pub(crate) fn batches(&self) -> Vec<PackedSamples> {
        let series = Vec::from_iter(self.blocks.iter().map(|block| Vec::from_iter(block.rows().iter())));
        let batch = |index: usize| {
            let mut coder = RowCoder::default();
            let mut rows = Vec::new();
            for (all, count) in series.iter().zip(self.counts.iter()) {
                for row in all.iter().skip(index * *count as usize).take(*count as usize) {
                    coder.put(&mut rows, row);
                }
            }
            PackedSamples {
                stream: self.stream.clone(),
                sequence: self.sequence + index as i64,
                actor: self.actor.clone(),
                gpus: self.gpus.clone(),
                counts: self.counts.clone(),
                rows: rows.into(),
            }
        };
        (0..self.batch_count).map(batch).collect()
    }
}
