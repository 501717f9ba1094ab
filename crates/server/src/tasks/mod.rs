//! What the server does by itself, beside the calls: seals, saves, backups, gauges and the search for events.

mod backups;
mod gauges;
mod maintenance;
mod tidy;
mod watch;

pub use backups::Backups;
pub(crate) use gauges::{METRICS_PATH, metrics_page, register_gauges};
pub(crate) use maintenance::maintain;
pub(crate) use tidy::tidy;
pub(crate) use watch::watch;
