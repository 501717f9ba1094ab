//! The sample store: a database of GPU samples that only grows.
//!
//! Streamed samples go to a log and to memory, and are later sealed into immutable segments. Imported
//! samples go straight into segments. The store knows nothing of the journal: its owner gives out the
//! positions, and says which segments are part of it.
//!
//! Internal to gpuledger. `docs/internals/storage.md` describes the files.

#![forbid(unsafe_code)]

mod archive;
mod catalog;
mod codec;
mod error;
mod folder;
mod head;
mod ingest;
mod position;
mod read;
mod segment;
mod store;

pub use archive::{ARCHIVE_FILE, adopt_archive};
pub use codec::{PackedBatch, SampleBlock, Unpacked, pack_series};
pub use error::{Error, Result};
pub use folder::{LOG_EXTENSION, LOGS, SEGMENTS};
pub use ingest::{
    Admission, Appended, Ceilings, LOG_MAGIC, LogFile, ReplayedLogs, SampleLog, StagedFile, Staging,
    Verdicts, find_batch,
};
pub use position::{FastStretch, Position, Tick};
pub use read::{PieceReader, SampleReader};
pub use segment::SegmentExport;
pub use store::{Frozen, SampleCounts, SampleStore};
