//! What a ledger asks of the log that it shares with other servers.
//!
//! A frame is committed to the shared log before it is written to the folder. So the folder is only a cache: it
//! never holds a write that the other servers cannot get.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuledger_bucket::Bucket;
use gpuledger_frames::{Magic, numbered_files, numbered_path};
use gpuledger_samples::{LOG_EXTENSION, LOG_MAGIC, LOGS, Position};

use crate::error::{Error, Result};
use crate::journal;

/// One of the ledger's files that are made of frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameFile {
    Journal,
    SampleLog(i64),
}

/// Where a frame belongs in the ledger's folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FrameHeading {
    pub file: FrameFile,
    /// The offset of its header. 0 stands for the start of a new sample log, and has no payload.
    pub start: u64,
    /// The first position that it takes for a long write. Readers see nothing from there on until that write.
    pub reserves: Option<Position>,
}

/// Each method that fails gives [`Error::Away`].
pub trait SharedLog: Send + Sync {
    /// Fails unless this server leads, and so has every frame.
    fn check_leading(&self) -> Result<()>;

    /// Returns once the frame is durable. After an error it may be, and this server then commits nothing more
    /// without it.
    fn commit(&self, heading: FrameHeading, payload: &[u8]) -> Result<()>;

    /// Says that the folder may lack a frame that was committed. No later frame may be.
    fn abandon_cache(&self, cause: &Error);

    /// Fails unless the store answers, is this ledger's, and knows of no write that the log lacks.
    fn check_store(&self) -> Result<()>;

    /// Says that the statements up to `last_number` are committed.
    fn note_statements(&self, last_number: i64);
}

/// What a ledger shares with the other servers.
#[derive(Clone)]
pub struct Sharing {
    pub log: Arc<dyn SharedLog>,
    /// Holds every segment.
    pub store: Bucket,
    /// The folder of the signing key.
    pub keys: PathBuf,
}

impl FrameFile {
    pub fn path(self, root: &Path) -> PathBuf {
        match self {
            Self::Journal => root.join("journal"),
            Self::SampleLog(number) => numbered_path(&root.join(LOGS), number, LOG_EXTENSION),
        }
    }

    pub fn magic(self) -> Magic {
        match self {
            Self::Journal => journal::MAGIC,
            Self::SampleLog(_) => LOG_MAGIC,
        }
    }

    /// The numbers of the sample logs in the ledger's folder, in order.
    pub fn log_numbers(root: &Path) -> Result<Vec<i64>> {
        let logs = root.join(LOGS);
        Ok(if logs.exists() { numbered_files(&logs, LOG_EXTENSION)? } else { Vec::new() })
    }
}
