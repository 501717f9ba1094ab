//! Samples, to and from messages, and the limits on a batch.

mod batches;
mod fold;

pub use batches::{BATCH_SAMPLES_MAX, REMARK_BYTES_MAX};
pub(crate) use batches::{KUBERNETES_NAME_BYTES_MAX, short};
