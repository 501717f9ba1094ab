//! The ledger: a journal of facts and statements, kept in step with a store of samples.
//! It only grows, and every write is on disk before its call returns.
//!
//! Internal to gpuledger. `docs/internals/storage.md` describes the files.

#![forbid(unsafe_code)]

mod error;
mod folder;
mod history;
mod journal;
mod operations;
mod plan;
mod saved;
mod sharing;
mod signing;
mod snapshot;
mod storage;
mod tables;

pub use error::{Error, Result, catching};
pub use folder::{FORMAT_VERSION, HISTORY, is_cache, write_cache_format, write_format, write_format_version};
pub use gpuledger_samples::{
    ARCHIVE_FILE, Appended, LOGS, PackedBatch, PieceReader, Position, SEGMENTS, SampleCounts, StagedFile,
};
pub use history::{AdminState, RecordedDispute};
pub use journal::{AdminRecord, OWN_ACTOR, StatementLocation, Version, read_statement};
pub use operations::{Appending, BackupContent, Ledger, Options, Staging};
pub use plan::{Write, Written};
pub use sharing::{FrameFile, FrameHeading, SharedLog, Sharing};
pub use signing::Closing;
pub use snapshot::{
    AsOf, EvidenceBuilder, EvidenceInputs, Snapshot, TrailContent, TrailEntry, read_resumption, read_spans,
    read_steps, while_wanted,
};
pub use storage::SAVED_BYTES_MIN;

/// The former name of [`AdminRecord`].
pub type Note = AdminRecord;
/// The former name of [`AdminState`].
pub type Registers = AdminState;
/// The former name of [`StatementLocation`].
pub type Placed = StatementLocation;
/// The former name of [`EvidenceInputs`].
pub type Grounds = EvidenceInputs;
