//! The sample stream. Batches from all streams share one sync, and none is answered before it.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::fields::missing;
use gpuledger_api::{BATCH_SAMPLES_MAX, clock, v1};
use gpuledger_core::{Batch, Invalid};
use gpuledger_ledger::{Appended, Ledger};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::codegen::BoxStream;
use tonic::{Status, Streaming};

use crate::access::{Caller, nodes};
use crate::failure::{Answer, Failure};
use crate::paging::snapshot;
use crate::service::blocking;

/// These two bound what waits for the disk, from all streams together.
const QUEUED_BATCHES_MAX: usize = 4096;
const QUEUED_SAMPLES_MAX: usize = 4 * BATCH_SAMPLES_MAX;
/// A stream with this many answers unread is not read from, so it cannot crowd others out.
const UNANSWERED_MAX: usize = 32;
const SEAL_RETRY_TIME: Duration = Duration::from_secs(10);

type Verdict = Result<v1::StreamSamplesResponse, Status>;

struct Queued {
    batch: Batch,
    reply: oneshot::Sender<Verdict>,
    room: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub(crate) struct Ingest {
    ledger: Arc<Ledger>,
    queue: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Ingest {
    /// The task ends once `stop` is cancelled and what was queued is on disk.
    pub(crate) fn start(ledger: Arc<Ledger>, stop: CancellationToken) -> (Self, JoinHandle<()>) {
        let (queue, queued) = mpsc::channel(QUEUED_BATCHES_MAX);
        let task = tokio::spawn(store(ledger.clone(), queued, stop.clone()));
        (Self { ledger, queue, room: Arc::new(Semaphore::new(QUEUED_SAMPLES_MAX)), stop }, task)
    }

    pub(crate) fn answer(
        &self,
        caller: Caller,
        mut requests: Streaming<v1::StreamSamplesRequest>,
    ) -> BoxStream<v1::StreamSamplesResponse> {
        let (pending, in_order) = mpsc::channel(UNANSWERED_MAX);
        let ingest = self.clone();
        tokio::spawn(async move {
            while let Ok(place) = pending.reserve().await {
                let next = ingest.stop.run_until_cancelled(requests.message()).await;
                let Some(request) = next.unwrap_or_else(|| Err(Failure::Stopping.into())).transpose() else {
                    break;
                };
                let (reply, verdict) = oneshot::channel();
                place.send(verdict);
                match request {
                    Ok(request) => ingest.submit(&caller, request, reply).await,
                    Err(status) => {
                        let _ = reply.send(Err(status));
                        break;
                    }
                }
            }
        });
        let settled = |verdict: oneshot::Receiver<Verdict>| async {
            verdict.await.unwrap_or_else(|_| Err(Failure::Stopping.into()))
        };
        Box::pin(ReceiverStream::new(in_order).then(settled))
    }

    /// Returns once the batch is on disk, or refused.
    pub(crate) async fn store(&self, caller: &Caller, batch: v1::SampleBatch) -> Verdict {
        let (reply, verdict) = oneshot::channel();
        self.submit(caller, v1::StreamSamplesRequest { batch: Some(batch), probe: false }, reply).await;
        verdict.await.unwrap_or_else(|_| Err(Failure::Stopping.into()))
    }

    fn admit(&self, caller: &Caller, batch: Option<&mut Batch>) -> Answer<()> {
        caller.check_current(&self.ledger)?;
        match batch {
            Some(batch) if caller.name().is_some() => {
                nodes::admit(batch, &snapshot(&self.ledger, None)?.book, caller)
            }
            _ => Ok(()),
        }
    }

    /// A reply that is dropped reads as a shutdown, and one that nobody awaits does no harm.
    async fn submit(
        &self,
        caller: &Caller,
        request: v1::StreamSamplesRequest,
        reply: oneshot::Sender<Verdict>,
    ) {
        let (stream_id, sequence, weight) = request
            .batch
            .as_ref()
            .map(|it| (it.stream_id.clone(), it.sequence, it.sample_count() + it.series.len()))
            .unwrap_or_default();
        let is_probe = request.probe;
        let mut batch = checked(request);
        if let Err(failure) = self.admit(caller, batch.as_mut().ok()) {
            let _ = reply.send(Err(failure.into()));
            return;
        }
        match batch {
            Ok(batch) if is_probe => {
                let found =
                    blocking(&self.ledger, move |ledger| Ok(ledger.find_batch(&batch.stream, sequence)?))
                        .await;
                let _ = reply.send(found.map_err(Status::from).map(|position| {
                    let outcome = if position.is_some() {
                        v1::BatchOutcome::Duplicate
                    } else {
                        v1::BatchOutcome::Absent
                    };
                    let (outcome, position) = (outcome.into(), position.unwrap_or(0));
                    v1::StreamSamplesResponse {
                        stream_id,
                        sequence,
                        outcome,
                        position,
                        message: String::new(),
                    }
                }));
            }
            Ok(batch) => {
                if let Ok(room) = self.room.clone().acquire_many_owned(weight as u32).await {
                    let _ = self.queue.send(Queued { batch, reply, room }).await;
                }
            }
            Err(fault) => {
                let (outcome, message) = (v1::BatchOutcome::Invalid.into(), fault.to_string());
                let _ = reply.send(Ok(v1::StreamSamplesResponse {
                    stream_id,
                    sequence,
                    outcome,
                    position: 0,
                    message,
                }));
            }
        }
    }
}

fn checked(request: v1::StreamSamplesRequest) -> Result<Batch, Invalid> {
    let batch = request.batch.ok_or_else(|| missing("batch"))?;
    batch.check_size()?;
    batch.try_into()
}

async fn store(ledger: Arc<Ledger>, mut queued: mpsc::Receiver<Queued>, stop: CancellationToken) {
    let mut sealing: Option<JoinHandle<()>> = None;
    loop {
        let mut group = Vec::new();
        match stop.run_until_cancelled(queued.recv_many(&mut group, QUEUED_BATCHES_MAX)).await {
            Some(1..) => store_group(&ledger, group).await,
            Some(0) | None => break,
        }
        // Waiting for a seal that has fallen behind is what bounds the samples in memory.
        let backlog = ledger.seal_backlog();
        if let Some(task) = sealing.take_if(|task| task.is_finished() || backlog >= 2) {
            let _ = task.await;
        }
        if sealing.is_none() && ledger.seal_backlog() >= 1 {
            sealing = Some(tokio::spawn(seal(ledger.clone(), stop.clone())));
        }
    }
    if let Some(task) = sealing {
        let _ = task.await;
    }
}

async fn seal(ledger: Arc<Ledger>, stop: CancellationToken) {
    if let Err(failure) = blocking(&ledger, |ledger| Ok(ledger.seal(clock::now())?)).await {
        tracing::error!("the samples stay in their log for now: {failure}");
        stop.run_until_cancelled(tokio::time::sleep(SEAL_RETRY_TIME)).await;
    }
}

async fn store_group(ledger: &Arc<Ledger>, group: Vec<Queued>) {
    let (batches, waiting): (Vec<Batch>, Vec<_>) = (group.into_iter())
        .map(|Queued { batch, reply, room }| {
            let id = (batch.stream.to_string(), batch.sequence);
            (batch, (id, reply, room))
        })
        .unzip();
    let stored = blocking(ledger, move |ledger| Ok(ledger.append(batches, clock::now())?)).await;
    let stored = stored.map_err(Status::from);
    for (index, (id, reply, _room)) in waiting.into_iter().enumerate() {
        let _ = reply.send(stored.as_ref().map(|all| response(id, all[index])).map_err(Status::clone));
    }
}

fn response((stream_id, sequence): (String, i64), appended: Appended) -> v1::StreamSamplesResponse {
    let (outcome, position, message) = match appended {
        Appended::New(position) => (v1::BatchOutcome::Accepted, position, ""),
        Appended::Duplicate(position) => (v1::BatchOutcome::Duplicate, position, ""),
        Appended::Conflict(position) => (
            v1::BatchOutcome::Conflict,
            position,
            "this stream id and sequence were used for other samples, which stand; send these under a new id",
        ),
    };
    v1::StreamSamplesResponse {
        stream_id,
        sequence,
        outcome: outcome.into(),
        position,
        message: message.to_owned(),
    }
}
