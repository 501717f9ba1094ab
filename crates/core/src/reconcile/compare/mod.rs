//! Compares a customer's own logs with what a statement was billed on. It changes no bill.

mod differences;
mod jobs;
mod logs;
mod period;
mod readings;

pub use differences::{Comparison, Difference, DifferenceKind, Tolerances, Total};
pub use logs::Logs;
pub(crate) use period::compare_logs;
