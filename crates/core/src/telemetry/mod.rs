//! Samples, and the questions that reconciliation may ask of them. How they are stored is not known here.

mod batch;
mod overlaps;
mod recorder;
mod samples;
mod source;
mod totals;

pub use batch::{Batch, Census, Device, HealthReport, Series, Tenant};
pub use overlaps::counted_times;
pub use recorder::{Consulted, Recorder};
pub use samples::{Method, Sample};
pub use source::{LateSamples, MemoryTelemetry, Telemetry, TelemetryError};
pub use totals::{Mean, Totals};
