//! Writes and waivers that are large enough to wait for a second person. Every write of facts
//! by a caller passes here.

mod preview;
mod queue;
mod valuation;
mod waivers;

pub(crate) use preview::{Preview, write_or_preview};
pub(crate) use queue::Approvals;
pub use valuation::ApprovalLimit;
