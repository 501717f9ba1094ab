//! The server's counters and histograms. No label has a value that a caller chose.

use std::sync::LazyLock;

use gpuledger_api::v1;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};

/// The outcomes by which samples are counted, each with its label.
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
    pub(crate) event_search_time: Gauge<i64>,
    pub(crate) webhook_failures: Counter<u64>,
}

pub(crate) fn meter() -> Meter {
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
        event_search_time: meter()
            .i64_gauge("gpuledger.events.search.timestamp")
            .with_description("When the search for events last finished a round")
            .with_unit("s")
            .build(),
        webhook_failures: counter("gpuledger.webhook.failures", "Attempts to deliver an event that failed"),
    }
});

impl Meters {
    /// Shows the counters as 0 from the start. One that first appears above 0 has no increase to alert on.
    pub(crate) fn start_at_zero(&self) {
        for (outcome, _) in OUTCOMES {
            self.count_samples(outcome, 0);
        }
        self.sync_failures.add(0, &[]);
    }

    pub(crate) fn count_points(&self, outcome: &'static str, count: u64) {
        self.points.add(count, &[KeyValue::new("outcome", outcome)]);
    }

    pub(crate) fn count_samples(&self, outcome: v1::BatchOutcome, sample_count: usize) {
        if let Some((_, word)) = OUTCOMES.iter().find(|(known, _)| *known == outcome) {
            self.samples.add(sample_count as u64, &[KeyValue::new("outcome", *word)]);
        }
    }
}
