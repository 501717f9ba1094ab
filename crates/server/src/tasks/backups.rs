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

const LOOK_TIME: Duration = Duration::from_millis(200);
const RETRY_TIME: Duration = Duration::from_secs(30);
/// How long a shutdown waits for the last backup.
const LAST_BACKUP_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Backups {
    pub bucket: Bucket,
    pub interval: Millis,
    pub keep: Millis,
    /// How old a segment's newest sample must be for it to leave the disk.
    pub archive_after: Option<Millis>,
}

impl Backups {
    /// At the start, at each interval, as soon as a statement has been issued, and at the end.
    pub(crate) async fn run(self, ledger: Arc<Ledger>, stop: CancellationToken) {
        METERS.backup_time.record(0, &[]);
        let (interval, last_number) = (Duration::from_millis(self.interval.cast_unsigned()), || {
            ledger.last_number_at(ledger.position())
        });
        let backing_up = async {
            loop {
                let (is_last, number, (backups, ledger)) =
                    (stop.is_cancelled(), last_number(), (self.clone(), ledger.clone()));
                let is_done =
                    tokio::task::spawn_blocking(move || backups.once(&ledger)).await.unwrap_or(false);
                if is_last {
                    return;
                }
                let due = Instant::now() + if is_done { interval } else { interval.min(RETRY_TIME) };
                while Instant::now() < due && number == last_number() && !stop.is_cancelled() {
                    stop.run_until_cancelled(sleep(LOOK_TIME)).await;
                }
            }
        };
        tokio::select! {
            () = backing_up => {}
            () = async { stop.cancelled().await; sleep(LAST_BACKUP_TIME).await } => tracing::warn!("stopped before the last backup was done"),
        }
    }

    /// Returns whether all went well.
    fn once(&self, ledger: &Ledger) -> bool {
        let (_span, now) = (tracing::debug_span!("backup").entered(), clock::now());
        let fetch = |request| ledger.export_backup(&request, now).map_err(std::io::Error::other);
        let done = gpuledger_backup::back_up(&self.bucket, Some(self.keep), fetch).and_then(|taken| {
            METERS.backup_time.record(now.millis() / SECOND, &[]);
            if taken.is_new {
                tracing::info!(number = taken.backup.number, bytes = taken.copied_bytes, "backed up");
            }
            let count = ledger.archive(
                (&self.bucket, taken.backup.outline.position),
                self.archive_after.map(|age| now + -age),
            )?;
            if count > 0 {
                tracing::info!(segments = count, "moved old samples to the archive");
            }
            Ok(())
        });
        METERS.backup_failures.add(done.is_err().into(), &[]);
        done.inspect_err(|error| tracing::error!("the backup or the archiving failed: {error}")).is_ok()
    }
}
