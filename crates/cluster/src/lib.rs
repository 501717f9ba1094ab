//! A ledger that several servers share. PostgreSQL orders and keeps its frames, and decides who leads. A bucket
//! keeps its segments, and each server's folder is a cache.
//!
//! Every call blocks, unless it is `async`.
//!
//! Internal to gpuledger. `docs/internals/shared-ledger.md` describes the protocol.

#![forbid(unsafe_code)]

mod cache;
mod database;
mod error;
mod member;
mod move_in;
mod store;

pub use cache::check_cache;
pub use database::DatabaseAddress;
pub use error::{Error, Result};
pub use member::{Member, Peer, Role, Settings, Standing};
pub use move_in::{MovedIn, move_in};

/// A new name that nothing else has.
fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
