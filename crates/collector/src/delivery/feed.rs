//! The way into the spool, and the record of what did not fit.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::Span;
use parking_lot::Mutex;

use crate::error::Result;
use crate::metering::GAPS_MAX;
use crate::spool::{Spool, Stored};

/// The way into the spool, for the thread that makes samples.
pub(crate) struct Feed {
    pub(crate) spool: Arc<Spool>,
    pub(crate) stream_id: String,
    pub(crate) sequence: i64,
    pub(crate) losses: Arc<Mutex<Losses>>,
    /// Nothing is sent on it: it closes when the collector is told to stop.
    pub(crate) running: Receiver<()>,
}

impl Feed {
    pub(crate) fn store(&mut self, batch: v1::SampleBatch) -> Result<Stored> {
        let stored = self.spool.append(v1::SampleBatch {
            stream_id: self.stream_id.clone(),
            sequence: self.sequence,
            ..batch
        });
        // A write that failed may still have left its batch behind, so its number is not used again.
        self.sequence += i64::from(!matches!(stored, Ok(Stored::NoRoom)));
        stored
    }

    /// Returns whether the collector is still meant to run.
    pub(crate) fn wait(&self, time: Duration) -> bool {
        self.running.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}

/// The times whose samples were thrown away.
#[derive(Default)]
pub(crate) struct Losses {
    pub(crate) gaps: Vec<v1::Gap>,
    is_ongoing: bool,
}

impl Losses {
    /// `cause` is `None` if the samples of `span` are safe.
    pub(crate) fn note(&mut self, span: Span, cause: Option<String>) {
        let was_ongoing = std::mem::replace(&mut self.is_ongoing, cause.is_some());
        let Some(cause) = cause else { return };
        tracing::error!(from = %span.start, to = %span.end, "samples are lost, and this time will be unobserved: {cause}");
        let start_time = self.gaps.pop_if(|_| was_ongoing).map_or(stamp(span.start), |gap| gap.start_time);
        self.gaps.drain(..self.gaps.len().saturating_sub(GAPS_MAX - 1));
        self.gaps.push(v1::Gap { start_time, end_time: stamp(span.end), cause });
    }
}
