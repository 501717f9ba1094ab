//! What collectors and Prometheus send all day: batches of samples, heartbeats and remote-write.

mod collectors;
mod queue;
mod remote_write;
mod writer;

pub(crate) use collectors::{CollectorCensus, Collectors, SILENCE_MAX};
pub(crate) use queue::Ingest;
pub(crate) use remote_write::{REMOTE_WRITE_PATH, RemoteWrite, receive_remote_write};
