//! The shared log, in PostgreSQL. All of the SQL is here.
//!
//! A commit is one statement, so a server that is paused or cut off holds no lock while it is away.

mod address;
mod connection;
mod frames;
mod head;
mod servers;
mod set_up;
mod snapshot;

pub use address::DatabaseAddress;
pub(crate) use connection::Connection;
pub(crate) use frames::{NewFrame, SharedFrame};
pub(crate) use head::{Fit, Head, Place, State, Witness};
pub use servers::Peer;
pub(crate) use snapshot::SnapshotFile;
