//! What the journal's records add up to, now and at any earlier position. It reads the journal, and never writes it.

mod admin_state;
mod books;
mod current;
mod merkle;
mod replay;
mod state;
mod statements;
mod versions;

pub use admin_state::AdminState;
pub(crate) use current::{History, Tip};
pub(crate) use replay::{Opened, open_history};
pub use state::StatementLocation;
pub(crate) use state::segments_in;
