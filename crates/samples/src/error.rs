//! What can go wrong in the sample store. The ledger turns each case into an error of its own.

use std::path::PathBuf;

use gpuledger_core::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] gpuledger_frames::Error),
    #[error("{}: {problem}", path.display())]
    Folder { path: PathBuf, problem: String },
    /// Something that was derived from the segments and logs is wrong. A restart makes it again.
    #[error("{0}")]
    Derived(String),
    #[error("the archive cannot be read: {0}")]
    Archive(std::io::Error),
    /// A problem that was found by [`crate::SampleStore::check`].
    #[error("{0}")]
    Check(String),
    #[error(transparent)]
    Invalid(Invalid),
}

pub type Result<T> = std::result::Result<T, Error>;
