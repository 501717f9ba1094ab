//! What is worth an event: facts that begin and end, and contracts that cross a line. It changes no bill.

mod balances;
mod contract;
mod dated;
mod happening;
mod sla;

pub(crate) use contract::look_at;
pub use dated::{DATED_KINDS, turning_points};
pub(crate) use dated::{happenings_of_fact, holders_of};
pub use happening::{EventKind, Happening, Look, Marks};
