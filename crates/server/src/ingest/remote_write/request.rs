//! Decodes a remote-write request, and sorts its points into those that are read and those that are not.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{GpuId, Instant, MINUTE, Millis};
use gpuledger_import::metrics::{Labels, Settings, Source, looks_like_utilization, number};
use prost::Message;
use rust_decimal::Decimal;

use super::{Refusal, bad, too_large};
use crate::transport::{PARTS_MAX, Shape};

const UNPACKED_BYTES_MAX: usize = 32 << 20;
/// The NaN with which Prometheus says that a series has ended.
const STALE_BITS: u64 = 0x7ff0_0000_0000_0002;
/// The first sample of a time stands, so a point from further ahead would hide the true ones.
const LEAD_MAX: Millis = 10 * MINUTE;
const CAVEATS_MAX: usize = 100;

/// The fields of Prometheus's `WriteRequest` that are read.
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

/// One series: what its labels say, and the time and value of each point.
pub(super) type Points = (Source, Vec<(Instant, Option<Decimal>)>);

/// What becomes of a point. Each is counted in the server's metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Recorded,
    OtherMetric,
    StaleMarker,
    Refused,
}

impl Fate {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::OtherMetric => "other_metric",
            Self::StaleMarker => "stale_marker",
            Self::Refused => "refused",
        }
    }
}

/// What became of a request's points, with the reasons why some were not recorded.
#[derive(Default)]
pub(super) struct Losses {
    pub(super) counts: BTreeMap<Fate, u64>,
    pub(super) caveats: Vec<Caveat>,
    /// The first refusal, which is the request's answer. The other series are stored all the same.
    pub(super) refusal: Option<Refusal>,
}

impl Losses {
    pub(super) fn count(&mut self, fate: Fate, point_count: usize) {
        *self.counts.entry(fate).or_default() += point_count as u64;
    }

    /// Keeps a caveat, unless it is a repeat or there are too many.
    fn note(&mut self, caveat: Caveat) {
        let is_same = |known: &Caveat| known.id == caveat.id && known.topic == caveat.topic;
        if self.caveats.len() < CAVEATS_MAX && !self.caveats.iter().any(is_same) {
            self.caveats.push(caveat);
        }
    }

    pub(super) fn refuse(&mut self, point_count: usize, status: StatusCode, caveat: Caveat) {
        self.count(Fate::Refused, point_count);
        self.refusal.get_or_insert((status, caveat.message.clone()));
        self.note(caveat);
    }

    /// Refuses points that are wrong in themselves. `key` is their GPU or metric, and the caveat is for the
    /// day of `time`.
    pub(super) fn refuse_as_bad(
        &mut self,
        point_count: usize,
        key: &str,
        time: Instant,
        problem: &dyn std::fmt::Display,
    ) {
        let message = format!("Remote-write refused points of {key}: {problem}. Then backfill that time.");
        let caveat = Caveat::daily(CaveatKind::LeftOut, "refused_points", key, time, message);
        self.refuse(point_count, StatusCode::BAD_REQUEST, caveat);
    }
}

/// A request's usable points by GPU, and what became of the others.
#[derive(Default)]
pub(super) struct Sorted {
    pub(super) by_gpu: BTreeMap<GpuId, Vec<Points>>,
    pub(super) losses: Losses,
}

impl Sorted {
    pub(super) fn of(body: &[u8], settings: &Settings, now: Instant) -> Result<Self, Refusal> {
        if snap::raw::decompress_len(body).map_err(bad)? > UNPACKED_BYTES_MAX {
            return Err(too_large("it unpacks to over 32 MiB"));
        }
        let unpacked = snap::raw::Decoder::new().decompress_vec(body).map_err(bad)?;

        // Field 1 of the request holds its series, and fields 1 and 2 of a series hold its labels and points.
        let series = Shape(vec![None, Some(Shape(Vec::new())), Some(Shape(Vec::new()))]);
        if Shape(vec![None, Some(series)]).has_too_many_parts(&unpacked) {
            return Err(too_large(&format!("it has over {PARTS_MAX} series, labels and points")));
        }

        let mut sorted = Self::default();
        for TimeSeries { labels, points } in WriteRequest::decode(unpacked.as_slice()).map_err(bad)?.series {
            sorted.add(&labels, points, settings, now);
        }
        Ok(sorted)
    }

    fn add(&mut self, labels: &Labels, mut points: Vec<Point>, settings: &Settings, now: Instant) {
        let losses = &mut self.losses;
        let point_count = points.len();
        let name = labels.get("__name__").map_or("", String::as_str);
        let first_time = points.first().and_then(|point| Instant::from_millis(point.time_ms).ok());
        let first_time = first_time.map_or(now, |time| time.min(now));

        let source = if name.is_empty() { Ok(None) } else { Source::of(labels, settings) };
        let source = match source {
            Ok(Some(source)) => source,
            Ok(None) => {
                if looks_like_utilization(name) {
                    losses.note(unknown_metric_caveat(name, first_time));
                }
                losses.count(Fate::OtherMetric, point_count);
                return;
            }
            Err(invalid) => {
                losses.refuse_as_bad(point_count, name, first_time, &invalid);
                return;
            }
        };

        // Stale markers are dropped. A marker ends only one series, and a GPU has a new series with each pod.
        points.retain(|point| point.value.to_bits() != STALE_BITS);
        losses.count(Fate::StaleMarker, point_count - points.len());

        let mut timely = Vec::new();
        for point in points {
            match Instant::from_millis(point.time_ms) {
                Ok(time) if time <= now + LEAD_MAX => {
                    timely.push((time, number(&format!("{:.6}", point.value))))
                }
                _ => {
                    let problem = "their time is over 10 minutes ahead of the server's, or before 1970; correct the clock that is wrong";
                    losses.refuse_as_bad(1, source.gpu().as_str(), now, &problem);
                }
            }
        }
        if !timely.is_empty() {
            self.by_gpu.entry(source.gpu().clone()).or_default().push((source, timely));
        }
    }
}

fn unknown_metric_caveat(name: &str, time: Instant) -> Caveat {
    let message = format!(
        "Remote-write does not read the metric {name}. If it is a GPU's utilization, add it with --metrics-table."
    );
    Caveat::daily(CaveatKind::LeftOut, "unknown_metric", name, time, message)
}
