//! The collector: it takes samples from NVML or a recording, through a spool on disk, to the server.
//!
//! Internal to gpuledger. `docs/reference/collector.md` describes it.

mod caveats;
mod delivery;
mod error;
mod kubelet;
mod meter;
mod metering;
mod nvml;
mod probe;
mod run;
mod spool;
mod timeline;

pub use delivery::Delivered;
pub use error::{Error, Result};
pub use metering::Sampling;
pub use nvml::XidTable;
pub use probe::{Offer, Probed, probe};
pub use run::Collector;
