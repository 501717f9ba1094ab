//! Tells the server how the collector is, whatever the driver and the spool are doing.

use std::convert::Infallible;
use std::time::Duration;

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::{REMARK_BYTES_MAX, clock, v1};
use gpuledger_core::{Millis, SECOND};
use parking_lot::Mutex;

use super::watch::Watch;
use crate::delivery::{Losses, Servers};
use crate::spool::Spool;

const INTERVAL_MAX: Millis = 10 * SECOND;
const ANSWER_TIME: Duration = Duration::from_secs(10);
const FIRST_PAUSE_MAX: Duration = Duration::from_millis(500);

/// Runs until it is dropped. `about` holds the fields of the status that never change.
pub(crate) async fn send_heartbeats(
    servers: &Servers,
    about: v1::CollectorStatus,
    watch: &Watch,
    spool: &Spool,
    losses: &Mutex<Losses>,
) -> Infallible {
    let interval = Duration::from_millis(watch.sampling.report_interval.min(INTERVAL_MAX).cast_unsigned());
    let mut pause = interval.min(FIRST_PAUSE_MAX);
    let mut was_skewed = false;
    loop {
        tokio::time::sleep(pause).await;
        pause = interval;

        let now = watch.clock.now();
        let mut status = v1::CollectorStatus {
            guest: watch.is_guest(),
            uptime_ms: now.millis(),
            backlog_bytes: spool.waiting_bytes().cast_signed(),
            gaps: losses.lock().gaps.clone(),
            ..about.clone()
        };
        watch.tracks.lock().describe(now + -2 * watch.gap_max(), &mut status);
        let causes = status.gaps.iter_mut().map(|gap| &mut gap.cause);
        for text in causes.chain(&mut status.problems).chain([&mut status.spool_path]) {
            text.truncate(text.floor_char_boundary(REMARK_BYTES_MAX));
        }
        status.send_time = stamp(clock::now());

        // The uplink already says when the server cannot be reached.
        let mut client = LedgerServiceClient::new(servers.link());
        let call = client.report_status(v1::ReportStatusRequest { status: Some(status) });
        if let Ok(Ok(answer)) = tokio::time::timeout(ANSWER_TIME, call).await {
            let v1::ReportStatusResponse { skew_ms, skewed } = answer.into_inner();
            if skewed && !was_skewed {
                tracing::warn!(
                    skew_ms,
                    "this clock differs from the server's, so samples are placed at the wrong time"
                );
            }
            was_skewed = skewed;
        }
    }
}
