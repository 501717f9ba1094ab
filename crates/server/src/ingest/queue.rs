//! The sample stream. Batches from all streams share one sync, and none is answered before it.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::fields::missing;
use gpuledger_api::{BATCH_SAMPLES_MAX, clock, traces, v1};
use gpuledger_core::{Batch, Instant, Invalid, StreamId};
use gpuledger_ledger::{Appended, Ledger, PackedBatch};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codegen::BoxStream;
use tracing::{Span, debug_span};

use crate::access::{Caller, Territory};
use crate::blocking::blocking;
use crate::failure::{Answer, Failure};
use crate::lookup::snapshot;
use crate::meters::METERS;
use crate::transport::Messages;

/// These bound what waits for the disk, from all streams together, in batches and in their parts.
const QUEUED_BATCHES_MAX: usize = 4096;
const QUEUED_WEIGHT_MAX: usize = 2 * BATCH_SAMPLES_MAX;
/// Batches up to this weight, as collectors send them, have room of their own. Larger ones can
/// delay them by one sync, however many are waiting.
const LIGHT_WEIGHT_MAX: usize = 512;
/// A stream with this many answers unread is not read from, so it cannot crowd others out.
const UNANSWERED_MAX: usize = 32;

/// With so many streams, a sync for each batch would take most of the processor's time. So a light
/// group waits until this long after the last began, for others to share its sync.
const CROWD_MIN: usize = 1000;
const CROWDED_SYNC_INTERVAL: Duration = Duration::from_millis(10);

type Verdict = Result<v1::StreamSamplesResponse, Status>;

pub(crate) type Reply = oneshot::Sender<Verdict>;

/// What is kept of a batch until it is answered.
struct Waiting {
    id: (String, i64),
    batch_count: usize,
    sample_count: usize,
    set_aside_gpus: Vec<String>,
    /// Of its newest sample.
    end: Option<Instant>,
    span: Span,
    reply: Reply,
    _room: OwnedSemaphorePermit,
}

type Queued = (PackedBatch, Waiting);

#[derive(Clone)]
pub(crate) struct Ingest {
    ledger: Arc<Ledger>,
    queue: mpsc::Sender<Queued>,
    /// For light batches, and for the others.
    rooms: [Arc<Semaphore>; 2],
    stop: CancellationToken,
}

/// A reply that is dropped reads as a shutdown.
async fn settled(verdict: oneshot::Receiver<Verdict>) -> Verdict {
    verdict.await.unwrap_or_else(|_| Err(Failure::Stopping.into()))
}

impl Ingest {
    /// The task ends once `stop` is cancelled and the write in hand is on disk.
    pub(crate) fn start(ledger: Arc<Ledger>, stop: CancellationToken) -> (Self, JoinHandle<()>) {
        let (queue, queued) = mpsc::channel(QUEUED_BATCHES_MAX);
        let task = tokio::spawn(store(ledger.clone(), queued, stop.clone()));
        let rooms = [(); 2].map(|()| Arc::new(Semaphore::new(QUEUED_WEIGHT_MAX)));
        (Self { ledger, queue, rooms, stop }, task)
    }

    pub(crate) fn answer(
        &self,
        caller: Caller,
        mut requests: Messages,
    ) -> BoxStream<v1::StreamSamplesResponse> {
        let (pending, in_order) = mpsc::channel(UNANSWERED_MAX);
        let ingest = Self { stop: self.stop.child_token(), ..self.clone() };
        tokio::spawn(async move {
            while let Ok(place) = pending.reserve().await {
                let next = ingest.stop.run_until_cancelled(requests.next()).await;
                let Some(message) = next.unwrap_or(Err(Failure::Stopping)).transpose() else { break };
                let (reply, verdict) = oneshot::channel();
                place.send(verdict);
                // The message keeps its room until its batch has room in the queue.
                match message.and_then(|message| Ok((decode(&message.bytes)?, message))) {
                    Ok((request, _message)) => ingest.submit(&caller, request, reply).await,
                    Err(failure) => {
                        let _ = reply.send(Err(failure.into()));
                        break;
                    }
                }
            }
        });
        Box::pin(ReceiverStream::new(in_order).then(settled))
    }

    /// Returns once the batch is on disk, or refused.
    pub(crate) async fn store(&self, caller: &Caller, batch: v1::SampleBatch) -> Verdict {
        let (reply, verdict) = oneshot::channel();
        self.submit(caller, batch.into(), reply).await;
        settled(verdict).await
    }

    /// Returns the GPUs that were set aside. A batch that has nothing else is refused, and only its caveats are stored.
    async fn admit(&self, caller: &Caller, batch: Option<(&mut Batch, &[Instant])>) -> Answer<Vec<String>> {
        caller.check_current(&self.ledger)?;
        let Some((batch, census_times)) = batch else { return Ok(Vec::new()) };
        batch.actor = caller.name().map(Into::into);
        if caller.node().is_none() {
            return Ok(Vec::new());
        }
        let (book, now, had_series) =
            (snapshot(&self.ledger, None)?.book, clock::now(), !batch.series.is_empty());
        let Some(territory) = Territory::of(caller, &book, now)? else { return Ok(Vec::new()) };
        let foreign = territory.set_aside(batch, census_times, caller)?;
        let Some(first) = foreign.first().filter(|_| had_series && batch.series.is_empty()) else {
            return Ok(foreign.iter().map(ToString::to_string).collect());
        };
        let (caveats, actor) =
            (std::mem::take(&mut batch.caveats), caller.name().unwrap_or_default().to_owned());
        blocking(&self.ledger, move |ledger| Ok(ledger.add_caveats(&caveats, (&actor, now))?)).await?;
        Err(territory.refusal(first.clone()))
    }

    /// A reply that nobody awaits does no harm.
    async fn submit(&self, caller: &Caller, request: v1::StreamSamplesRequest, reply: Reply) {
        let (id, weight, sample_count) = (request.batch.as_ref())
            .map(|it| ((it.stream_id.clone(), it.sequence), it.weight(), it.sample_count()))
            .unwrap_or_default();
        let (is_probe, weight) =
            (request.probe, weight.saturating_add(2 * request.batch_count().max(0) as usize));
        let span = traces::continued(
            debug_span!(parent: None, "ingest", otel.kind = "server", samples = sample_count),
            &request.traceparent,
        );
        let mut batch = checked(request);
        let verdict = match self
            .admit(caller, batch.as_mut().ok().map(|(batch, fold)| (batch, fold.1.as_slice())))
            .await
            .map(|set_aside| (set_aside, batch))
        {
            Err(failure) => Err(failure.into()),
            Ok((_, Err(fault))) => {
                METERS.count(v1::BatchOutcome::Invalid, sample_count);
                Ok(response(id, v1::BatchOutcome::Invalid, 0, &fault.to_string()))
            }
            Ok((_, Ok((batch, _)))) if is_probe => self.probe(batch.stream, id).await,
            Ok((set_aside_gpus, Ok((batch, (batch_count, census_times))))) => {
                let end =
                    batch.series.iter().filter_map(|series| Some(series.samples.last()?.span.end)).max();
                let (batch, room) = (
                    PackedBatch::unfold(batch, batch_count, census_times),
                    self.rooms[usize::from(weight > LIGHT_WEIGHT_MAX)].clone(),
                );
                if let Ok(room) = room.acquire_many_owned(weight.min(QUEUED_WEIGHT_MAX) as u32).await {
                    let _ = self
                        .queue
                        .send((
                            batch,
                            Waiting {
                                id,
                                batch_count,
                                sample_count,
                                set_aside_gpus,
                                end,
                                span,
                                reply,
                                _room: room,
                            },
                        ))
                        .await;
                }
                return;
            }
        };
        let _ = reply.send(verdict);
    }

    async fn probe(&self, stream: StreamId, id: (String, i64)) -> Verdict {
        let sequence = id.1;
        Ok(match blocking(&self.ledger, move |ledger| Ok(ledger.find_batch(&stream, sequence)?)).await? {
            Some(position) => response(id, v1::BatchOutcome::Duplicate, position, ""),
            None => response(id, v1::BatchOutcome::Absent, 0, ""),
        })
    }
}

fn decode(bytes: &[u8]) -> Answer<v1::StreamSamplesRequest> {
    let malformed = |error: prost::DecodeError| {
        Invalid::new(error.to_string(), "send a StreamSamplesRequest").at("request")
    };
    Ok(v1::StreamSamplesRequest::decode(bytes).map_err(malformed)?)
}

/// With the number of batches that it folds, and the times of their later censuses.
fn checked(request: v1::StreamSamplesRequest) -> Result<(Batch, (usize, Vec<Instant>)), Invalid> {
    let batch = request.batch.ok_or_else(|| missing("batch"))?;
    batch.check_limits(clock::now())?;
    let fold = request.fold.map(|fold| fold.check(&batch)).transpose().map_err(|fault| fault.at("fold"))?;
    Ok((batch.try_into()?, fold.unwrap_or((1, Vec::new()))))
}

async fn store(ledger: Arc<Ledger>, mut queued: mpsc::Receiver<Queued>, stop: CancellationToken) {
    let (mut group, mut started) = (Vec::<Queued>::new(), tokio::time::Instant::now());
    while let Some(1..) = stop.run_until_cancelled(queued.recv_many(&mut group, QUEUED_BATCHES_MAX)).await {
        if queued.sender_strong_count() >= CROWD_MIN
            && group.iter().map(|(_, it)| it.sample_count).sum::<usize>() <= LIGHT_WEIGHT_MAX
        {
            tokio::time::sleep_until(started + CROWDED_SYNC_INTERVAL).await;
            group.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(QUEUED_BATCHES_MAX));
        }
        let (batches, waiting): (Vec<PackedBatch>, Vec<Waiting>) = group.drain(..).unzip();
        let traced = waiting.iter().filter(|it| !it.span.is_disabled());
        let syncs: Vec<Span> =
            traced.map(|it| debug_span!(parent: &it.span, "sync", batches = batches.len())).collect();
        started = tokio::time::Instant::now();
        let stored = blocking(&ledger, move |ledger| {
            // Waiting for a seal that has fallen behind, or failing with it, bounds the samples in memory.
            if ledger.seal_backlog() >= 2 {
                ledger.seal_if_due(clock::now())?;
            }
            Ok(ledger.append(batches, clock::now())?)
        });
        let (stored, mut answered) = (stored.await.map_err(Status::from), 0);
        drop(syncs);
        METERS.sync_time.record(started.elapsed().as_secs_f64(), &[]);
        METERS.sync_failures.add(stored.is_err().into(), &[]);
        for Waiting { id, batch_count, sample_count, set_aside_gpus, end, reply, .. } in waiting {
            let verdict = stored
                .as_ref()
                .map(|all| v1::StreamSamplesResponse {
                    set_aside_gpus,
                    ..answer_to(id, &all[answered..][..batch_count])
                })
                .map_err(Status::clone);
            if let Some((answer, end)) = verdict.as_ref().ok().zip(end) {
                let repeated_count = answer.duplicate_batch_count as usize * sample_count / batch_count;
                METERS.count(answer.outcome(), sample_count - repeated_count);
                METERS.count(v1::BatchOutcome::Duplicate, repeated_count);
                METERS.lag.record(
                    Duration::from_millis((clock::now() - end).max(0).cast_unsigned()).as_secs_f64(),
                    &[],
                );
            }
            let _ = reply.send(verdict);
            answered += batch_count;
        }
    }
}

/// One for all the batches that were folded together.
fn answer_to(id: (String, i64), all: &[Appended]) -> v1::StreamSamplesResponse {
    const CONFLICT: &str =
        "this stream id and sequence were used for other samples, which stand; send these under a new id";
    let (mut outcome, mut last) = (v1::BatchOutcome::Duplicate, 0);
    for appended in all {
        match *appended {
            Appended::New(position) => (outcome, last) = (v1::BatchOutcome::Accepted, position),
            Appended::Duplicate(position) => last = position,
            Appended::Conflict(position) => {
                return response(id, v1::BatchOutcome::Conflict, position, CONFLICT);
            }
        }
    }
    let duplicate_batch_count = all.iter().filter(|it| matches!(it, Appended::Duplicate(_))).count() as i32;
    v1::StreamSamplesResponse { duplicate_batch_count, ..response(id, outcome, last, "") }
}

fn response(
    (stream_id, sequence): (String, i64),
    outcome: v1::BatchOutcome,
    position: i64,
    message: &str,
) -> v1::StreamSamplesResponse {
    v1::StreamSamplesResponse {
        stream_id,
        sequence,
        outcome: outcome.into(),
        position,
        message: message.to_owned(),
        ..Default::default()
    }
}
