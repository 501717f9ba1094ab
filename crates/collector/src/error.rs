//! What can go wrong in a collector.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] gpuledger_frames::Error),
    #[error("{}: {problem}", path.display())]
    Spool { path: PathBuf, problem: &'static str },
    #[error("{0}")]
    Driver(String),
    #[error("the samples could not be read: {0}")]
    Source(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
