//! The way into the spool, and the record of what did not fit.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::Span;
use parking_lot::Mutex;

use crate::error::Result;
use crate::spool::{Spool, Stored};

/// How many of the latest gaps are kept, for heartbeats to report.
const GAPS_MAX: usize = 16;

/// The way into the spool, for the thread that makes samples.
pub(crate) struct Feed {
    spool: Arc<Spool>,
    stream_id: String,
    /// The number of the next batch.
    sequence: i64,
    losses: Arc<Mutex<Losses>>,
    /// Nothing is sent on this channel. It closes when the collector is told to stop.
    running: Receiver<()>,
}

impl Feed {
    /// Begins the stream `stream_id` at batch 0. Dropping the sender of `running` tells the producer to stop.
    pub(crate) fn new(
        spool: Arc<Spool>,
        stream_id: String,
        losses: Arc<Mutex<Losses>>,
        running: Receiver<()>,
    ) -> Self {
        Self { spool, stream_id, sequence: 0, losses, running }
    }

    /// Spools `batch` as the next of the stream.
    pub(crate) fn store(&mut self, batch: v1::SampleBatch) -> Result<Stored> {
        let stored = self.spool.append(v1::SampleBatch {
            stream_id: self.stream_id.clone(),
            sequence: self.sequence,
            ..batch
        });
        // A write that failed may still have left its batch behind, so its number is not used again.
        if !matches!(stored, Ok(Stored::NoRoom)) {
            self.sequence += 1;
        }
        stored
    }

    /// Records what became of the samples of `span`. `loss` says why they were lost, and is `None` if
    /// they are safe.
    pub(crate) fn note_outcome(&self, span: Span, loss: Option<String>) {
        self.losses.lock().note(span, loss);
    }

    /// Waits for `time`, or until the collector is told to stop. Returns whether it is still meant to run.
    pub(crate) fn wait(&self, time: Duration) -> bool {
        self.running.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}

/// The times whose samples were thrown away.
#[derive(Default)]
pub(crate) struct Losses {
    pub(crate) gaps: Vec<v1::Gap>,
    /// Whether the last report was lost, so that another loss lengthens the same gap.
    is_ongoing: bool,
}

impl Losses {
    /// `cause` is `None` if the samples of `span` are safe.
    fn note(&mut self, span: Span, cause: Option<String>) {
        let was_ongoing = std::mem::replace(&mut self.is_ongoing, cause.is_some());
        let Some(cause) = cause else { return };
        tracing::error!(from = %span.start, to = %span.end, "samples are lost, and this time will be unobserved: {cause}");

        let ongoing_gap = self.gaps.pop_if(|_| was_ongoing);
        let start_time = ongoing_gap.map_or(stamp(span.start), |gap| gap.start_time);
        let excess_count = self.gaps.len().saturating_sub(GAPS_MAX - 1);
        self.gaps.drain(..excess_count);
        self.gaps.push(v1::Gap { start_time, end_time: stamp(span.end), cause });
    }
}
