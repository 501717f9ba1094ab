//! What the journal's records add up to, now and at any earlier position. It reads the journal, and never writes it.
//!
//! The older part is the saved history, on disk. The *tail*, which is the frames after that, is in memory.

mod admin_state;
mod books;
mod contents;
mod current;
mod disputes;
mod event_index;
mod load;
mod lowerings;
mod merkle;
mod saving;
mod scrub;
mod sessions;
mod state;
mod statements;
mod versions;

pub use admin_state::AdminState;
pub(crate) use contents::Contents;
pub(crate) use current::{History, NextHistory, Tip};
pub use disputes::RecordedDispute;
pub(crate) use load::{Opened, open_history};
