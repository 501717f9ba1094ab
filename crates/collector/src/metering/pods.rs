//! Keeps asking the kubelet which pod holds which GPU.

use std::convert::Infallible;
use std::time::Duration;

use super::watch::Watch;
use crate::caveats::Note;
use crate::kubelet::{ReplicaCounts, ask_kubelet};

const ANSWER_TIME: Duration = Duration::from_secs(10);

/// More failures in a row than this make a caveat. A kubelet that only restarts is back sooner.
const FAILURES_MAX: u32 = 20;

/// While the kubelet does not answer, nothing is said of pods, and their allocations stay as they are.
pub(crate) async fn follow_pods(watch: &Watch) -> Infallible {
    let Some(socket) = &watch.sampling.kubelet else { return std::future::pending().await };
    let mut counts = ReplicaCounts::default();
    let mut failure_count = 0_u32;
    loop {
        let outcome = tokio::time::timeout(ANSWER_TIME, ask_kubelet(socket, &mut counts)).await;
        let outcome = outcome.unwrap_or_else(|late| Err(late.into()));
        let problem = outcome
            .as_ref()
            .err()
            .map(|error| format!("the kubelet at {} cannot be read: {error}", socket.display()));
        failure_count = if problem.is_some() { failure_count.saturating_add(1) } else { 0 };
        {
            let mut tracks = watch.tracks.lock();
            if problem != tracks.kubelet_problem
                && let Some(problem) = &problem
            {
                tracing::warn!("{problem}");
            }
            if failure_count > FAILURES_MAX
                && let Some(problem) = &problem
            {
                let node = watch.sampling.own_name();
                let message = format!(
                    "On {node}, {problem}. Pods that began meanwhile are not billed, and those that ended still \
                     are. Check their allocations."
                );
                tracks.caveats.note(Note::left_out("silent_kubelet", node.to_string(), message));
            }
            tracks.holdings = outcome.ok();
            tracks.kubelet_problem = problem;
        }
        tokio::time::sleep(Duration::from_millis(watch.gap_max().cast_unsigned())).await;
    }
}
