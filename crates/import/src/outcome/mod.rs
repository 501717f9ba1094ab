//! What a read gives back: items for the ledger, and diagnostics for whoever imports.

mod diagnostics;
mod item;
mod keys;
mod tally;

pub(crate) use diagnostics::{Diagnostic, Diagnostics};
pub use diagnostics::{Problem, Problems};
pub use item::{Item, Sink};
pub(crate) use keys::Keys;
pub use tally::Tally;
