//! Facts, hours, money and findings. No I/O, no clock, no async: a statement is a pure function
//! of a [`Book`], its [`Telemetry`] and the present moment.
//!
//! Internal to gpuledger. `docs/reference/rules.md` states the rules that this crate implements.

#![forbid(unsafe_code)]

mod book;
mod derive;
pub mod facts;
mod figures;
pub mod reconcile;
mod telemetry;
mod values;

pub use book::{
    Book, Changes, ClosedPeriod, Footprint, Owner, Reach, Recorded, Replay, RowFilter, STILL_STANDING, Saved,
    SavedRow, Successor,
};
pub use derive::{Weight, accounts, jobs, pods, reports, running};
pub use facts::Partition;
pub use figures::{Closed, Issued, IssuedLine};
pub use telemetry::{
    Batch, Census, Consulted, Device, HealthReport, LateSamples, Mean, MemoryTelemetry, Method, Recorder,
    Sample, Series, Telemetry, TelemetryError, Totals, counted_times,
};
pub use values::{
    Amount, ContractId, Currency, DAY, FactId, GpuId, GpuTime, HARDWARE_XIDS, HARMLESS_XIDS, HOUR, Instant,
    Invalid, ItemName, KILOWATTS_MAX, MINUTE, Millis, Model, NodeId, Period, Rack, Rules, SECOND, Share,
    Site, Span, SpanSet, Steps, StreamId, Utilization, Zone, cut, describe_duration, exact, mig,
    percent_encoded, quote, unknown_model,
};

/// The former name of [`LateSamples`].
pub type News = LateSamples;
