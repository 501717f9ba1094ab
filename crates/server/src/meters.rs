//! The server's metrics, for OTLP and for `/metrics`. No label has a value that a caller chose.

use std::sync::{Arc, LazyLock};
use std::time::Instant as Moment;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use gpuledger_api::fields::instant;
use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, MINUTE, Millis, Span, exact};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Counter, Gauge, Histogram, Meter};
use parking_lot::Mutex;
use prometheus::{Registry, TextEncoder};

use crate::collectors::Census;
use crate::paging::snapshot;
use crate::service::Shared;

pub(crate) const PATH: &str = "/metrics";
/// Coverage is of this much time, which ends as long ago as a sample may take to arrive.
const COVERAGE_TIME: Millis = 5 * MINUTE;
const DELIVERY_TIME: Millis = MINUTE;
const EXPIRY_NOTICE: Millis = 14 * DAY;
/// A survey of the fleet is not repeated for this many times as long as it took.
const REST_FACTOR: u32 = 100;
const OUTCOMES: [(v1::BatchOutcome, &str); 4] = [
    (v1::BatchOutcome::Accepted, "accepted"),
    (v1::BatchOutcome::Duplicate, "duplicate"),
    (v1::BatchOutcome::Conflict, "conflict"),
    (v1::BatchOutcome::Invalid, "invalid"),
];

pub(crate) struct Meters {
    samples: Counter<u64>,
    points: Counter<u64>,
    pub(crate) lag: Histogram<f64>,
    pub(crate) sync_time: Histogram<f64>,
    pub(crate) sync_failures: Counter<u64>,
    pub(crate) backup_time: Gauge<i64>,
    pub(crate) backup_failures: Counter<u64>,
}

fn meter() -> Meter {
    opentelemetry::global::meter("gpuledger")
}

pub(crate) static METERS: LazyLock<Meters> = LazyLock::new(|| {
    let counter =
        |name: &'static str, about: &'static str| meter().u64_counter(name).with_description(about).build();
    let seconds = |name: &'static str, about: &'static str, bounds: &[f64]| {
        meter()
            .f64_histogram(name)
            .with_description(about)
            .with_unit("s")
            .with_boundaries(bounds.to_vec())
            .build()
    };
    Meters {
        samples: counter("gpuledger.ingest.samples", "Streamed samples, by the answer to their batch"),
        points: counter(
            "gpuledger.remote_write.points",
            "Points that remote-write was sent, by what became of them",
        ),
        lag: seconds(
            "gpuledger.ingest.lag",
            "From the end of a batch's newest sample until it is on disk",
            &[1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 21_600.0, 86_400.0],
        ),
        sync_time: seconds(
            "gpuledger.sync.duration",
            "The time to write and sync a group of batches",
            &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0],
        ),
        sync_failures: counter("gpuledger.sync.failures", "Groups of batches that could not be stored"),
        backup_time: meter()
            .i64_gauge("gpuledger.backup.timestamp")
            .with_description("When the last good backup began, or 0")
            .with_unit("s")
            .build(),
        backup_failures: counter("gpuledger.backup.failures", "Backups and moves to the archive that failed"),
    }
});

impl Meters {
    pub(crate) fn count_points(&self, outcome: &'static str, count: u64) {
        self.points.add(count, &[KeyValue::new("outcome", outcome)]);
    }

    pub(crate) fn count(&self, outcome: v1::BatchOutcome, sample_count: usize) {
        if let Some((_, word)) = OUTCOMES.iter().find(|it| it.0 == outcome) {
            self.samples.add(sample_count as u64, &[KeyValue::new("outcome", *word)]);
        }
    }
}

type Reading = Box<dyn Fn(&Shared, &dyn AsyncInstrument<u64>) + Send + Sync>;

/// What takes a pass over the whole fleet.
#[derive(Clone, Copy, Default)]
struct Survey {
    census: Census,
    coverage: Option<f64>,
}

impl Survey {
    fn take(shared: &Shared) -> Option<Self> {
        let (snapshot, end) = (snapshot(&shared.ledger, None).ok()?, clock::now() + -DELIVERY_TIME);
        let hours = snapshot.reconciler().sampled_hours(Span::new(end + -COVERAGE_TIME, end)).ok();
        let coverage = hours
            .filter(|(_, all)| *all > exact::zero())
            .and_then(|(sampled, all)| exact::print(&(sampled / all), 6).parse().ok());
        Some(Self { census: shared.collectors.census(&snapshot), coverage })
    }
}

/// Registers the gauges. They are worked out when they are read, and do not keep the ledger open.
pub(crate) fn watch(shared: &Arc<Shared>) {
    // A counter that first shows with a value above 0 has no increase to alert on.
    OUTCOMES.iter().for_each(|(outcome, _)| METERS.count(*outcome, 0));
    METERS.sync_failures.add(0, &[]);
    let (weak, last) = (Arc::downgrade(shared), Arc::new(Mutex::new((Moment::now(), Survey::default()))));
    let survey = move || {
        let (mut last, started) = (last.lock(), Moment::now());
        if last.0 <= started {
            let survey = Survey::take(&*weak.upgrade()?)?;
            *last = (started + started.elapsed() * REST_FACTOR, survey);
        }
        Some(last.1)
    };
    let gauge = |name: &'static str, unit: &'static str, about: &'static str, read: Reading| {
        let shared = Arc::downgrade(shared);
        let observe = move |to: &dyn AsyncInstrument<u64>| {
            shared.upgrade().into_iter().for_each(|shared| read(&shared, to))
        };
        meter()
            .u64_observable_gauge(name)
            .with_unit(unit)
            .with_description(about)
            .with_callback(observe)
            .build();
    };
    let plain = |name, unit, about, read: fn(&Shared) -> Option<u64>| {
        gauge(
            name,
            unit,
            about,
            Box::new(move |shared, to| read(shared).into_iter().for_each(|it| to.observe(it, &[]))),
        );
    };
    plain("gpuledger.disk.available", "By", "Room left on the ledger's disk", |it| {
        disk(it).map(|it| it.f_bavail * it.f_frsize)
    });
    plain("gpuledger.disk.size", "By", "The size of the ledger's disk", |it| {
        disk(it).map(|it| it.f_blocks * it.f_frsize)
    });
    plain("gpuledger.held", "", "1 while a restored ledger waits to be resumed", |it| {
        Some(it.ledger.is_held().into())
    });
    plain("gpuledger.statement.number", "", "The last statement issued", |it| {
        it.ledger.last_number_at(it.ledger.position()).try_into().ok()
    });
    plain("gpuledger.tokens.expiring", "", "Tokens that work now and will not in 14 days", |it| {
        Some(expiring_count(it))
    });
    let (for_states, for_backlog) = (survey.clone(), survey.clone());
    gauge(
        "gpuledger.collectors",
        "",
        "Nodes by the state of their collectors",
        Box::new(move |_, to| {
            let Some(Survey { census: Census { reporting_count, silent_count, skewed_count, .. }, .. }) =
                for_states()
            else {
                return;
            };
            for (state, count) in
                [("reporting", reporting_count), ("silent", silent_count), ("skewed", skewed_count)]
            {
                to.observe(count, &[KeyValue::new("state", state)]);
            }
        }),
    );
    gauge(
        "gpuledger.backlog",
        "By",
        "What waits in all collectors' spools, as last reported",
        Box::new(move |_, to| {
            for_backlog().into_iter().for_each(|it| to.observe(it.census.backlog_bytes, &[]));
        }),
    );
    meter()
        .f64_observable_gauge("gpuledger.coverage")
        .with_unit("1")
        .with_description("The part of recent GPU time in service that samples cover")
        .with_callback(move |to| {
            survey().and_then(|it| it.coverage).into_iter().for_each(|it| to.observe(it, &[]))
        })
        .build();
}

fn expiring_count(shared: &Shared) -> u64 {
    let soon = Span::new(clock::now(), clock::now() + EXPIRY_NOTICE);
    shared.ledger.registers(|registers| {
        let unrevoked = registers
            .tokens
            .values()
            .filter_map(|it| it.token.as_ref())
            .filter(|it| it.revoke_time.is_none());
        unrevoked.filter(|it| instant("", it.expire_time).is_ok_and(|end| soon.contains(end))).count() as u64
    })
}

fn disk(shared: &Shared) -> Option<rustix::fs::StatVfs> {
    rustix::fs::statvfs(shared.ledger.root()).ok()
}

pub(crate) async fn page(State(registry): State<Registry>) -> Response {
    match tokio::task::spawn_blocking(move || TextEncoder::new().encode_to_string(&registry.gather())).await {
        Ok(Ok(text)) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
