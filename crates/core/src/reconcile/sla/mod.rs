//! Stage 3: when a contract's GPUs were out, and the credit that each unit of its SLA earns. Nothing is
//! rounded here.

mod claims;
mod doubts;
mod exposure;
mod replacements;
mod runs;
mod swaps;
mod uptime;
mod vacancies;

pub use claims::ClaimStatus;
pub(crate) use doubts::SwapDoubts;
pub(crate) use exposure::{Exposure, Health, exposure_of};
pub(crate) use swaps::slots_of;
pub use uptime::UnitCredit;
pub(crate) use uptime::unit_credits;
