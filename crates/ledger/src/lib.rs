//! The ledger: a journal of facts, a store of samples, and an index that can be rebuilt from them.
//! It only grows, and every write is on disk before its call returns.
//!
//! Internal to gpuledger. `docs/internals/storage.md` describes the files.

#![forbid(unsafe_code)]

#[path = "operations/append.rs"]
mod append;
#[path = "../../samples/src/archive.rs"]
mod archive;
#[path = "operations/backup.rs"]
mod backup;
#[path = "../../samples/src/codec/blocks.rs"]
mod blocks;
#[path = "../../samples/src/catalog/lookup.rs"]
mod catalog;
#[path = "../../samples/src/segment/check.rs"]
mod check;
#[path = "operations/close.rs"]
mod close;
#[path = "../../samples/src/codec/columns.rs"]
mod columns;
#[path = "../../samples/src/codec/deltas.rs"]
mod deltas;
#[path = "snapshot/evidence.rs"]
mod evidence;
mod folder;
#[path = "../../samples/src/head.rs"]
mod head;
#[path = "journal/index.rs"]
mod index;
#[path = "journal/encoding.rs"]
mod journal;
#[path = "../../samples/src/catalog/keyed_file.rs"]
mod keyed_file;
#[path = "operations/keys.rs"]
mod keys;
#[path = "../../samples/src/codec/listings.rs"]
mod listings;
#[path = "history/merkle.rs"]
mod log;
#[path = "operations/open.rs"]
mod open;
#[path = "../../samples/src/codec/run_buffer.rs"]
mod open_run;
#[path = "../../samples/src/codec/packed.rs"]
mod packed;
#[path = "../../samples/src/read/scan.rs"]
mod parts;
#[path = "../../samples/src/read/evidence_samples.rs"]
mod pieces;
mod plan;
#[path = "../../samples/src/read/query.rs"]
mod query;
#[path = "history/admin_state.rs"]
mod registers;
#[path = "../../samples/src/ingest/dedup.rs"]
mod repeats;
#[path = "operations/restoration.rs"]
mod restoration;
#[path = "storage/seal.rs"]
mod seal;
#[path = "../../samples/src/segment/file.rs"]
mod segment;
#[path = "snapshot/view.rs"]
mod snapshot;
#[path = "../../samples/src/ingest/staging.rs"]
mod staging;
#[path = "history/state.rs"]
mod state;
#[path = "../../samples/src/store/layout.rs"]
mod store;
#[path = "storage/upgrade.rs"]
mod upgrade;
#[path = "operations/write.rs"]
mod write;

use std::collections::VecDeque;
use std::path::PathBuf;

use gpuledger_core::{Book, Invalid};
use parking_lot::{Mutex, RwLock};

pub use append::Appended;
pub use backup::BackupContent;
pub use check::SampleCounts;
pub use close::{Closing, Placed};
pub use evidence::{Grounds, read_spans, read_steps};
pub use folder::{FORMAT_VERSION, SEGMENTS, write_format, write_format_version};
pub use journal::{Version, read_statement};
pub use open::Options;
pub use packed::PackedBatch;
pub use pieces::PieceReader;
pub use registers::{Note, Registers};
pub use snapshot::{AsOf, Snapshot};
pub use staging::{StagedFile, Staging};
pub use write::{Write, Written};

/// A moment of the ledger's history. Each write and each batch of samples takes the next.
pub type Position = i64;

/// The actor of what the ledger does by itself.
pub const OWN_ACTOR: &str = "gpuledger";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] gpuledger_frames::Error),
    #[error(
        "{source}; if that process is a server, use --server URL instead of --data, or else wait for it to end"
    )]
    InUse { source: gpuledger_frames::Error },
    #[error("{}: {problem}", path.display())]
    Folder { path: PathBuf, problem: String },
    #[error(
        "the index failed: {0}; restart gpuledger, first deleting the ledger's index and catalogs folders if this recurs"
    )]
    Index(String),
    #[error("{}: {problem}", path.display())]
    Key { path: PathBuf, problem: String },
    #[error("the ledger's archive cannot be read: {0}")]
    Archive(std::io::Error),
    #[error(
        "this ledger was restored from a backup, and signs nothing yet; find the highest statement number that was ever issued, and give it to `gpuledger resume`"
    )]
    Held,
    #[error("{0}")]
    CannotResume(String),
    /// Found in checking a ledger.
    #[error("{0}")]
    Check(String),
    /// `index` counts the changes of the write.
    #[error("{fault}")]
    Invalid { index: usize, fault: Invalid },
    #[error("the request id {0:?} was already used for another write; choose a new one")]
    RequestIdReused(String),
    #[error("position {asked} is not in the ledger, whose positions run from 0 to {latest}")]
    NoSuchPosition { asked: Position, latest: Position },
}

impl Error {
    pub fn is_of_disk(&self) -> bool {
        matches!(self, Self::File(gpuledger_frames::Error::Io { cause, .. }) if cause.kind() != std::io::ErrorKind::NotFound)
    }

    pub fn is_too_long(&self) -> bool {
        matches!(self, Self::File(gpuledger_frames::Error::TooLong))
    }

    /// Whether stored bytes are wrong, so that trying again will not help.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::File(gpuledger_frames::Error::Damaged { .. }))
    }
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Index(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Shared between threads. Writes take turns; reads do not wait for the disk on their account.
pub struct Ledger {
    options: Options,
    writers: Mutex<state::Writers>,
    state: RwLock<state::State>,
    /// Held while a segment is being made of the sample logs.
    sealing: Mutex<()>,
    /// Held while statements are worked out and numbered.
    closing: Mutex<()>,
    compacting: Mutex<()>,
    files: segment::OpenFiles,
    /// Books that were handed out lately, by the position of their last fact, so that paging and
    /// reads of the past do not replay the journal each time.
    recent_books: Mutex<VecDeque<(Position, Book)>>,
    index: index::Index,
    /// After the index, so that its lock outlives that.
    folder: folder::Folder,
    _copy: Option<tempfile::TempDir>,
}
