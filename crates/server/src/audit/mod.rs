//! Joins core's audit with what only the ledger knows: acknowledgements, waiting approvals and clock skews.

mod changes;
mod disputes;
mod findings;
mod groups;
mod invoices;
mod period;
mod sample;
mod thresholds;

pub(crate) use changes::manual_changes;
pub(crate) use disputes::{credited_twice, disputes_at_close};
pub(crate) use findings::{acknowledged, attach_acknowledgement};
pub(crate) use period::{note_approvals, whole_audit};
pub(crate) use sample::draw_sample;
pub(crate) use thresholds::read_thresholds;
