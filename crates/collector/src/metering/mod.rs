//! Turns what the driver and the kubelet say into batches. Only the threads of `watch` call NVML, so a driver
//! that hangs holds up nothing else.

mod census;
mod health;
mod heartbeat;
mod pods;
mod sampler;
mod track;
mod tracks;
mod watch;

pub(crate) use heartbeat::send_heartbeats;
pub(crate) use pods::follow_pods;
pub use sampler::Sampling;
pub(crate) use sampler::run_sampler;
pub(crate) use watch::Watch;
