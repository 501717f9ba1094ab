//! Sends what is in the spool, and reconnects for as long as it takes.

use std::collections::VecDeque;
use std::time::Duration;

use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::{traces, v1};
use gpuledger_samples::{SampleBlock, pack_series};
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Streaming;
use tonic_types::StatusExt;
use tracing::Span;

use super::servers::Servers;
use crate::spool::{Mark, Spool, Spooled, Stored};

/// When a whole fleet comes back at once, the server holds this many of each collector's batches.
const UNANSWERED_MAX: usize = 16;
/// No more is sent while this many samples are unanswered.
const UNANSWERED_SAMPLES_MAX: usize = 2 * FOLDED_SAMPLES_MAX;
/// Folding stops at about this many samples, which is a full block for each of eight GPUs.
const FOLDED_SAMPLES_MAX: usize = 8 * SampleBlock::SAMPLES_MAX;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A server that owes an answer for this long is taken for gone.
const ANSWER_TIME: Duration = Duration::from_secs(60);
const BACKOFF_MIN: Duration = Duration::from_millis(100);
const BACKOFF_MAX: Duration = Duration::from_secs(30);
/// A collector that is stopping has no time to back off.
const FLUSH_RETRY_TIME: Duration = Duration::from_millis(500);

/// Counts of samples, by how the server answered their batch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Delivered {
    pub accepted_count: usize,
    pub duplicate_count: usize,
    pub refused_count: usize,
    /// Some of the accepted ones were of another node's GPUs, and were not stored.
    pub has_set_aside: bool,
    /// Nothing is left to send.
    pub is_complete: bool,
}

#[derive(Clone, Default)]
struct BatchId {
    stream_id: String,
    sequence: i64,
}

/// A request that awaits its answer. It is one batch, or a fold of several.
struct Sent {
    /// The id of the first batch.
    id: BatchId,
    batch_count: i64,
    sample_count: usize,
    start: Mark,
    end: Mark,
    /// The trace's span, which stays open until the answer.
    span: Span,
}

impl From<&Spooled> for Sent {
    fn from(Spooled { request, start, end }: &Spooled) -> Self {
        let batch = request.batch.as_ref();
        let id = batch.map(|batch| BatchId { stream_id: batch.stream_id.clone(), sequence: batch.sequence });
        Self {
            id: id.unwrap_or_default(),
            batch_count: request.batch_count().into(),
            sample_count: batch.map_or(0, |batch| batch.sample_count()),
            start: *start,
            end: *end,
            span: Span::none(),
        }
    }
}

/// Why a connection ended.
struct Disconnect(String);

impl Disconnect {
    fn ended() -> Self {
        Self("the server ended the stream".to_owned())
    }
}

impl<E: std::error::Error> From<E> for Disconnect {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

/// Whether the server refused a batch because all its GPUs are another node's.
fn is_foreign(status: &tonic::Status) -> bool {
    status.code() == tonic::Code::PermissionDenied
        && status.get_details_error_info().is_some_and(|info| info.metadata.contains_key("gpu"))
}

/// Whether folding in one more batch would give a series too many samples to pack.
fn is_full(request: &v1::StreamSamplesRequest) -> bool {
    let batch_count = request.batch_count().max(1) as usize;
    let mut lengths = request.batch.iter().flat_map(|batch| &batch.series).map(|series| series.samples.len());
    lengths.any(|length| length + length / batch_count > SampleBlock::SAMPLES_MAX)
}

/// The collector's end of the StreamSamples call.
pub(crate) struct Uplink<'a> {
    spool: &'a Spool,
    servers: &'a Servers,
    backoff: Duration,
    /// The id of the last batch that the server is known to have stored.
    last_stored: Option<BatchId>,
    /// The ledger's position in the answer to `last_stored`.
    last_position: i64,
    /// A fold was refused, so the batches before this go one by one to find the culprit.
    singly_until: Mark,
    /// The GPUs whose samples the server set aside, as of its last answer.
    set_aside_gpus: Vec<String>,
    /// Whether an answer on this connection has said that the server reads packed series.
    may_pack: bool,
    pub(crate) delivered: Delivered,
}

impl<'a> Uplink<'a> {
    pub(crate) fn new(spool: &'a Spool, servers: &'a Servers) -> Self {
        let last_stored = spool.last_kept().map(|batch| Sent::from(&batch).id);
        Self {
            spool,
            servers,
            backoff: BACKOFF_MIN,
            last_stored,
            last_position: 0,
            singly_until: Mark::default(),
            set_aside_gpus: Vec::new(),
            may_pack: false,
            delivered: Delivered::default(),
        }
    }

    /// Returns once `finished` says that no more will be spooled, and all is answered.
    pub(crate) async fn deliver(&mut self, finished: &CancellationToken, stop: &CancellationToken) {
        while let Err(Disconnect(cause)) = self.run_connection(finished).await {
            let is_idle =
                || self.spool.read(self.spool.first_unanswered(), 1).is_ok_and(|batches| batches.is_empty());
            if finished.is_cancelled() && is_idle() {
                break;
            }

            let is_flushing = stop.is_cancelled();
            let pause = if is_flushing {
                FLUSH_RETRY_TIME
            } else {
                // The pause is random, so that a fleet does not come back all at once.
                rand::random_range(self.backoff / 2..=self.backoff)
            };
            tracing::warn!(server = self.servers.url(), cause, retry_in = ?pause, "samples stay in the spool for now");
            if self.servers.try_next() {
                self.backoff = BACKOFF_MAX.min(self.backoff * 2);
            }
            tokio::select! {
                () = sleep(pause) => {}
                () = stop.cancelled(), if !is_flushing => {}
            }
        }
        self.spool.release_all();
    }

    /// Connects, and sends batches until all are answered or the connection fails.
    async fn run_connection(&mut self, finished: &CancellationToken) -> Result<(), Disconnect> {
        // The next server may be of an earlier release.
        self.may_pack = false;
        let (requests, outgoing) = mpsc::channel(UNANSWERED_MAX);
        let connecting = async {
            let mut client = LedgerServiceClient::new(self.servers.link());
            Ok::<_, Disconnect>(client.stream_samples(ReceiverStream::new(outgoing)).await?.into_inner())
        };
        let mut answers = timeout(CONNECT_TIME, connecting).await??;
        tracing::info!(server = self.servers.url(), "connected");
        timeout(ANSWER_TIME, self.check_for_restore(&requests, &mut answers)).await??;

        let mut sent: VecDeque<Sent> = VecDeque::new();
        let mut next = self.spool.first_unanswered();
        let mut deadline = Instant::now();
        loop {
            let was_finished = finished.is_cancelled();
            if sent.is_empty() {
                deadline = Instant::now() + ANSWER_TIME;
            }
            if sent.len() <= UNANSWERED_MAX / 2 {
                next = self.send_from(next, &requests, &mut sent).await?;
            }
            if was_finished && sent.is_empty() {
                return Ok(());
            }
            tokio::select! {
                answer = answers.message() => {
                    let answer = match (answer, sent.front()) {
                        (Err(status), Some(refused)) if is_foreign(&status) => return self.set_aside(refused, &status),
                        (answer, _) => answer?.ok_or_else(Disconnect::ended)?,
                    };
                    self.settle(sent.pop_front(), answer)?;
                    deadline = Instant::now() + ANSWER_TIME;
                }
                () = sleep_until(deadline), if !sent.is_empty() => {
                    return Err(Disconnect("the server stopped answering".to_owned()));
                }
                () = self.spool.grown.notified() => {}
                () = finished.cancelled(), if !was_finished => {}
            }
        }
    }

    /// Sends the batches from `next` on, until too many are unanswered or none is left. Returns where it
    /// stopped.
    async fn send_from(
        &mut self,
        mut next: Mark,
        requests: &mpsc::Sender<v1::StreamSamplesRequest>,
        sent: &mut VecDeque<Sent>,
    ) -> Result<Mark, Disconnect> {
        while sent.len() < UNANSWERED_MAX
            && sent.iter().map(|request| request.sample_count).sum::<usize>() < UNANSWERED_SAMPLES_MAX
        {
            let batches = self.next_requests(next, UNANSWERED_MAX - sent.len())?;
            let Some(last) = batches.last() else { break };
            next = last.end;
            for mut batch in batches {
                let mut sending = Sent::from(&batch);
                if let Some(content) = batch.request.batch.as_mut().filter(|_| self.may_pack) {
                    content.series.iter_mut().for_each(pack_series);
                }
                sending.span = tracing::debug_span!(
                    "deliver",
                    otel.kind = "client",
                    stream = sending.id.stream_id,
                    sequence = sending.id.sequence,
                    samples = sending.sample_count
                );
                let traceparent = traces::traceparent(&sending.span);
                sent.push_back(sending);
                requests.send(v1::StreamSamplesRequest { traceparent, ..batch.request }).await?;
            }
        }
        Ok(next)
    }

    /// Reads the batches from `from` on into at most `count_max` requests, folding as many as it can into
    /// each.
    fn next_requests(&self, from: Mark, count_max: usize) -> Result<Vec<Spooled>, Disconnect> {
        let mut requests: Vec<Spooled> = Vec::new();
        let mut sample_count = 0;
        loop {
            let batches = self.spool.read(requests.last().map_or(from, |last| last.end), count_max)?;
            let is_last = batches.len() < count_max;
            for next in batches {
                if requests.last().is_some_and(|last| is_full(&last.request)) {
                    return Ok(requests);
                }
                sample_count += next.request.batch.as_ref().map_or(0, |batch| batch.sample_count().max(1));
                if let Some(last) = requests.last_mut()
                    && last.start >= self.singly_until
                    && let Some(batch) = &next.request.batch
                    && last.request.fold_in(batch)
                {
                    last.end = next.end;
                } else if requests.len() == count_max {
                    return Ok(requests);
                } else {
                    requests.push(next);
                }
            }
            if is_last || sample_count >= FOLDED_SAMPLES_MAX {
                return Ok(requests);
            }
        }
    }

    /// Rewinds the spool if the server lacks batches that it acknowledged, as it does after a restore.
    /// Batches are stored in order, so a server that has the last one has them all.
    async fn check_for_restore(
        &mut self,
        requests: &mpsc::Sender<v1::StreamSamplesRequest>,
        answers: &mut Streaming<v1::StreamSamplesResponse>,
    ) -> Result<(), Disconnect> {
        let Some(BatchId { stream_id, sequence }) = self.last_stored.clone() else { return Ok(()) };
        let batch = Some(v1::SampleBatch { stream_id, sequence, ..Default::default() });
        requests.send(v1::StreamSamplesRequest { batch, probe: true, ..Default::default() }).await?;
        let answer = answers.message().await?.ok_or_else(Disconnect::ended)?;
        self.may_pack = answer.takes_packed_series;
        if answer.outcome() != v1::BatchOutcome::Duplicate {
            tracing::warn!(
                "the server lacks samples that it had acknowledged; sending again all that is kept"
            );
            self.spool.rewind()?;
            self.last_stored = None;
            self.last_position = 0;
        }
        Ok(())
    }

    /// Deals with a batch that the server refused. Returns whether it was spooled again.
    ///
    /// A running machine that is cloned goes on with the original's stream. What it measures is
    /// new all the same, so it is spooled again under an id that follows from its content.
    fn rescue(&self, sent: &Sent, answer: &v1::StreamSamplesResponse) -> Result<bool, Disconnect> {
        let Some(Spooled { request, .. }) = self.spool.read(sent.start, 1)?.pop() else { return Ok(false) };
        if answer.outcome() == v1::BatchOutcome::Conflict
            && let Some(batch) = request.batch.clone()
        {
            let stream_id = format!("again-{}", hex::encode(&Sha256::digest(batch.encode_to_vec())[..16]));
            let stored = self.spool.append(v1::SampleBatch { stream_id, sequence: 0, ..batch });
            if matches!(stored, Ok(Stored::OnDisk)) {
                tracing::warn!(
                    "another collector uses this one's stream, as in a cloned machine; restart this one"
                );
                return Ok(true);
            }
        }
        let kept = match self.spool.keep_refused(&request) {
            Ok(()) => "see the spool's file \"refused\"".to_owned(),
            Err(error) => error.to_string(),
        };
        tracing::error!(cause = answer.message, "the server refused a batch; {kept}");
        Ok(false)
    }

    /// Moves a request of another node's GPUs out of the way. If it were sent again it would be refused
    /// again, and would hold up all that follows it.
    fn set_aside(&mut self, sent: &Sent, status: &tonic::Status) -> Result<(), Disconnect> {
        let batches = self.spool.read(sent.start, sent.batch_count.try_into()?)?;
        for batch in &batches {
            self.spool.keep_refused(&batch.request)?;
        }
        self.delivered.refused_count += sent.sample_count;
        self.spool.release(sent.end);
        self.backoff = BACKOFF_MIN;
        Err(Disconnect(format!("{}; the batch is in the spool's file \"refused\"", status.message())))
    }

    /// Acts on the answer to the oldest request, and releases its batches from the spool.
    fn settle(&mut self, sent: Option<Sent>, answer: v1::StreamSamplesResponse) -> Result<(), Disconnect> {
        let is_answered =
            |sent: &Sent| sent.id.stream_id == answer.stream_id && sent.id.sequence == answer.sequence;
        let Some(sent) = sent.filter(is_answered) else {
            return Err(Disconnect("the server answered another batch than the one that was due".to_owned()));
        };
        if answer.set_aside_gpus != self.set_aside_gpus && !answer.set_aside_gpus.is_empty() {
            let gpus = answer.set_aside_gpus.join(", ");
            tracing::error!(
                gpus,
                "the server has these GPUs on another node, and sets their samples aside; correct the inventory"
            );
        }
        self.may_pack = answer.takes_packed_series;
        self.delivered.has_set_aside |= !answer.set_aside_gpus.is_empty();
        self.set_aside_gpus.clone_from(&answer.set_aside_gpus);

        match answer.outcome() {
            v1::BatchOutcome::Accepted => {
                let repeated_batches = i64::from(answer.duplicate_batch_count).clamp(0, sent.batch_count);
                let repeated_count =
                    sent.sample_count * repeated_batches as usize / sent.batch_count as usize;
                self.delivered.accepted_count += sent.sample_count - repeated_count;
                self.delivered.duplicate_count += repeated_count;
            }
            v1::BatchOutcome::Duplicate => self.delivered.duplicate_count += sent.sample_count,
            v1::BatchOutcome::Conflict | v1::BatchOutcome::Invalid if sent.batch_count > 1 => {
                self.singly_until = sent.end;
                return Err(Disconnect("the server refused one of several batches".to_owned()));
            }
            v1::BatchOutcome::Conflict | v1::BatchOutcome::Invalid => {
                if !self.rescue(&sent, &answer)? {
                    self.delivered.refused_count += sent.sample_count;
                }
            }
            v1::BatchOutcome::Absent | v1::BatchOutcome::Unspecified => {
                return Err(Disconnect(
                    "the server's answer is not one that this collector knows".to_owned(),
                ));
            }
        }

        // A duplicate may have been stored long before, and would then vouch for nothing after it.
        if answer.outcome() == v1::BatchOutcome::Accepted || self.last_position < answer.position {
            let sequence = sent.id.sequence + sent.batch_count - 1;
            self.last_stored = Some(BatchId { stream_id: sent.id.stream_id, sequence });
            self.last_position = answer.position;
        }
        self.spool.release(sent.end);
        self.backoff = BACKOFF_MIN;
        Ok(())
    }
}
