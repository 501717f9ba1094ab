//! What callers can do with a [`Ledger`]. Each file is one operation, made of the parts below.

mod admin;
mod append;
mod backup;
mod clock;
mod close;
mod events;
mod import;
mod keys;
mod maintenance;
mod open;
mod read;
mod restoration;
mod shared;
mod write;
mod write_queue;

pub use append::Appending;
pub use backup::BackupContent;
pub use import::Staging;
pub use open::{Ledger, Options};
