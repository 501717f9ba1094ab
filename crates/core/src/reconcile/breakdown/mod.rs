//! Divides a statement among the values of a label, so that the parts add up to it exactly. No amount depends on it.
//!
//! `parts.rs` names the parts, `usage.rs` measures each one's use, `split.rs` divides the lines by that, and
//! `totals.rs` the other figures.

mod parts;
mod shares;
mod split;
mod totals;
mod usage;

pub use parts::{Breakdown, Dimension, PartName};
pub(crate) use split::breakdown_of;
