//! What long answers share: a bound on how many run at once, and a signal for new statements.

mod exports;
mod feed;

pub(crate) use exports::{Export, Exports, Sink};
pub(crate) use feed::{Cursor, Feed};
