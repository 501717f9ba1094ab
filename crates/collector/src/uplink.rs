//! Sends what is in the spool, and reconnects for as long as it takes.

use std::collections::VecDeque;
use std::time::Duration;

use gpuledger_api::v1;
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

use crate::Result;
use crate::spool::{Mark, Spool, Spooled};

const UNANSWERED_MAX: usize = 64;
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
    /// Nothing is left to send.
    pub is_complete: bool,
}

struct Sent {
    id: (String, i64),
    sample_count: usize,
    start: Mark,
    end: Mark,
}

impl From<&Spooled> for Sent {
    fn from(Spooled { request, start, end }: &Spooled) -> Self {
        let (id, sample_count) = (request.batch.as_ref())
            .map(|batch| ((batch.stream_id.clone(), batch.sequence), batch.sample_count()))
            .unwrap_or_default();
        Self { id, sample_count, start: *start, end: *end }
    }
}

/// Why a connection ended.
struct Lost(String);

impl<E: std::error::Error> From<E> for Lost {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

pub(crate) struct Uplink<'a> {
    spool: &'a Spool,
    server: &'a Endpoint,
    backoff: Duration,
    pub(crate) delivered: Delivered,
}

impl<'a> Uplink<'a> {
    pub(crate) fn new(spool: &'a Spool, server: &'a Endpoint) -> Self {
        Self { spool, server, backoff: BACKOFF_MIN, delivered: Delivered::default() }
    }

    /// Returns once `finished` says that no more will be spooled, and all is answered.
    pub(crate) async fn deliver(
        &mut self,
        finished: &CancellationToken,
        stop: &CancellationToken,
    ) -> Result<()> {
        while !(finished.is_cancelled() && self.spool.read(self.spool.first_unanswered(), 1)?.is_empty()) {
            let Err(Lost(cause)) = self.converse(finished).await else { break };
            // Spread out, so that a fleet does not come back all at once.
            let is_flushing = stop.is_cancelled();
            let pause = if is_flushing {
                FLUSH_RETRY_TIME
            } else {
                rand::random_range(self.backoff / 2..=self.backoff)
            };
            tracing::warn!(server = %self.server.uri(), cause, retry_in = ?pause, "samples stay in the spool for now");
            self.backoff = BACKOFF_MAX.min(self.backoff * 2);
            tokio::select! {
                () = sleep(pause) => {}
                () = stop.cancelled(), if !is_flushing => {}
            }
        }
        self.spool.release_all();
        Ok(())
    }

    async fn converse(&mut self, finished: &CancellationToken) -> std::result::Result<(), Lost> {
        let (requests, outgoing) = mpsc::channel(UNANSWERED_MAX);
        let connecting = async {
            let mut client = LedgerServiceClient::new(self.server.connect().await?);
            Ok::<_, Lost>(client.stream_samples(ReceiverStream::new(outgoing)).await?.into_inner())
        };
        let mut answers = timeout(CONNECT_TIME, connecting).await??;
        tracing::info!(server = %self.server.uri(), "connected");
        let mut sent: VecDeque<Sent> = VecDeque::new();
        let mut next = self.spool.first_unanswered();
        let mut deadline = Instant::now();
        loop {
            let was_finished = finished.is_cancelled();
            if sent.is_empty() {
                deadline = Instant::now() + ANSWER_TIME;
            }
            if sent.len() <= UNANSWERED_MAX / 2 {
                for batch in self.spool.read(next, UNANSWERED_MAX - sent.len())? {
                    next = batch.end;
                    sent.push_back((&batch).into());
                    requests.send(batch.request).await?;
                }
            }
            if was_finished && sent.is_empty() {
                return Ok(());
            }
            tokio::select! {
                answer = answers.message() => {
                    let answer = answer?.ok_or_else(|| Lost("the server ended the stream".to_owned()))?;
                    self.settle(sent.pop_front(), answer)?;
                    deadline = Instant::now() + ANSWER_TIME;
                }
                () = sleep_until(deadline), if !sent.is_empty() => {
                    return Err(Lost("the server stopped answering".to_owned()));
                }
                () = self.spool.grown.notified() => {}
                () = finished.cancelled(), if !was_finished => {}
            }
        }
    }

    fn settle(
        &mut self,
        sent: Option<Sent>,
        answer: v1::StreamSamplesResponse,
    ) -> std::result::Result<(), Lost> {
        let Some(sent) = sent.filter(|sent| (&sent.id.0, sent.id.1) == (&answer.stream_id, answer.sequence))
        else {
            return Err(Lost("the server answered another batch than the one that was due".to_owned()));
        };
        *match answer.outcome() {
            v1::BatchOutcome::Accepted => &mut self.delivered.accepted_count,
            v1::BatchOutcome::Duplicate => &mut self.delivered.duplicate_count,
            v1::BatchOutcome::Conflict | v1::BatchOutcome::Invalid => {
                tracing::error!(
                    cause = answer.message,
                    "the server refused a batch; see the spool's file \"refused\""
                );
                self.spool.keep_refused(sent.start)?;
                &mut self.delivered.refused_count
            }
            v1::BatchOutcome::Unspecified => {
                return Err(Lost("the server's answer is not one that this collector knows".to_owned()));
            }
        } += sent.sample_count;
        self.spool.release(sent.end);
        self.backoff = BACKOFF_MIN;
        Ok(())
    }
}
