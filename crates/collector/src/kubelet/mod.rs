//! Asks the kubelet which pod holds which GPU, over its pod-resources socket.

mod devices;
mod names;
mod shares;
mod wire;

use std::error::Error;
use std::path::Path;

use wire::{Allocatable, Pods, call};

pub(crate) use devices::Devices;
pub(crate) use shares::{Holdings, ReplicaCounts};

pub(crate) type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Asks once what each pod holds, and brings `counts` up to date.
pub(crate) async fn ask_kubelet(socket: &Path, counts: &mut ReplicaCounts) -> Outcome<Holdings> {
    let claims = call::<Pods>(socket, "List").await?.claims();
    let offered = call::<Allocatable>(socket, "GetAllocatableResources").await;
    // Whole GPUs need no count, and an old kubelet lacks the call.
    let offered = if claims.iter().any(|claim| claim.replica.is_some()) {
        offered?
    } else {
        offered.unwrap_or_default()
    };
    Ok(counts.share_out(claims, &offered)?)
}
