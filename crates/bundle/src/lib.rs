//! Evidence bundles, and the checks that an outsider makes of one or of a whole ledger.
//!
//! Internal to gpuledger. `docs/reference/auditing.md` gives the files, and what each check proves.

#![forbid(unsafe_code)]

mod entries;
mod export;
mod manifest;
mod samples;
mod statement;
#[cfg(test)]
mod tests;
mod verify;
mod whole;

use std::fmt::Display;

pub use export::export;
pub use manifest::{FILES, MANIFEST};
pub use verify::{VerifiedBundle, read_checkpoint, verify_bundle};
pub use whole::{VerifiedLedger, check_ledger, verify_ledger};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A sentence that says what is not as it should be.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Ledger(#[from] gpuledger_ledger::Error),
    #[error(transparent)]
    Telemetry(#[from] gpuledger_core::TelemetryError),
}

pub type Result<T> = std::result::Result<T, Error>;

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Failed(otherwise())) }
}

/// Names `thing` as the subject of an error of `gpuledger_proof`, whose text completes a sentence.
fn about(thing: impl Display) -> impl FnOnce(gpuledger_proof::Error) -> Error {
    move |error| Error::Failed(format!("{thing} {error}"))
}

fn unreadable<E: Display>(thing: impl Display) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed(format!("{thing} cannot be read: {error}"))
}
