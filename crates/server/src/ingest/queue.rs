//! The sample stream: reads and checks each batch, and queues it for the writer.

use std::sync::Arc;

use gpuledger_api::fields::missing;
use gpuledger_api::{clock, traces, v1};
use gpuledger_core::{Batch, Instant, Invalid, StreamId};
use gpuledger_ledger::{Ledger, PackedBatch};
use gpuledger_samples::{SampleBlock, Unpacked};
use prost::Message;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::codegen::BoxStream;
use tracing::debug_span;

use super::writer::{
    BatchId, LIGHT_WEIGHT_MAX, QUEUED_BATCHES_MAX, QUEUED_WEIGHT_MAX, Queued, Reply, Verdict, Waiting,
    write_queued,
};
use crate::access::{Caller, Territory};
use crate::blocking::blocking;
use crate::failure::{Answer, Failure};
use crate::lookup::snapshot;
use crate::meters::METERS;
use crate::transport::Messages;

/// Most packed series stay packed, and take far less memory than their samples would.
const PACKED_SERIES_WEIGHT: usize = SampleBlock::SAMPLES_MAX / 4;
/// A stream with this many answers unread is not read from, so it cannot crowd others out.
const UNANSWERED_MAX: usize = 32;

/// A handle on the queue of batches that wait for the disk.
#[derive(Clone)]
pub(crate) struct Ingest {
    ledger: Arc<Ledger>,
    queue: mpsc::Sender<Queued>,
    /// Light batches have room of their own. Heavy ones can delay them by one sync, however many are waiting.
    light_room: Arc<Semaphore>,
    heavy_room: Arc<Semaphore>,
    stop: CancellationToken,
}

/// The content of a valid request: one batch, or several that were folded into one.
struct Checked {
    batch: Batch,
    batch_count: usize,
    /// The times of the censuses after the first, in a fold.
    census_times: Vec<Instant>,
    unpacked: Unpacked,
    sample_count: usize,
}

impl Ingest {
    /// Starts the writer. Its task ends once `stop` is cancelled and the write in hand is on disk.
    pub(crate) fn start(ledger: Arc<Ledger>, stop: CancellationToken) -> (Self, JoinHandle<()>) {
        let (queue, queued) = mpsc::channel(QUEUED_BATCHES_MAX);
        let task = tokio::spawn(write_queued(ledger.clone(), queued, stop.clone()));
        let light_room = Arc::new(Semaphore::new(QUEUED_WEIGHT_MAX));
        let heavy_room = Arc::new(Semaphore::new(QUEUED_WEIGHT_MAX));
        (Self { ledger, queue, light_room, heavy_room, stop }, task)
    }

    /// Serves one stream. Its batches are answered in the order in which they came.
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
        Box::pin(ReceiverStream::new(in_order).then(await_verdict))
    }

    /// Stores one batch. Returns once it is on disk, or refused.
    pub(super) async fn store(&self, caller: &Caller, batch: v1::SampleBatch) -> Verdict {
        let (reply, verdict) = oneshot::channel();
        self.submit(caller, batch.into(), reply).await;
        await_verdict(verdict).await
    }

    /// Queues the request's batch, or answers at once if there is nothing to store. Sending on `reply` fails
    /// only when nobody awaits it, which does no harm.
    async fn submit(&self, caller: &Caller, request: v1::StreamSamplesRequest, reply: Reply) {
        let id = request.batch.as_ref().map(BatchId::of).unwrap_or_default();
        let plain_count = request.batch.as_ref().map_or(0, v1::SampleBatch::sample_count);
        let is_probe = request.probe;
        let span = debug_span!(parent: None, "ingest", otel.kind = "server", samples = tracing::field::Empty);
        let span = traces::continued(span, &request.traceparent);

        // A packed batch grows as it is checked, so it waits for room first.
        let weight = weight_of(&request);
        let room = if weight > LIGHT_WEIGHT_MAX { &self.heavy_room } else { &self.light_room };
        let Ok(room) = room.clone().acquire_many_owned(weight.min(QUEUED_WEIGHT_MAX) as u32).await else {
            return;
        };

        // The caller is checked even if the batch is invalid, and a refusal of the caller comes first.
        let mut checked = check(request);
        let sample_count = checked.as_ref().map_or(plain_count, |checked| checked.sample_count);
        span.record("samples", sample_count);
        let admitted = self.admit(caller, checked.as_mut().ok()).await;
        let verdict = match (admitted, checked) {
            (Err(failure), _) => Err(failure.into()),
            (Ok(_), Err(invalid)) => {
                METERS.count_samples(v1::BatchOutcome::Invalid, sample_count);
                Ok(id.response(v1::BatchOutcome::Invalid, 0, &invalid.to_string()))
            }
            (Ok(_), Ok(checked)) if is_probe => self.probe(checked.batch.stream, id).await,
            (Ok(set_aside_gpus), Ok(Checked { batch, batch_count, census_times, unpacked, .. })) => {
                let end = end_of_newest_sample(&batch);
                match PackedBatch::of_request(batch, batch_count, census_times, unpacked) {
                    Some(packed) => {
                        let waiting =
                            Waiting { id, batch_count, sample_count, set_aside_gpus, end, span, reply, room };
                        // If the writer has stopped, the reply is dropped, which reads as a shutdown.
                        let _ = self.queue.send((packed, waiting)).await;
                        return;
                    }
                    None => Err(Failure::Internal("a batch lost its packed samples".to_owned()).into()),
                }
            }
        };
        let _ = reply.send(verdict);
    }

    /// Checks the caller, and takes other nodes' GPUs out of the batch. Returns the GPUs that were set aside.
    /// A batch that loses all its series is refused, and only its caveats are stored.
    async fn admit(&self, caller: &Caller, checked: Option<&mut Checked>) -> Answer<Vec<String>> {
        caller.check_current(&self.ledger)?;
        let Some(Checked { batch, census_times, .. }) = checked else { return Ok(Vec::new()) };
        batch.actor = caller.name().map(Into::into);
        if caller.node().is_none() {
            return Ok(Vec::new());
        }

        let book = snapshot(&self.ledger, None)?.book;
        let now = clock::now();
        let had_series = !batch.series.is_empty();
        let Some(territory) = Territory::of(caller, &book, now)? else { return Ok(Vec::new()) };
        let foreign = territory.set_aside(batch, census_times, caller)?;
        let lost_all_series = had_series && batch.series.is_empty();
        let Some(first) = foreign.first().filter(|_| lost_all_series) else {
            return Ok(foreign.iter().map(ToString::to_string).collect());
        };

        let caveats = std::mem::take(&mut batch.caveats);
        let actor = caller.name().unwrap_or_default().to_owned();
        blocking(&self.ledger, move |ledger| Ok(ledger.add_caveats(&caveats, (&actor, now))?)).await?;
        Err(territory.refusal(first.clone()))
    }

    /// Says whether the ledger has the batch, and stores nothing.
    async fn probe(&self, stream: StreamId, id: BatchId) -> Verdict {
        let sequence = id.sequence;
        let found = blocking(&self.ledger, move |ledger| Ok(ledger.find_batch(&stream, sequence)?)).await?;
        Ok(match found {
            Some(position) => id.response(v1::BatchOutcome::Duplicate, position, ""),
            None => id.response(v1::BatchOutcome::Absent, 0, ""),
        })
    }
}

/// Waits for a batch's answer. A reply that is dropped unsent reads as a shutdown.
async fn await_verdict(verdict: oneshot::Receiver<Verdict>) -> Verdict {
    verdict.await.unwrap_or_else(|_| Err(Failure::Stopping.into()))
}

fn decode(bytes: &[u8]) -> Answer<v1::StreamSamplesRequest> {
    let malformed = |error: prost::DecodeError| {
        Invalid::new(error.to_string(), "send a StreamSamplesRequest").at("request")
    };
    Ok(v1::StreamSamplesRequest::decode(bytes).map_err(malformed)?)
}

fn check(request: v1::StreamSamplesRequest) -> Result<Checked, Invalid> {
    let claimed_count = request.batch_count().max(1) as usize;
    let mut message = request.batch.ok_or_else(|| missing("batch"))?;
    let mut unpacked = Unpacked::take(&mut message, claimed_count)?;
    let sample_count = message.sample_count() + unpacked.sample_count();
    let folded = request.fold.map(|fold| fold.check(&message)).transpose();

    unpacked.show_extremes(&mut message);
    message.check_limits(clock::now())?;
    let (batch_count, census_times) =
        folded.map_err(|invalid| invalid.at("fold"))?.unwrap_or((1, Vec::new()));
    let mut batch = message.try_into()?;
    unpacked.add_health(&mut batch);
    Ok(Checked { batch, batch_count, census_times, unpacked, sample_count })
}

/// The weight of the request's content, and a little more for each batch that it holds.
fn weight_of(request: &v1::StreamSamplesRequest) -> usize {
    let Some(batch) = &request.batch else { return 0 };
    let packed_count = batch.series.iter().filter(|series| series.is_packed()).count();
    batch.weight() + PACKED_SERIES_WEIGHT * packed_count + 2 * request.batch_count().max(0) as usize
}

fn end_of_newest_sample(batch: &Batch) -> Option<Instant> {
    batch.series.iter().filter_map(|series| Some(series.samples.last()?.span.end)).max()
}
