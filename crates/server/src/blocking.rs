//! Keeps work that waits for the disk off the async threads.

use std::sync::Arc;

use gpuledger_ledger::catching;

use crate::failure::{Answer, Failure};

/// Runs `work` on a thread that may block. The work runs to its end even if the caller hangs up.
pub(crate) async fn blocking<S: Send + Sync + 'static, T: Send + 'static>(
    state: &Arc<S>,
    work: impl FnOnce(&S) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let state = state.clone();
    let done = tokio::task::spawn_blocking(move || catching(|| work(&state))).await;
    done.map_err(|error| Failure::Internal(error.to_string()))?
}
