//! Asks the kubelet which pod holds which GPU, over its pod-resources socket.

mod devices;
mod names;
mod shares;
mod wire;

use std::convert::Infallible;
use std::error::Error;
use std::path::Path;
use std::time::Duration;

pub(crate) use devices::Devices;
pub(crate) use shares::Holdings;

use self::shares::ReplicaCounts;
use self::wire::{Allocatable, Pods, call};
use crate::caveats::Note;
use crate::watch::Watch;

const PATIENCE: Duration = Duration::from_secs(10);
/// A kubelet that restarts is back sooner.
const FAILURES_MAX: u32 = 20;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

async fn holdings(socket: &Path, counts: &mut ReplicaCounts) -> Outcome<Holdings> {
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

/// While the kubelet does not answer, nothing is said of pods, and their allocations stay as they are.
pub(crate) async fn follow(watch: &Watch) -> Infallible {
    let Some(socket) = &watch.sampling.kubelet else { return std::future::pending().await };
    let (mut counts, mut failure_count) = (ReplicaCounts::default(), 0_u32);
    loop {
        let outcome = tokio::time::timeout(PATIENCE, holdings(socket, &mut counts)).await;
        let outcome = outcome.unwrap_or_else(|late| Err(late.into()));
        let problem = outcome
            .as_ref()
            .err()
            .map(|error| format!("the kubelet at {} cannot be read: {error}", socket.display()));
        failure_count = if problem.is_some() { failure_count.saturating_add(1) } else { 0 };
        {
            let mut tracks = watch.tracks.lock();
            if let Some(problem) = problem.as_ref().filter(|_| problem != tracks.kubelet_problem) {
                tracing::warn!("{problem}");
            }
            if let Some(problem) = problem.as_ref().filter(|_| failure_count > FAILURES_MAX) {
                let node = watch.sampling.own_name();
                let message = format!(
                    "On {node}, {problem}. Pods that began meanwhile are not billed, and those that ended still \
                     are. Check their allocations."
                );
                tracks.caveats.note(Note::left_out("silent_kubelet", node.to_string(), message));
            }
            (tracks.holdings, tracks.kubelet_problem) = (outcome.ok(), problem);
        }
        tokio::time::sleep(Duration::from_millis(watch.gap_max().cast_unsigned())).await;
    }
}
