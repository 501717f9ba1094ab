//! What a write would give away: how much less each contract owes and will owe, and which rates it cuts. It
//! changes no bill.

mod cuts;
mod owed;
mod write;

pub(crate) use cuts::{Cut, rate_cuts, reservation_cuts};
pub(crate) use owed::credit_worth;
pub(crate) use write::stakes_of;
pub use write::{Lowering, Stakes, may_lower};
