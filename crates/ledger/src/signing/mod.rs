//! Signing keys, and the checks and signatures that make a statement final. It does not write the journal.

mod attest;
mod invariants;
mod key_folder;

pub(crate) use attest::CheckedClose;
pub use attest::Closing;
pub(crate) use key_folder::KeyFolder;
