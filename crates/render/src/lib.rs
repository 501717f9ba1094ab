//! The service's answers, for people to read: as text, as HTML and PDF, and as files for other programs.
//! It prints figures and computes none.
//!
//! Internal to gpuledger.

#![forbid(unsafe_code)]

mod export;
mod page;
pub mod report;
pub mod sheet;
mod text;

pub use export::{Fonts, ParquetTable, XLSX_MEDIA_TYPE, export, postings_csv, postings_journal};
pub use page::plain;
pub use text::statement;
pub use text::{
    approvals, audit, audit_finding, audit_gaps, balances, brief_audit, brief_close, close, event_entry,
    explanation, facts, feed_entry, fleet, fleet_figures, import, method_name, node_table, nodes, rental,
    rental_json, reported_use, spendable, tokens, usage, what_if, what_if_json, whole_close, write,
};
