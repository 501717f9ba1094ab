//! Receives Prometheus remote-write 1.0, and reads its points as a backfill would. An answer of 204 means
//! that the whole request is on disk.

mod boards;
mod request;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use gpuledger_api::{BATCH_SAMPLES_MAX, clock, v1};
use gpuledger_core::Series;
use gpuledger_core::facts::Fact;
use gpuledger_import::metrics::{Settings, Yield};
use gpuledger_ledger::{Ledger, Write};
use tokio::sync::Mutex;
use tonic::{Code, Status};

use self::boards::Boards;
use self::request::{Losses, Sorted};
use super::queue::Ingest;
use crate::access::Caller;
use crate::blocking::blocking;
use crate::lookup::snapshot;
use crate::meters::METERS;
use crate::transport::{ByteBudget, Unread};

pub(crate) const REMOTE_WRITE_PATH: &str = "/api/v1/write";
/// Who is recorded as the actor, where no token says.
const ACTOR: &str = "prometheus";
/// This is well within the limit on a batch's series.
const SERIES_PER_BATCH_MAX: usize = 5000;

/// The status and text of an answer that is not a success.
type Refusal = (StatusCode, String);

/// The state of the remote-write endpoint.
pub(crate) struct RemoteWrite {
    ledger: Arc<Ledger>,
    ingest: Ingest,
    settings: Settings,
    room: ByteBudget,
    /// The samples are stored as one stream, whose id is new at each start of the server.
    stream_id: String,
    /// The lock is held until a request is on disk, so that requests take turns.
    progress: Arc<Mutex<Progress>>,
}

/// What each request leaves for the next.
#[derive(Default)]
struct Progress {
    boards: Boards,
    last_sequence: i64,
}

fn bad(problem: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, problem.to_string())
}

fn too_large(problem: &str) -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("{problem}; lower max_samples_per_send"))
}

/// Chooses the HTTP status for a failure. Prometheus tries again after a 5xx, and never after a 4xx.
fn refusal_of(failure: impl Into<Status>) -> Refusal {
    let status: Status = failure.into();
    let code = match status.code() {
        Code::PermissionDenied | Code::Unauthenticated => StatusCode::FORBIDDEN,
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (code, status.message().to_owned())
}

/// Whether the headers are those of remote-write 1.0.
fn is_supported(headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    header(CONTENT_TYPE).starts_with("application/x-protobuf")
        && !header(CONTENT_TYPE).contains(".v2.")
        && header(CONTENT_ENCODING) == "snappy"
}

/// Divides the series, in order, into batches that are within the limits on one.
fn into_batches(all: Vec<Series>) -> Vec<Vec<v1::Series>> {
    let mut batches: Vec<Vec<v1::Series>> = Vec::new();
    let mut sample_count = 0;
    for series in all {
        sample_count += series.samples.len();
        match batches.last_mut() {
            Some(last) if sample_count <= BATCH_SAMPLES_MAX && last.len() < SERIES_PER_BATCH_MAX => {
                last.push((&series).into())
            }
            _ => {
                sample_count = series.samples.len();
                batches.push(vec![(&series).into()]);
            }
        }
    }
    batches
}

impl RemoteWrite {
    pub(crate) fn new(ledger: Arc<Ledger>, ingest: Ingest, settings: Settings) -> Arc<Self> {
        let stream_id = format!("prometheus-{}", hex::encode(rand::random::<[u8; 8]>()));
        Arc::new(Self {
            ledger,
            ingest,
            settings,
            room: ByteBudget::default(),
            stream_id,
            progress: Arc::default(),
        })
    }

    /// Stores a request's samples, and then its caveats, incidents and pods.
    async fn store(self: Arc<Self>, caller: Caller, sorted: Sorted) -> Result<Losses, Refusal> {
        let Sorted { by_gpu, mut losses } = sorted;
        let mut progress = self.progress.clone().lock_owned().await;
        let reader = caller.clone();
        let read = move |receiver: &Self| {
            let snapshot = snapshot(&receiver.ledger, None)?;
            let reading =
                progress.boards.read(by_gpu, &snapshot, &reader, &receiver.settings, &mut losses)?;
            Ok((progress, reading, losses))
        };
        let (mut progress, mut reading, mut losses) = blocking(&self, read).await.map_err(refusal_of)?;

        let mut write = Write { actor: caller.name().unwrap_or(ACTOR).to_owned(), ..Write::default() };
        let mut all_series = Vec::new();
        let mut caveats = std::mem::take(&mut losses.caveats);
        for Yield { series, sightings, facts, .. } in reading.found.drain(..) {
            all_series.extend(series);
            write.sightings.extend(sightings);
            for fact in facts {
                match fact {
                    Fact::Caveat(caveat) => caveats.push(caveat),
                    incident => write.changes.push(incident.into()),
                }
            }
        }

        // Samples come first, since they register the instances that pods hold.
        for series in into_batches(all_series) {
            progress.last_sequence += 1;
            let batch = v1::SampleBatch {
                stream_id: self.stream_id.clone(),
                sequence: progress.last_sequence,
                series,
                ..Default::default()
            };
            let answer = self.ingest.store(&caller, batch).await.map_err(refusal_of)?;
            if answer.outcome() != v1::BatchOutcome::Accepted {
                return Err(bad(answer.message));
            }
        }

        if !(caveats.is_empty() && write.changes.is_empty() && write.sightings.is_empty()) {
            let record = move |ledger: &Ledger| {
                ledger.add_caveats(&caveats, (&write.actor, clock::now()))?;
                Ok(ledger.write(write, clock::now())?)
            };
            blocking(&self.ledger, record).await.map_err(refusal_of)?;
        }
        progress.boards.keep(reading, clock::now());
        Ok(losses)
    }

    async fn receive(self: Arc<Self>, request: Request) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        if !is_supported(&head.headers) {
            let remedy = "send prometheus.WriteRequest, packed with snappy";
            return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, remedy.to_owned()));
        }
        let caller =
            head.extensions.get::<Caller>().cloned().ok_or_else(|| bad("the call did not pass the gate"))?;

        let message = self.room.read(body).await.map_err(|unread| match unread {
            Unread::TooLong => too_large("it is cut short or over 16 MiB"),
            Unread::Stalled => {
                (StatusCode::GATEWAY_TIMEOUT, "it stalled on its way; send it again".to_owned())
            }
        })?;
        let body = message.bytes.clone();
        let sort = move |receiver: &Self| Ok(Sorted::of(&body, &receiver.settings, clock::now()));
        let sorted = blocking(&self, sort).await.map_err(refusal_of)??;

        // The task goes on if Prometheus hangs up, so that what is on disk is remembered.
        let storing = async move {
            let _keeps_its_room = message;
            self.store(caller, sorted).await
        };
        let failed = |error: tokio::task::JoinError| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        let losses = tokio::spawn(storing).await.map_err(failed)??;

        for (fate, count) in &losses.counts {
            METERS.count_points(fate.label(), *count);
        }
        losses.refusal.map_or(Ok(()), Err)
    }
}

pub(crate) async fn receive_remote_write(
    State(receiver): State<Arc<RemoteWrite>>,
    request: Request,
) -> Response {
    receiver.receive(request).await.map(|()| StatusCode::NO_CONTENT).into_response()
}
