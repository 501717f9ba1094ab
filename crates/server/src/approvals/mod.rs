//! Writes and waivers that are large enough to wait for a second person. Every write of facts
//! by a caller passes here.

mod limits;
mod lowerings;
mod preview;
mod proposal;
mod queue;
mod valuation;
mod waivers;

pub use limits::{ApprovalLimit, ApprovalScope};
pub(crate) use preview::{Preview, write_or_preview};
pub(crate) use proposal::{effects_of, reviewed};
pub(crate) use queue::Approvals;
