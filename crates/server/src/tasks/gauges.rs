//! The metrics that are worked out when they are read, and the page that shows them all.

use std::sync::{Arc, Weak};
use std::time::Instant as Moment;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use gpuledger_api::clock;
use gpuledger_api::fields::instant;
use gpuledger_core::{DAY, MINUTE, Millis, Span, exact};
use gpuledger_ledger::catching;
use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;
use parking_lot::Mutex;
use prometheus::{Registry, TextEncoder};

use crate::failure::Answer;
use crate::ingest::CollectorCensus;
use crate::lookup::snapshot;
use crate::meters::{METERS, meter};
use crate::rpc::Shared;

pub(crate) const METRICS_PATH: &str = "/metrics";

/// Coverage is measured over this much time, which ends [`DELIVERY_TIME`] ago.
const COVERAGE_TIME: Millis = 5 * MINUTE;

/// How long a sample may take to arrive.
const DELIVERY_TIME: Millis = MINUTE;

/// A token counts as expiring for this long before it expires.
const EXPIRY_NOTICE: Millis = 14 * DAY;

/// A survey of the fleet is not repeated for this many times as long as it took.
const REST_FACTOR: u32 = 100;

/// The figures that take a pass over the whole fleet.
#[derive(Clone, Copy, Default)]
struct Survey {
    census: CollectorCensus,
    coverage: Option<f64>,
}

impl Survey {
    fn take(shared: &Shared) -> Option<Self> {
        let snapshot = snapshot(&shared.ledger, None).ok()?;
        let end = clock::now() + -DELIVERY_TIME;
        let coverage = match snapshot.reconciler().sampled_hours(Span::new(end + -COVERAGE_TIME, end)) {
            Ok((sampled, all)) if all > exact::zero() => exact::print(&(sampled / all), 6).parse().ok(),
            _ => None,
        };
        Some(Self { census: shared.collectors.census(&snapshot), coverage })
    }
}

/// Shares one survey among the gauges that show its figures.
#[derive(Clone)]
struct SurveyCache {
    shared: Weak<Shared>,
    latest: Arc<Mutex<CachedSurvey>>,
}

struct CachedSurvey {
    survey: Survey,
    expiry: Moment,
}

impl SurveyCache {
    fn new(shared: &Arc<Shared>) -> Self {
        let expired = CachedSurvey { survey: Survey::default(), expiry: Moment::now() };
        Self { shared: Arc::downgrade(shared), latest: Arc::new(Mutex::new(expired)) }
    }

    /// Of several servers, only the leader gets heartbeats.
    fn census(&self, shared: &Shared) -> Option<CollectorCensus> {
        shared.ledger.takes_writes().then(|| self.get()).flatten().map(|survey| survey.census)
    }

    /// The latest survey, or a new one if that has expired. `None` if a new one cannot be taken.
    fn get(&self) -> Option<Survey> {
        let mut latest = self.latest.lock();
        let started = Moment::now();
        if latest.expiry <= started {
            let shared = self.shared.upgrade()?;
            let survey = catching(|| Answer::Ok(Survey::take(&shared))).ok()??;
            *latest = CachedSurvey { survey, expiry: started + started.elapsed() * REST_FACTOR };
        }
        Some(latest.survey)
    }
}

/// Registers the gauges. They are worked out when they are read, and do not keep the ledger open.
pub(crate) fn register_gauges(shared: &Arc<Shared>) {
    METERS.start_at_zero();
    register_ledger_gauges(shared);
    register_fleet_gauges(shared);
}

/// Registers the gauges that are one number each, and are cheap to read.
fn register_ledger_gauges(shared: &Arc<Shared>) {
    let register = |name, unit, about, read: fn(&Shared) -> Option<u64>| {
        register_gauge(shared, name, unit, about, move |shared, gauge| {
            if let Some(value) = read(shared) {
                gauge.observe(value, &[]);
            }
        });
    };
    register("gpuledger.disk.available", "By", "Room left on the ledger's disk", |shared| {
        disk(shared).map(|disk| disk.f_bavail * disk.f_frsize)
    });
    register("gpuledger.disk.size", "By", "The size of the ledger's disk", |shared| {
        disk(shared).map(|disk| disk.f_blocks * disk.f_frsize)
    });
    register("gpuledger.held", "", "1 while a restored ledger waits to be resumed", |shared| {
        Some(shared.ledger.is_held().into())
    });
    register("gpuledger.damaged", "", "1 once the journal is found to be damaged", |shared| {
        Some(shared.ledger.is_damaged().into())
    });
    register("gpuledger.statement.number", "", "The last statement issued", |shared| {
        shared.ledger.last_number_at(shared.ledger.position()).try_into().ok()
    });
    register("gpuledger.tokens.expiring", "", "Tokens that work now and will not in 14 days", |shared| {
        Some(expiring_count(shared))
    });
}

/// Registers the gauges that show a [`Survey`].
fn register_fleet_gauges(shared: &Arc<Shared>) {
    let surveys = SurveyCache::new(shared);

    let for_states = surveys.clone();
    let about = "Nodes by the state of their collectors";
    register_gauge(shared, "gpuledger.collectors", "", about, move |shared, gauge| {
        let Some(census) = for_states.census(shared) else { return };
        gauge.observe(census.reporting_count, &[KeyValue::new("state", "reporting")]);
        gauge.observe(census.silent_count, &[KeyValue::new("state", "silent")]);
        gauge.observe(census.skewed_count, &[KeyValue::new("state", "skewed")]);
    });

    let for_backlog = surveys.clone();
    let about = "What waits in all collectors' spools, as last reported";
    register_gauge(shared, "gpuledger.backlog", "By", about, move |shared, gauge| {
        if let Some(census) = for_backlog.census(shared) {
            gauge.observe(census.backlog_bytes, &[]);
        }
    });

    meter()
        .f64_observable_gauge("gpuledger.coverage")
        .with_unit("1")
        .with_description("The part of recent GPU time in service that samples cover")
        .with_callback(move |gauge| {
            if let Some(coverage) = surveys.get().and_then(|survey| survey.coverage) {
                gauge.observe(coverage, &[]);
            }
        })
        .build();
}

/// Registers a gauge of whole numbers. `observe` is called at each read, for as long as the server lasts.
fn register_gauge(
    shared: &Arc<Shared>,
    name: &'static str,
    unit: &'static str,
    about: &'static str,
    observe: impl Fn(&Shared, &dyn AsyncInstrument<u64>) + Send + Sync + 'static,
) {
    let shared = Arc::downgrade(shared);
    meter()
        .u64_observable_gauge(name)
        .with_unit(unit)
        .with_description(about)
        .with_callback(move |gauge| {
            if let Some(shared) = shared.upgrade() {
                observe(&shared, gauge);
            }
        })
        .build();
}

/// The number of tokens that work now, and expire within [`EXPIRY_NOTICE`].
fn expiring_count(shared: &Shared) -> u64 {
    let soon = Span::new(clock::now(), clock::now() + EXPIRY_NOTICE);
    shared.ledger.admin_state(|admin| {
        let tokens = admin.tokens.values().filter_map(|stored| stored.token.as_ref());
        let unrevoked = tokens.filter(|token| token.revoke_time.is_none());
        let expiring =
            unrevoked.filter(|token| instant("", token.expire_time).is_ok_and(|end| soon.contains(end)));
        expiring.count() as u64
    })
}

fn disk(shared: &Shared) -> Option<rustix::fs::StatVfs> {
    rustix::fs::statvfs(shared.ledger.root()).ok()
}

pub(crate) async fn metrics_page(State(registry): State<Registry>) -> Response {
    match tokio::task::spawn_blocking(move || TextEncoder::new().encode_to_string(&registry.gather())).await {
        Ok(Ok(text)) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
