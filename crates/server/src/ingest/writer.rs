//! Writes the queued batches to the ledger. Batches from all streams share one sync, and none is answered
//! before it.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::{BATCH_SAMPLES_MAX, clock, v1};
use gpuledger_core::Instant;
use gpuledger_ledger::{Appended, Appending, Ledger, PackedBatch};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tracing::{Span, debug_span};

use crate::blocking::blocking;
use crate::failure::{Answer, Failure};
use crate::meters::METERS;

/// The most batches that may be in the queue, from all streams together.
pub(super) const QUEUED_BATCHES_MAX: usize = 4096;
/// The most weight of light batches, and again of heavy ones, that may wait for the disk from all streams
/// together. A batch's weight is about the memory that it takes, counted in samples.
pub(super) const QUEUED_WEIGHT_MAX: usize = 2 * BATCH_SAMPLES_MAX;
/// A batch is light up to this weight, as a collector's usual batches are.
pub(super) const LIGHT_WEIGHT_MAX: usize = 512;

/// From this many streams on, a sync for each batch would take most of the processor's time.
const CROWD_MIN: usize = 1000;
/// In a crowd, a light group waits until this long after the last sync began, for others to share its sync.
const CROWDED_SYNC_INTERVAL: Duration = Duration::from_millis(10);

/// A batch that found the journal busy is tried again after this long at most.
const DEFERRAL_TIME: Duration = Duration::from_millis(20);

/// The answer to one request of a stream.
pub(super) type Verdict = Result<v1::StreamSamplesResponse, Status>;

pub(super) type Reply = oneshot::Sender<Verdict>;

pub(super) type Queued = (PackedBatch, Waiting);

/// Names a batch as its sender did, for the answer to repeat.
#[derive(Default)]
pub(super) struct BatchId {
    stream_id: String,
    pub(super) sequence: i64,
}

impl BatchId {
    pub(super) fn of(batch: &v1::SampleBatch) -> Self {
        Self { stream_id: batch.stream_id.clone(), sequence: batch.sequence }
    }

    pub(super) fn response(
        self,
        outcome: v1::BatchOutcome,
        position: i64,
        message: &str,
    ) -> v1::StreamSamplesResponse {
        v1::StreamSamplesResponse {
            stream_id: self.stream_id,
            sequence: self.sequence,
            outcome: outcome.into(),
            position,
            message: message.to_owned(),
            takes_packed_series: true,
            ..Default::default()
        }
    }
}

/// What is kept of a batch until it is answered.
pub(super) struct Waiting {
    pub(super) id: BatchId,
    /// How many batches were folded into this one.
    pub(super) batch_count: usize,
    pub(super) sample_count: usize,
    pub(super) set_aside_gpus: Vec<String>,
    /// The end of the batch's newest sample.
    pub(super) end: Option<Instant>,
    pub(super) span: Span,
    pub(super) reply: Reply,
    /// The batch's share of the queue's weight, which is given back once it is answered.
    pub(super) room: OwnedSemaphorePermit,
}

/// Writes what is queued as one group, answers it, and repeats until `stop` is cancelled.
pub(super) async fn write_queued(
    ledger: Arc<Ledger>,
    mut queued: mpsc::Receiver<Queued>,
    stop: CancellationToken,
) {
    let mut group: Vec<Queued> = Vec::new();
    let mut left_over: Vec<Queued> = Vec::new();
    let mut sync_start = tokio::time::Instant::now();
    loop {
        let deferred_count = group.len();
        if stop.run_until_cancelled(gather(&mut queued, &mut group, &mut left_over)).await != Some(true) {
            return;
        }
        // Each open stream holds a sender.
        if queued.sender_strong_count() >= CROWD_MIN && is_light(&group) {
            tokio::time::sleep_until(sync_start + CROWDED_SYNC_INTERVAL).await;
            group.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(QUEUED_BATCHES_MAX));
        }
        left_over = group.split_off(deferred_count + fitting_count(&group[deferred_count..]));

        let (batches, waiting): (Vec<PackedBatch>, Vec<Waiting>) = group.drain(..).unzip();
        let traced = waiting.iter().filter(|batch| !batch.span.is_disabled());
        let sync_spans: Vec<Span> =
            traced.map(|batch| debug_span!(parent: &batch.span, "sync", batches = batches.len())).collect();
        sync_start = tokio::time::Instant::now();
        let stored = blocking(&ledger, move |ledger| append(ledger, batches)).await.map_err(Status::from);
        drop(sync_spans);

        METERS.sync_time.record(sync_start.elapsed().as_secs_f64(), &[]);
        METERS.sync_failures.add(stored.is_err().into(), &[]);
        match stored {
            Ok(outcomes) => group.extend(waiting.into_iter().zip(outcomes).filter_map(settle)),
            Err(status) => waiting.into_iter().for_each(|batch| drop(batch.reply.send(Err(status.clone())))),
        }
    }
}

/// Adds to `group`, which holds the batches that were deferred. Returns `false` once no more can come.
async fn gather(
    queued: &mut mpsc::Receiver<Queued>,
    group: &mut Vec<Queued>,
    left_over: &mut Vec<Queued>,
) -> bool {
    if !left_over.is_empty() {
        group.append(left_over);
        group.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(QUEUED_BATCHES_MAX));
        return true;
    }
    if group.is_empty() {
        return queued.recv_many(group, QUEUED_BATCHES_MAX).await > 0;
    }
    let _ = tokio::time::timeout(DEFERRAL_TIME, queued.recv_many(group, QUEUED_BATCHES_MAX)).await;
    true
}

/// How many of the first `batches` share a sync. Their heavy ones take about half of the room that those have, so
/// that the streams can read and check the next group meanwhile.
fn fitting_count(batches: &[Queued]) -> usize {
    let mut heavy_weight = 0;
    let fits = |(_, waiting): &&Queued| {
        let has_room = heavy_weight < QUEUED_WEIGHT_MAX / 2;
        heavy_weight +=
            Some(waiting.room.num_permits()).filter(|weight| *weight > LIGHT_WEIGHT_MAX).unwrap_or(0);
        has_room
    };
    batches.iter().take_while(fits).count()
}

fn is_light(group: &[Queued]) -> bool {
    group.iter().map(|(_, waiting)| waiting.sample_count).sum::<usize>() <= LIGHT_WEIGHT_MAX
}

fn append(ledger: &Ledger, batches: Vec<PackedBatch>) -> Answer<Vec<Appending>> {
    // Waiting for a seal that has fallen behind, or failing with it, bounds the samples in memory.
    if ledger.seal_backlog() >= 2 {
        ledger.seal_if_due(clock::now())?;
    }
    Ok(ledger.append_each(batches, clock::now())?)
}

/// Answers one request, or gives it back if it was deferred.
fn settle((waiting, outcome): (Waiting, Appending)) -> Option<Queued> {
    let outcome = match outcome {
        Appending::Deferred(batch) => return Some((*batch, waiting)),
        Appending::Answered(outcomes) => Ok(outcomes),
        Appending::Failed(error) => Err(Status::from(Failure::from(error))),
    };
    METERS.sync_failures.add(outcome.is_err().into(), &[]);

    let Waiting { id, batch_count, sample_count, set_aside_gpus, end, reply, .. } = waiting;
    let verdict =
        outcome.map(|outcomes| v1::StreamSamplesResponse { set_aside_gpus, ..answer_fold(id, &outcomes) });
    if let (Ok(answer), Some(end)) = (&verdict, end) {
        record_metrics(answer, sample_count, batch_count, end);
    }
    let _ = reply.send(verdict);
    None
}

/// The one answer for all the batches that were folded together. The first conflict decides it. Otherwise
/// the fold is accepted if any of its batches is new.
fn answer_fold(id: BatchId, outcomes: &[Appended]) -> v1::StreamSamplesResponse {
    const CONFLICT: &str =
        "this stream id and sequence were used for other samples, which stand; send these under a new id";
    let mut outcome = v1::BatchOutcome::Duplicate;
    let mut last_position = 0;
    let mut duplicate_batch_count = 0;
    for appended in outcomes {
        match *appended {
            Appended::New(position) => {
                outcome = v1::BatchOutcome::Accepted;
                last_position = position;
            }
            Appended::Duplicate(position) => {
                duplicate_batch_count += 1;
                last_position = position;
            }
            Appended::Conflict(position) => {
                return id.response(v1::BatchOutcome::Conflict, position, CONFLICT);
            }
        }
    }
    v1::StreamSamplesResponse { duplicate_batch_count, ..id.response(outcome, last_position, "") }
}

/// Counts a request's samples by their outcome, and records the lag since `end`, when the newest ended.
fn record_metrics(answer: &v1::StreamSamplesResponse, sample_count: usize, batch_count: usize, end: Instant) {
    // The batches of a fold all have the same number of samples.
    let repeated_count = answer.duplicate_batch_count as usize * sample_count / batch_count;
    METERS.count_samples(answer.outcome(), sample_count - repeated_count);
    METERS.count_samples(v1::BatchOutcome::Duplicate, repeated_count);

    let lag = Duration::from_millis((clock::now() - end).max(0).cast_unsigned());
    METERS.lag.record(lag.as_secs_f64(), &[]);
}
