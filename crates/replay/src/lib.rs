//! Batches of samples that come from no GPU: a recording's, and those of the demo's simulated fleet.
//! They reach the server through the same uplink as a collector's.
//!
//! Internal to gpuledger.

#![forbid(unsafe_code)]

pub mod cloud;
pub mod recording;
pub mod simulation;
