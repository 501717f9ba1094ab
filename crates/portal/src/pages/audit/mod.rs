//! What an auditor sees: the bridge from reserved to active hours, its findings, a sample, and manual changes.

mod bridge;
mod figures;
mod finding;
mod findings;
mod review;

pub(super) use bridge::bridge;
pub(super) use figures::audit_of;
pub(super) use finding::finding;
pub(super) use findings::findings;
pub(super) use review::{changes, changes_of, sample};
