//! What the server does by itself, beside the calls: seals, backups and gauges.

mod backups;
mod gauges;
mod maintenance;

pub use backups::Backups;
pub(crate) use gauges::{METRICS_PATH, metrics_page, register_gauges};
pub(crate) use maintenance::maintain;
