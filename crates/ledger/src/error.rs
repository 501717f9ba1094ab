//! What can go wrong in the ledger.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use gpuledger_core::{Invalid, TelemetryError};
use gpuledger_samples::Position;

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
        "the index failed: {0}; restart gpuledger, first deleting the ledger's history, index and catalogs folders if this recurs"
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
    #[error(
        "this ledger's database has lost writes that were acknowledged, so it signs nothing yet; enter them again, and give the highest statement number that was ever issued to `gpuledger resume`"
    )]
    HeldAfterLoss,
    /// The shared log or the shared store cannot take a write now, or this server does not lead.
    #[error("{0}")]
    Away(String),
    #[error("{0}")]
    CannotResume(String),
    /// A check of the ledger, or of something that it derived, failed.
    #[error("{0}")]
    Check(String),
    /// A statement broke an invariant, and so was not signed.
    #[error("{0}")]
    Unsound(String),
    /// The change at `index` in a write is not valid.
    #[error("{fault}")]
    Invalid { index: usize, fault: Invalid },
    #[error("the request id {0:?} was already used for another write; choose a new one")]
    RequestIdReused(String),
    #[error("position {asked} is not in the ledger, whose positions run from 0 to {latest}")]
    NoSuchPosition { asked: Position, latest: Position },
    /// One failure that is the answer to several calls, as when they shared a sync.
    #[error(transparent)]
    Shared(Arc<Error>),
}

impl Error {
    /// The error itself, even if it is shared.
    pub fn cause(&self) -> &Self {
        if let Self::Shared(shared) = self { shared.cause() } else { self }
    }

    /// Whether an I/O call failed, for any reason but a missing file.
    pub fn is_of_disk(&self) -> bool {
        matches!(self.cause(), Self::File(gpuledger_frames::Error::Io { cause, .. }) if cause.kind() != std::io::ErrorKind::NotFound)
    }

    pub fn is_too_long(&self) -> bool {
        matches!(self.cause(), Self::File(gpuledger_frames::Error::TooLong))
    }

    /// Whether stored bytes are wrong, so that trying again will not help.
    pub fn is_damage(&self) -> bool {
        matches!(self.cause(), Self::File(gpuledger_frames::Error::Damaged { .. }))
    }
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Index(error.to_string())
    }
}

impl From<gpuledger_samples::Error> for Error {
    fn from(error: gpuledger_samples::Error) -> Self {
        use gpuledger_samples::Error as Samples;
        match error {
            Samples::File(error) => Self::File(error),
            Samples::Folder { path, problem } => Self::Folder { path, problem },
            Samples::Derived(problem) => Self::Index(problem),
            Samples::Archive(error) => Self::Archive(error),
            Samples::Check(problem) => Self::Check(problem),
            Samples::Invalid(invalid) => Self::Invalid { index: 0, fault: invalid },
        }
    }
}

impl From<Error> for TelemetryError {
    fn from(error: Error) -> Self {
        if error.is_of_disk() || matches!(error, Error::Archive(_) | Error::Away(_)) {
            Self::Unreachable(error.to_string())
        } else {
            Self::Damaged(error.to_string())
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Leaves a calculation that has no way to return an error, such as a query of the book. [`catching`] stops it.
pub(crate) fn or_unwind<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| resume_unwind(Box::new(error)))
}

/// Does `work`, and gives a failure to read the history on disk as an error. Without this, a snapshot's book and the
/// proofs report such a failure by unwinding the thread.
pub fn catching<T, E: From<Error>>(
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| match payload.downcast::<Error>() {
        Ok(error) => Err((*error).into()),
        Err(panic) => resume_unwind(panic),
    })
}
