//! Stage 3: when a contract's GPUs were out, and the credit that each unit of its SLA earns. Nothing is
//! rounded here.

mod claims;
mod exposure;
mod replacements;
mod runs;
mod swaps;
mod uptime;

pub use claims::ClaimStatus;
pub(crate) use exposure::{Exposure, Health, exposure_of};
pub(crate) use swaps::{SwapDoubts, slots_of};
pub use uptime::UnitCredit;
pub(crate) use uptime::unit_credits;
