//! Seals samples, merges catalogs, saves the history and scrubs the journal in the background, and tries again
//! when that fails.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::clock;
use gpuledger_ledger::Ledger;
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_TIME: Duration = Duration::from_secs(5);
const SCRUB_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// Returns once `stop` is cancelled and the work in hand is done.
pub(crate) async fn maintain(ledger: Arc<Ledger>, stop: CancellationToken) {
    let seal = |ledger: &Ledger| ledger.seal_if_due(clock::now());
    let is_seal_due = |ledger: &Ledger| ledger.seal_backlog() > 0 && ledger.takes_writes();
    tokio::join!(
        repeat(&ledger, &stop, is_seal_due, seal, "the samples stay in their log"),
        repeat(&ledger, &stop, Ledger::is_compaction_due, Ledger::compact, "the catalogs stay apart"),
        repeat(&ledger, &stop, Ledger::is_save_due, Ledger::save_history, "the history stays in memory"),
        scrub(&ledger, &stop),
    );
}

/// Checks the journal a step at a time, and rests after each pass.
async fn scrub(ledger: &Arc<Ledger>, stop: &CancellationToken) {
    let mut pause = POLL_INTERVAL;
    while stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        pause = match blocking(ledger, |ledger| Ok(ledger.scrub()?)).await {
            Ok(false) => POLL_INTERVAL,
            Ok(true) => SCRUB_INTERVAL,
            Err(failure) => {
                tracing::error!("the journal failed its check: {failure}");
                if ledger.is_damaged() { SCRUB_INTERVAL } else { RETRY_TIME }
            }
        };
    }
}

/// Does `work` whenever it is due, and logs `consequence` when it fails. There is one more check after `stop`
/// is cancelled, or a command that only runs for a moment would never do the work.
async fn repeat(
    ledger: &Arc<Ledger>,
    stop: &CancellationToken,
    is_due: fn(&Ledger) -> bool,
    work: fn(&Ledger) -> gpuledger_ledger::Result<()>,
    consequence: &str,
) {
    let mut pause = POLL_INTERVAL;
    let mut is_running = true;
    while is_running {
        is_running = stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some();
        pause = POLL_INTERVAL;
        if is_due(ledger)
            && let Err(failure) = blocking(ledger, move |ledger| Ok(work(ledger)?)).await
        {
            tracing::error!("{consequence} for now: {failure}");
            pause = RETRY_TIME;
        }
    }
}
