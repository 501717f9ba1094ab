//! Signing keys, and the checks and signatures that make a statement final. It does not write the journal.

mod attest;
mod invariants;
mod key_folder;

pub use attest::Closing;
pub(crate) use attest::SignedClose;
pub(crate) use key_folder::KeyFolder;
