//! Facts, hours, money and findings. No I/O, no clock, no async: a statement is a pure function
//! of a [`Book`], its [`Telemetry`] and the present moment.
//!
//! Internal to gpuledger. `docs/reference/rules.md` states the rules that this crate implements.

#![forbid(unsafe_code)]

#[path = "derive/accounts.rs"]
pub mod accounts;
mod book;
#[path = "figures/closed.rs"]
mod closed;
#[path = "values/exact.rs"]
pub mod exact;
pub mod facts;
#[path = "derive/health.rs"]
mod health;
#[path = "derive/instances.rs"]
mod instances;
#[path = "derive/inventory.rs"]
mod inventory;
#[path = "derive/jobs.rs"]
pub mod jobs;
#[path = "book/overlay_map.rs"]
mod layered;
#[path = "values/mig.rs"]
pub mod mig;
#[path = "values/models.rs"]
mod models;
#[path = "values/money.rs"]
mod money;
#[path = "values/names.rs"]
mod names;
#[path = "values/period.rs"]
mod period;
#[path = "derive/pods/mod.rs"]
pub mod pods;
#[path = "values/quantity.rs"]
mod quantity;
pub mod reconcile;
#[path = "telemetry/recorder.rs"]
mod recorder;
#[path = "book/replay.rs"]
mod replay;
#[path = "book/revisions.rs"]
mod revisions;
#[path = "values/rules.rs"]
mod rules;
#[path = "telemetry/samples.rs"]
mod samples;
#[path = "book/index.rs"]
mod shelves;
#[path = "values/spans.rs"]
mod spans;
#[path = "telemetry/source.rs"]
mod telemetry;
#[path = "values/time.rs"]
mod time;

pub use book::{Book, Recorded};
pub use closed::{Closed, Issued, IssuedLine};
pub use models::unknown_model;
pub use money::{Amount, Currency};
pub use names::{ContractId, FactId, GpuId, Model, NodeId, Rack, Site, StreamId};
pub use period::{Period, Zone};
pub use quantity::{GpuTime, Share, Utilization};
pub use recorder::{Consulted, Recorder};
pub use replay::Replay;
pub use rules::Rules;
pub use samples::{
    Batch, Census, Device, HealthReport, Mean, Method, Partition, Sample, Series, Totals, counted_times,
};
pub use spans::{SpanSet, Steps, cut};
pub use telemetry::{MemoryTelemetry, News, Telemetry, TelemetryError};
pub use time::{DAY, HOUR, Instant, MINUTE, Millis, SECOND, Span, describe_duration};

/// A value that breaks a rule: which field, what is wrong, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}; {remedy}")]
pub struct Invalid {
    /// A path such as `reservation[0].rate`; empty until the caller knows it.
    pub field: String,
    pub problem: String,
    pub remedy: String,
}

impl Invalid {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { field: String::new(), problem: problem.into(), remedy: remedy.into() }
    }

    /// The usual complaint about text that does not parse.
    pub fn expected(what: &str, found: &str, remedy: impl Into<String>) -> Self {
        Self::new(format!("expected {what}, found {}", quote(found)), remedy)
    }

    /// Places the fault inside `field`.
    #[must_use]
    pub fn at(mut self, field: &str) -> Self {
        self.field = if self.field.is_empty() { field.to_owned() } else { format!("{field}.{}", self.field) };
        self
    }
}

/// Users' text made safe and short enough for a message.
pub fn quote(text: &str) -> String {
    const SHOWN_CHARS_MAX: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS_MAX) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// The Xids that mean a GPU cannot be used, unless the operator says otherwise.
pub const HARDWARE_XIDS: [u64; 15] = [46, 48, 54, 62, 64, 79, 95, 110, 119, 120, 136, 140, 143, 156, 158];
/// An application's Xids, those that follow from another, and those that leave the GPU usable.
pub const HARMLESS_XIDS: [u64; 17] = [11, 13, 25, 31, 32, 43, 45, 63, 68, 69, 80, 92, 94, 121, 154, 171, 172];
/// Several times what any GPU draws. An energy counter that gains faster has been misread.
pub const KILOWATTS_MAX: i64 = 20;
