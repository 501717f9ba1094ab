//! The Merkle log of RFC 6962, C2SP signed notes and checkpoints, and the chain of signing keys.
//! No I/O and no clock.
//!
//! Internal to gpuledger. `docs/reference/auditing.md` gives the formats.

#![forbid(unsafe_code)]

mod chain;
mod checkpoint;
mod note;
mod proofs;
mod tree;

#[cfg(test)]
mod tests;

pub use chain::KeyChain;
pub use checkpoint::Checkpoint;
pub use note::{Note, Signer, VerifierKey};
pub use proofs::{is_included, is_prefix};
pub use tree::{Hash, Subtrees, Tree, leaf_hash};

/// Why something signed is not to be believed. It completes a sentence that names the thing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is not {0}")]
    Malformed(&'static str),
    #[error("has a signature that does not match its text")]
    Forged,
    #[error("is not signed by the ledger's key")]
    Unsigned,
    #[error("has a key that does not follow from the one before it")]
    BrokenChain,
    #[error(
        "has none of the given keys: it is from another ledger, or from before they came into use; its latest is {0}"
    )]
    Stranger(String),
    #[error(
        "goes on with a key that the given one never vouched for, as after a lost key; ask the provider, by a way that you trust, whether {0} is theirs"
    )]
    Unvouched(String),
}

pub type Result<T> = std::result::Result<T, Error>;
