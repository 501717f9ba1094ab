//! How samples come in: streamed batches through the log, each stored once, and files through staging.

mod admission;
mod dedup;
mod log;
mod staging;

pub use admission::{Admission, Appended, Ceilings, Verdicts};
pub use dedup::find_batch;
pub use log::{LOG_MAGIC, LogFile, SampleLog};
pub use staging::{StagedFile, Staging};
