//! Stage 5: rounds charges and credits into lines that add up to the amount due. `stages.rs` calls the
//! rest in order.

mod commitments;
mod concessions;
mod free_credits;
mod gross;
mod hour_lines;
mod item_lines;
mod line;
mod one_off;
mod prepayments;
mod running;
mod service_credits;
mod stages;
mod wallet;

pub(crate) use gross::empty_bill;
pub(crate) use hour_lines::reservation_line;
pub(crate) use line::unrounded;
pub use line::{ItemQuantity, Line, LineKind};
pub(crate) use running::Bill;
pub(crate) use stages::{bills_of, bills_with_purses};
