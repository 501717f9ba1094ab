//! Incremental backups of a ledger to a folder or a bucket, and restores from them.
//!
//! Internal to gpuledger. `docs/internals/storage.md` describes what a target holds.
#![forbid(unsafe_code)]

mod manifests;
mod restore;
mod take;

pub use manifests::{Backup, list};
pub use restore::{Restoration, Restore};
pub use take::{Taken, back_up};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transfer(#[from] std::io::Error),
    #[error(transparent)]
    File(#[from] gpuledger_frames::Error),
    #[error(transparent)]
    Ledger(#[from] gpuledger_ledger::Error),
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Segments never change, so they are stored whole. The other files grow, and are stored in pieces.
fn is_segment(name: &str) -> bool {
    name.split('/').next() == Some(gpuledger_ledger::SEGMENTS)
}
