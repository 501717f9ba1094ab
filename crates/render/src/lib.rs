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

pub use export::{
    Fonts, ParquetTable, XLSX_MEDIA_TYPE, changes_workbook, export, postings_csv, postings_journal,
    sample_workbook,
};
pub use page::plain;
pub use text::statement;
pub use text::{
    approvals, audit, audit_finding, audit_gaps, balances, brief_audit, brief_close, cause_in_words, changes,
    close, comparison, comparison_summary, difference_in_words, difference_place, dispute,
    dispute_state_in_words, dispute_step_in_words, dispute_subject, disputes, event_entry, explanation,
    facts, feed_entry, fleet, fleet_figures, import, incident_groups, incident_places, late_deliveries,
    method_name, node_table, nodes, rental, rental_json, reported_use, sample, sample_in_words, spendable,
    tokens, usage, verdict_in_words, what_if, what_if_json, whole_close, write,
};
