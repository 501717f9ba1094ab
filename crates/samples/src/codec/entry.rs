//! What a frame of a sample log is made of: single batches, and folds that came packed.

use std::sync::Arc;

use gpuledger_core::{GpuId, StreamId};

use super::fold::PackedFold;
use super::packed::PackedSamples;

pub(crate) enum LogEntry {
    Batch(PackedSamples),
    Fold(PackedFold),
}

/// What both kinds of entry say of their batches.
pub(crate) struct Heading<'a> {
    pub(crate) stream: &'a StreamId,
    /// That of the first batch.
    pub(crate) sequence: i64,
    pub(crate) batch_count: usize,
    pub(crate) actor: &'a Option<Arc<str>>,
    pub(crate) gpus: &'a Arc<[GpuId]>,
    /// The number of samples that each batch has of each series.
    pub(crate) counts: &'a Arc<[u32]>,
}

impl LogEntry {
    pub(crate) fn heading(&self) -> Heading<'_> {
        match self {
            Self::Batch(PackedSamples { stream, sequence, actor, gpus, counts, .. }) => {
                Heading { stream, sequence: *sequence, batch_count: 1, actor, gpus, counts }
            }
            Self::Fold(PackedFold { stream, sequence, batch_count, actor, gpus, counts, .. }) => {
                Heading { stream, sequence: *sequence, batch_count: *batch_count, actor, gpus, counts }
            }
        }
    }

    /// Its batches, one by one.
    pub(crate) fn batches(&self) -> Vec<PackedSamples> {
        match self {
            Self::Batch(batch) => vec![batch.clone()],
            Self::Fold(fold) => fold.batches(),
        }
    }
}
