//! The service's answers, for people to read in a terminal. It prints figures and computes none.
//!
//! Internal to gpuledger.

#![forbid(unsafe_code)]

#[path = "text/access.rs"]
mod access;
#[path = "text/audit.rs"]
mod audit;
#[path = "text/balances.rs"]
mod balances;
#[path = "text/close.rs"]
mod close;
#[path = "text/explain.rs"]
mod explain;
mod export;
#[path = "text/facts.rs"]
mod facts;
#[path = "text/figures.rs"]
mod figures;
#[path = "text/fleet.rs"]
mod fleet;
#[path = "text/nodes.rs"]
mod nodes;
mod page;
pub mod report;
pub mod sheet;
#[path = "text/statement.rs"]
mod statement;
#[path = "text/usage.rs"]
mod usage;
#[path = "text/writes.rs"]
mod writes;

pub use access::{approvals, tokens};
pub use audit::{audit, audit_finding, audit_gaps};
pub use balances::balances;
pub use close::{close, feed_entry, whole_close};
pub use explain::explanation;
pub use export::{Fonts, XLSX_MEDIA_TYPE, export};
pub use facts::facts;
pub use fleet::{fleet, fleet_figures};
pub use nodes::{method_name, node_table, nodes};
pub use page::plain;
pub use statement::statement;
pub use usage::usage;
pub use writes::{import, write};
