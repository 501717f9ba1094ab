//! A ledger that several servers share, on a real PostgreSQL. `faults/several.rs` has its seeded faults.

mod access;
pub(crate) mod cable;
mod caches;
pub(crate) mod cluster;
mod losses;
mod moving;
mod outages;
mod serving;
