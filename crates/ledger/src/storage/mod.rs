//! Keeps the journal and the sample store in step, under one sequence of positions. Every write to the journal
//! goes through a [`Turn`].

mod clock;
mod locks;
mod save;
mod seal;
mod shared;
mod turn;
mod upgrade;

pub(crate) use locks::Storage;
pub use save::SAVED_BYTES_MIN;
pub(crate) use turn::{LONG_RECORD_COUNT, Turn};
