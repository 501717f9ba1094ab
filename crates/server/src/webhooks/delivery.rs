//! Gives one endpoint its events in order, each until it is taken. The ledger is the queue, so an endpoint that is
//! down costs no memory.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use gpuledger_api::fields::instant;
use gpuledger_api::store::Delivered;
use gpuledger_api::{clock, v1};
use gpuledger_core::SECOND;
use gpuledger_ledger::{AdminRecord, Ledger, OWN_ACTOR};
use opentelemetry::KeyValue;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::endpoint::Webhook;
use crate::blocking::blocking;
use crate::events::shortened;
use crate::failure::Answer;
use crate::meters::{METERS, meter};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(300);
/// After a crash, the events of up to this much time are delivered again.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

/// Stores a place for each of `endpoints` that is new. It is sent nothing from before.
pub(crate) fn enrol(ledger: &Ledger, endpoints: &[String]) -> Answer<()> {
    for endpoint in endpoints.iter().filter(|endpoint| stored_place(ledger, endpoint).is_none()) {
        store_place(ledger, endpoint, ledger.admin_state(|admin| admin.events.last_number))?;
    }
    Ok(())
}

fn stored_place(ledger: &Ledger, endpoint: &str) -> Option<i64> {
    ledger.admin_state(|admin| admin.events.delivered.get(endpoint).copied())
}

fn store_place(ledger: &Ledger, endpoint: &str, number: i64) -> Answer<()> {
    let record = AdminRecord::Delivered(Delivered { endpoint: endpoint.to_owned(), number });
    ledger.write_admin((OWN_ACTOR, clock::now()), |_| Ok(Some(record)))
}

struct Delivery {
    ledger: Arc<Ledger>,
    webhook: Webhook,
    label: [KeyValue; 1],
    /// The number of the last event that was taken, or not wanted.
    place: AtomicI64,
    /// The time of the event that waits to be taken, in milliseconds, or 0.
    waiting_since: Arc<AtomicI64>,
}

/// Returns once `stop` is cancelled. `news` says that there may be more events.
pub(crate) async fn deliver(
    ledger: Arc<Ledger>,
    webhook: Webhook,
    news: watch::Receiver<()>,
    stop: CancellationToken,
) {
    let label = [KeyValue::new("endpoint", webhook.name.clone())];
    let delivery =
        Delivery { ledger, webhook, label, place: AtomicI64::new(0), waiting_since: Arc::default() };
    delivery.register_metrics();

    let keep_saving = async {
        while stop.run_until_cancelled(sleep(SAVE_INTERVAL)).await.is_some() {
            delivery.save_place().await;
        }
    };
    tokio::select! {
        _ = delivery.send_all(news) => {}
        () = keep_saving => {}
    }
    delivery.save_place().await;
}

impl Delivery {
    fn register_metrics(&self) {
        METERS.webhook_failures.add(0, &self.label);
        let waiting_since = self.waiting_since.clone();
        let label = self.label.clone();
        meter()
            .i64_observable_gauge("gpuledger.webhook.lag")
            .with_unit("s")
            .with_description("The age of the oldest event that an endpoint has not taken, or 0")
            .with_callback(move |gauge| {
                let since = Some(waiting_since.load(Ordering::Relaxed)).filter(|since| *since > 0);
                gauge.observe(
                    since.map_or(0, |since| (clock::now().millis() - since).max(0) / SECOND),
                    &label,
                );
            })
            .build();
    }

    async fn send_all(&self, mut news: watch::Receiver<()>) -> Infallible {
        loop {
            match self.next_events().await {
                Ok(events) if events.is_empty() => {
                    self.waiting_since.store(0, Ordering::Relaxed);
                    // There are also none while a leader's lease has lapsed, and nothing says when that is over.
                    if let Ok(Err(_)) = tokio::time::timeout(SAVE_INTERVAL, news.changed()).await {
                        std::future::pending::<()>().await;
                    }
                }
                Ok(events) => {
                    for event in events.into_iter().map(shortened) {
                        if self.webhook.wants(&event) {
                            self.send_until_taken(&event).await;
                        }
                        self.place.store(event.number, Ordering::Relaxed);
                    }
                }
                Err(failure) => {
                    tracing::error!(endpoint = self.webhook.name, "events cannot be read for now: {failure}");
                    sleep(SAVE_INTERVAL).await;
                }
            }
        }
    }

    /// None while the endpoint is not enrolled, or the ledger is held.
    async fn next_events(&self) -> Answer<Vec<v1::Event>> {
        let stored =
            stored_place(&self.ledger, &self.webhook.name).filter(|_| self.ledger.may_store_events());
        let Some(stored) = stored else { return Ok(Vec::new()) };
        let place = self.place.load(Ordering::Relaxed).max(stored);
        blocking(&self.ledger, move |ledger| Ok(ledger.events_after(place)?)).await
    }

    async fn send_until_taken(&self, event: &v1::Event) {
        let endpoint = &self.webhook.name;
        self.waiting_since.store(instant("", event.time).map_or(0, |time| time.millis()), Ordering::Relaxed);
        let mut pause = FIRST_PAUSE;
        while let Err(miss) = self.webhook.send(event).await {
            METERS.webhook_failures.add(1, &self.label);
            if miss.is_gone {
                tracing::error!(
                    endpoint,
                    "a webhook's endpoint says that it is gone, so it is sent nothing until a restart"
                );
                std::future::pending::<()>().await;
            }
            tracing::warn!(endpoint, number = event.number, "a webhook was not taken: {}", miss.reason);
            let jittered = rand::random_range(pause / 2..=pause);
            sleep(miss.retry_after.unwrap_or_default().clamp(jittered, PAUSE_MAX)).await;
            pause = (pause * 2).min(PAUSE_MAX);
        }
    }

    async fn save_place(&self) {
        let endpoint = self.webhook.name.clone();
        let place = self.place.load(Ordering::Relaxed);
        if stored_place(&self.ledger, &endpoint).is_some_and(|stored| stored < place)
            && let Err(failure) =
                blocking(&self.ledger, move |ledger| store_place(ledger, &endpoint, place)).await
        {
            tracing::warn!(
                endpoint = self.webhook.name,
                "after a restart, some events may be sent again: {failure}"
            );
        }
    }
}
