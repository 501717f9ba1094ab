//! The service's answers, for people to read in a terminal. It prints figures and computes none.
//!
//! Internal to gpuledger.

#![forbid(unsafe_code)]

mod access;
mod audit;
mod balances;
mod close;
mod explain;
mod export;
mod facts;
mod figures;
mod fleet;
mod nodes;
mod page;
pub mod report;
pub mod sheet;
mod statement;
mod usage;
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
