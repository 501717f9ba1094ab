//! What a ledger is told: facts, imports, reported use and heartbeats.

mod collectors;
mod facts;
pub(super) mod import;
mod report_use;
