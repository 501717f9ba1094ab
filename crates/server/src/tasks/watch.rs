//! Searches for events for as long as the server runs.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::clock;
use gpuledger_core::SECOND;
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::events::Watcher;
use crate::failure::Answer;
use crate::meters::METERS;
use crate::reads::{Priority, on_own_thread};
use crate::rpc::Shared;
use crate::webhooks::enrol;

const INTERVAL: Duration = Duration::from_millis(500);
const RETRY_TIME: Duration = Duration::from_secs(2);

/// Returns once `stop` is cancelled. `endpoints` are the names of the webhooks.
pub(crate) async fn watch(shared: Arc<Shared>, endpoints: Vec<String>, stop: CancellationToken) {
    let mut watcher = None;
    let mut pause = Duration::ZERO;
    while stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        pause = INTERVAL;
        if !shared.ledger.may_store_events() {
            // No heartbeats came meanwhile, and a new watcher listens for them before it calls a node silent.
            watcher = None;
            continue;
        }
        match round(&shared, watcher.take(), &endpoints).await {
            Ok(after) => {
                METERS.event_search_time.record(clock::now().millis() / SECOND, &[]);
                if after.is_behind() {
                    pause = Duration::ZERO;
                }
                watcher = Some(after);
            }
            Err(failure) => {
                tracing::error!("events are delayed for now: {failure}");
                pause = RETRY_TIME;
            }
        }
    }
}

async fn round(shared: &Arc<Shared>, watcher: Option<Watcher>, endpoints: &[String]) -> Answer<Watcher> {
    if watcher.is_none() {
        // A new endpoint gets the events from here on, so its place must be stored before any of them is.
        let endpoints = endpoints.to_vec();
        blocking(shared, move |shared| enrol(&shared.ledger, &endpoints)).await?;
        shared.event_feed.wake();
    }

    let for_search = shared.clone();
    let search = move || {
        let mut watcher = watcher.map_or_else(|| Watcher::resume(&for_search.ledger), Ok)?;
        let found = watcher.round(&for_search.event_sources())?;
        Ok((watcher, found))
    };
    let (watcher, found) = on_own_thread(Priority::Background, search).await?;

    // The write is not made at low priority, since other writes wait for it.
    if !found.is_empty() {
        blocking(shared, |shared| found.store(&shared.ledger)).await?;
        shared.event_feed.wake();
    }
    Ok(watcher)
}
