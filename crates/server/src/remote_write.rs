//! Prometheus remote-write 1.0: dcgm-exporter's utilization becomes samples.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use gpuledger_api::{BATCH_SAMPLES_MAX, v1};
use gpuledger_core::{GpuId, Instant, MINUTE, Method, Millis, Sample, Series, Span, Utilization};
use gpuledger_import::INTERVALS_BRIDGED;
use gpuledger_import::dcgm::Gauge;
use prost::Message;
use tokio::sync::Mutex;
use tonic::Code;

use crate::access::Caller;
use crate::inbound::{PARTS_MAX, Room, Shape, Unread};
use crate::ingest::Ingest;

pub(crate) const PATH: &str = "/api/v1/write";
const UNPACKED_BYTES_MAX: usize = 32 << 20;
/// The NaN with which Prometheus says that a series has ended.
const STALE_BITS: u64 = 0x7ff0_0000_0000_0002;
/// As Prometheus looks back.
const GAP_MAX: Millis = 5 * MINUTE;
const DEVICES_MAX: usize = 2_000_000;
const SERIES_PER_BATCH_MAX: usize = 200;

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(btree_map = "string, string", tag = "1")]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    points: Vec<Point>,
}

#[derive(Message)]
struct Point {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    time_ms: i64,
}

/// A device's latest point that is on disk, and the time between its points.
type Last = (Instant, Option<Millis>);
/// A device's description, and its points.
type Gathered = BTreeMap<GpuId, (Series, BTreeMap<Instant, Option<Utilization>>)>;
type Refusal = (StatusCode, String);

pub(crate) struct Receiver {
    ingest: Ingest,
    room: Room,
    stream_id: String,
    /// With the last sequence number. Held until a request is on disk, so that its retry adds nothing.
    known: Mutex<(HashMap<GpuId, Last>, i64)>,
}

fn bad(problem: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, problem.to_string())
}

fn too_large(problem: &str) -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("{problem}; lower max_samples_per_send"))
}

/// Also gives the first fault among the series, which does not cost the others their points.
fn gather(body: &[u8]) -> Result<(Gathered, Option<Refusal>), Refusal> {
    if snap::raw::decompress_len(body).map_err(bad)? > UNPACKED_BYTES_MAX {
        return Err(too_large("it unpacks to over 32 MiB"));
    }
    let unpacked = snap::raw::Decoder::new().decompress_vec(body).map_err(bad)?;
    let series = Shape(vec![None, Some(Shape(Vec::new())), Some(Shape(Vec::new()))]);
    if Shape(vec![None, Some(series)]).has_too_many_parts(&unpacked) {
        return Err(too_large(&format!("it has over {PARTS_MAX} series, labels and points")));
    }
    let (mut all, mut fault) = (Gathered::new(), None);
    for series in WriteRequest::decode(unpacked.as_slice()).map_err(bad)?.series {
        let gauge = Gauge::of(&series.labels).map_err(|invalid| _ = fault.get_or_insert(bad(invalid)));
        let Ok(Some(gauge)) = gauge else { continue };
        let device = gauge.instance.as_ref().unwrap_or(&gauge.board);
        let (_, points) = all.entry(device.gpu.clone()).or_insert_with(|| (device.clone(), BTreeMap::new()));
        // A marker ends one series, and a GPU has a new one with each pod.
        for point in series.points.iter().filter(|point| point.value.to_bits() != STALE_BITS) {
            match Instant::from_millis(point.time_ms) {
                Ok(time) => {
                    _ = points.entry(time).or_insert(gauge.utilization(&format!("{:.6}", point.value)))
                }
                Err(invalid) => _ = fault.get_or_insert(bad(invalid)),
            }
        }
    }
    Ok((all, fault))
}

/// A point covers the time since the one before it or, after a gap, one usual interval.
fn samples(points: BTreeMap<Instant, Option<Utilization>>, last: &mut Option<Last>) -> Vec<Sample> {
    let sample = |(time, utilization)| {
        let (since, usual) = *last.get_or_insert((time, None));
        let gap = Some(time - since).filter(|gap| *gap > 0)?;
        let is_usual = gap <= GAP_MAX && usual.is_none_or(|usual| gap <= INTERVALS_BRIDGED * usual);
        // Doubling lets it follow a scrape interval that has been made longer.
        *last = Some((time, if is_usual { Some(gap) } else { usual.map(|usual| (2 * usual).min(GAP_MAX)) }));
        let length = if is_usual { gap } else { usual? };
        Some(Sample {
            method: Method::PointReading,
            ..Sample::new(Span::new(time + -length.min(gap), time), utilization)
        })
    };
    points.into_iter().filter_map(sample).collect()
}

impl Receiver {
    pub(crate) fn new(ingest: Ingest) -> Arc<Self> {
        let stream_id = format!("prometheus-{}", hex::encode(rand::random::<[u8; 8]>()));
        Arc::new(Self { ingest, room: Room::default(), stream_id, known: Mutex::default() })
    }

    async fn store(&self, caller: &Caller, all: Gathered) -> Result<(), Refusal> {
        let (mut known, mut advanced, mut series) = (self.known.lock().await, Vec::new(), Vec::new());
        for (gpu, (description, points)) in all {
            let mut last = known.0.get(&gpu).copied();
            let part = |samples: &[Sample]| {
                v1::Series::from(&Series { samples: samples.to_vec(), ..description.clone() })
            };
            series.extend(
                samples(points, &mut last).chunks(BATCH_SAMPLES_MAX / SERIES_PER_BATCH_MAX).map(part),
            );
            advanced.extend(last.map(|last| (gpu, last)));
        }
        for series in series.chunks(SERIES_PER_BATCH_MAX) {
            known.1 += 1;
            let batch = v1::SampleBatch {
                stream_id: self.stream_id.clone(),
                sequence: known.1,
                series: series.to_vec(),
                census: None,
            };
            // Prometheus tries again after a 5xx, and never after a 4xx.
            let answer = self.ingest.store(caller, batch).await.map_err(|status| match status.code() {
                Code::PermissionDenied | Code::Unauthenticated => {
                    (StatusCode::FORBIDDEN, status.message().to_owned())
                }
                _ => (StatusCode::SERVICE_UNAVAILABLE, status.message().to_owned()),
            })?;
            if answer.outcome() != v1::BatchOutcome::Accepted {
                return Err(bad(answer.message));
            }
        }
        if known.0.len() > DEVICES_MAX {
            known.0.clear();
        }
        known.0.extend(advanced);
        Ok(())
    }

    async fn receive(self: Arc<Self>, request: Request) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        if !header(CONTENT_TYPE).starts_with("application/x-protobuf")
            || header(CONTENT_TYPE).contains(".v2.")
            || header(CONTENT_ENCODING) != "snappy"
        {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send prometheus.WriteRequest, packed with snappy".to_owned(),
            ));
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
        let failed = |error: tokio::task::JoinError| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        let (all, fault) = tokio::task::spawn_blocking(move || gather(&body)).await.map_err(failed)??;
        // It goes on if Prometheus hangs up, so that what is on disk is remembered.
        let storing = async move {
            let _keeps_its_room = message;
            self.store(&caller, all).await
        };
        tokio::spawn(storing).await.map_err(failed)??;
        fault.map_or(Ok(()), Err)
    }
}

pub(crate) async fn answer(State(receiver): State<Arc<Receiver>>, request: Request) -> Response {
    receiver.receive(request).await.map(|()| StatusCode::NO_CONTENT).into_response()
}
