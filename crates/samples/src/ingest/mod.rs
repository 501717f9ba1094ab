//! How samples come in: streamed batches through the log, each stored once, and files through staging.

mod admission;
mod dedup;
mod following;
mod log;
mod replay;
mod staging;

pub use admission::{Admission, Appended, Ceilings, Verdicts};
pub use dedup::find_batch;
pub use log::{LogFile, SampleLog};
pub use replay::{LOG_MAGIC, ReplayedLogs};
pub use staging::{StagedFile, Staging};
