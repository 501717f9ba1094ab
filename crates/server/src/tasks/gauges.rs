//! The metrics that are worked out when they are read, and the page that shows them all.

use std::sync::Arc;
use std::time::Instant as Moment;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use gpuledger_api::clock;
use gpuledger_api::fields::instant;
use gpuledger_core::{DAY, MINUTE, Millis, Span, exact};
use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;
use parking_lot::Mutex;
use prometheus::{Registry, TextEncoder};

use crate::ingest::CollectorCensus;
use crate::lookup::snapshot;
use crate::meters::{METERS, meter};
use crate::rpc::Shared;

pub(crate) const METRICS_PATH: &str = "/metrics";

/// Coverage is of this much time, which ends as long ago as a sample may take to arrive.
const COVERAGE_TIME: Millis = 5 * MINUTE;

const DELIVERY_TIME: Millis = MINUTE;

const EXPIRY_NOTICE: Millis = 14 * DAY;

/// A survey of the fleet is not repeated for this many times as long as it took.
const REST_FACTOR: u32 = 100;

type Reading = Box<dyn Fn(&Shared, &dyn AsyncInstrument<u64>) + Send + Sync>;

/// What takes a pass over the whole fleet.
#[derive(Clone, Copy, Default)]
struct Survey {
    census: CollectorCensus,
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
pub(crate) fn register_gauges(shared: &Arc<Shared>) {
    METERS.start_at_zero();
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
            let Some(Survey {
                census: CollectorCensus { reporting_count, silent_count, skewed_count, .. },
                ..
            }) = for_states()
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
    shared.ledger.admin_state(|admin| {
        let unrevoked =
            admin.tokens.values().filter_map(|it| it.token.as_ref()).filter(|it| it.revoke_time.is_none());
        unrevoked.filter(|it| instant("", it.expire_time).is_ok_and(|end| soon.contains(end))).count() as u64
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
