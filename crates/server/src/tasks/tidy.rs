//! Frees what the server holds in memory for callers and nodes that have gone.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::lookup::snapshot;
use crate::rpc::Shared;

const INTERVAL: Duration = Duration::from_secs(20);

/// Returns once `stop` is cancelled.
pub(crate) async fn tidy(shared: Arc<Shared>, stop: CancellationToken) {
    let forget = |shared: &Shared| {
        shared.audits.forget_abandoned();
        shared.explanations.forget_abandoned();
        shared.changes.forget_abandoned();
        shared.collectors.forget_gone(&snapshot(&shared.ledger, None)?)
    };
    while stop.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
        if let Err(failure) = blocking(&shared, forget).await {
            tracing::warn!("the heartbeats of nodes that are gone stay for now: {failure}");
        }
    }
}
