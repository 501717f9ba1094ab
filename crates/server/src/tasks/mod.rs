//! What the server does by itself, beside the calls: seals, saves, backups and gauges.

mod backups;
mod gauges;
mod maintenance;
mod tidy;

pub use backups::Backups;
pub(crate) use gauges::{METRICS_PATH, metrics_page, register_gauges};
pub(crate) use maintenance::maintain;
pub(crate) use tidy::tidy;
