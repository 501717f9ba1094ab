//! Backs the ledger up while it is served, and moves old segments to the archive.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::clock;
use gpuledger_bucket::Bucket;
use gpuledger_core::{Millis, SECOND};
use gpuledger_ledger::Ledger;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::meters::METERS;

/// How often the task checks for a new statement between backups.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_TIME: Duration = Duration::from_secs(30);
/// How long a shutdown waits for the last backup.
const LAST_BACKUP_TIME: Duration = Duration::from_secs(20);

/// Where and how often a server backs its ledger up.
#[derive(Clone)]
pub struct Backups {
    pub bucket: Bucket,
    pub interval: Millis,
    /// How long old backups are kept.
    pub keep: Millis,
    /// How old a segment's newest sample must be for it to leave the disk.
    pub archive_after: Option<Millis>,
}

impl Backups {
    /// Backs up at the start, at each interval, as soon as a statement has been issued, and at the end.
    pub(crate) async fn run(self, ledger: Arc<Ledger>, stop: CancellationToken) {
        METERS.backup_time.record(0, &[]);
        let overdue = async {
            stop.cancelled().await;
            sleep(LAST_BACKUP_TIME).await;
        };
        tokio::select! {
            () = self.repeat(&ledger, &stop) => {}
            () = overdue => tracing::warn!("stopped before the last backup was done"),
        }
    }

    /// Returns after the first backup that begins once `stop` is cancelled.
    async fn repeat(&self, ledger: &Arc<Ledger>, stop: &CancellationToken) {
        let interval = Duration::from_millis(self.interval.cast_unsigned());
        let last_number = || ledger.last_number_at(ledger.position());
        loop {
            let is_last = stop.is_cancelled();
            let number_before = last_number();
            let backups = self.clone();
            let ledger = ledger.clone();
            let succeeded = tokio::task::spawn_blocking(move || backups.once(&ledger)).await.unwrap_or(false);
            if is_last {
                return;
            }

            let pause = if succeeded { interval } else { interval.min(RETRY_TIME) };
            let due = Instant::now() + pause;
            while Instant::now() < due && number_before == last_number() && !stop.is_cancelled() {
                stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
            }
        }
    }

    /// Takes one backup, and then archives old segments. Returns whether both went well.
    fn once(&self, ledger: &Ledger) -> bool {
        let _span = tracing::debug_span!("backup").entered();
        let now = clock::now();
        let fetch = |request| ledger.export_backup(&request, now).map_err(std::io::Error::other);
        let outcome = gpuledger_backup::back_up(&self.bucket, Some(self.keep), fetch).and_then(|taken| {
            METERS.backup_time.record(now.millis() / SECOND, &[]);
            if taken.is_new {
                tracing::info!(number = taken.backup.number, bytes = taken.copied_bytes, "backed up");
            }

            let archive_before = self.archive_after.map(|age| now + -age);
            let count = ledger.archive((&self.bucket, taken.backup.outline.position), archive_before)?;
            if count > 0 {
                tracing::info!(segments = count, "moved old samples to the archive");
            }
            Ok(())
        });

        METERS.backup_failures.add(outcome.is_err().into(), &[]);
        if let Err(error) = &outcome {
            tracing::error!("the backup or the archiving failed: {error}");
        }
        outcome.is_ok()
    }
}
