//! Ways to look across a ledger: usage, utilization, events and search.

pub(super) mod events;
mod fleet;
mod heat;
mod report;
mod search;
mod usage;
