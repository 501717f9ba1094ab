//! A server's folder while no ledger is open on it: whose cache it is, and how it is brought up to date.

mod fill;
mod folder;

pub(crate) use fill::{fill, has_lost_writes};
pub use folder::check_cache;
pub(crate) use folder::{Cache, Label};
