//! Samples, and the questions that reconciliation may ask of them. How they are stored is not known here.

mod recorder;
mod samples;
mod source;

pub use recorder::{Consulted, Recorder};
pub use samples::{
    Batch, Census, Device, HealthReport, Mean, Method, Sample, Series, Tenant, Totals, counted_times,
};
pub use source::{LateSamples, MemoryTelemetry, Telemetry, TelemetryError};
