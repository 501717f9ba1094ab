//! Samples, to and from messages, and the limits on a batch.

mod batches;
mod census;
mod fold;
mod limits;

pub use limits::{BATCH_SAMPLES_MAX, REMARK_BYTES_MAX};
pub(crate) use limits::{KUBERNETES_NAME_BYTES_MAX, check_length};
