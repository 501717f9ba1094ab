//! A running collector: wires a source of batches to the spool and the server.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use gpuledger_api::client::Remote;
use gpuledger_api::v1;
use gpuledger_core::StreamId;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::delivery::{Delivered, Feed, Losses, Servers, Uplink};
use crate::error::{Error, Result};
use crate::metering::{Sampling, Watch, follow_pods, run_sampler, send_heartbeats};
use crate::spool::{Spool, Stored};

/// How long a collector that was told to stop goes on delivering.
const FLUSH_TIME: Duration = Duration::from_secs(5);

/// How long a replay waits before it tries a full spool again.
const ROOM_RETRY_TIME: Duration = Duration::from_millis(50);

/// An open spool, and the server that its batches go to.
pub struct Collector {
    spool: Arc<Spool>,
    servers: Servers,
    losses: Arc<Mutex<Losses>>,
}

impl Collector {
    pub fn open(spool: &Path, spool_bytes_max: u64, server: Remote) -> Result<Self> {
        Self::open_with_fallbacks(spool, spool_bytes_max, server, Vec::new())
    }

    /// `fallbacks` are other servers of the same ledger, which are tried in turn.
    pub fn open_with_fallbacks(
        spool: &Path,
        spool_bytes_max: u64,
        server: Remote,
        fallbacks: Vec<Remote>,
    ) -> Result<Self> {
        let spool = Arc::new(Spool::open(spool, spool_bytes_max)?);
        let watched = Arc::downgrade(&spool);
        opentelemetry::global::meter("gpuledger")
            .u64_observable_gauge("gpuledger.spool.backlog")
            .with_unit("By")
            .with_description("What the server has not yet acknowledged")
            .with_callback(move |observer| {
                if let Some(spool) = watched.upgrade() {
                    observer.observe(spool.waiting_bytes(), &[]);
                }
            })
            .build();
        Ok(Self { spool, servers: Servers::new(server, fallbacks), losses: Arc::default() })
    }

    /// Meters the node's GPUs until `stop` is cancelled, letting go of the driver at each `release`.
    pub async fn meter(
        self,
        sampling: Sampling,
        version: &str,
        release: &Notify,
        stop: CancellationToken,
    ) -> Result<Delivered> {
        // The id is new at each start, so no lost or copied state can make a new batch look like an old one.
        let stream_id = hex::encode(rand::random::<[u8; 16]>());
        let about = v1::CollectorStatus {
            run_id: stream_id.clone(),
            node: sampling.own_name().to_string(),
            spool_path: self.spool.folder().display().to_string(),
            version: version.to_owned(),
            ..Default::default()
        };
        let watch = Arc::new(Watch::new(sampling));
        let supervised = watch.clone();
        let sampled = watch.clone();
        let no_driver = async {
            match on_thread("driver", move || supervised.supervise().map_err(Error::Driver)).await {
                Ok(()) => std::future::pending().await,
                Err(error) => error,
            }
        };
        let releasing = async {
            loop {
                release.notified().await;
                watch.release();
            }
        };
        let sample = move |feed: &mut Feed| {
            run_sampler(&sampled, feed);
            Ok(true)
        };
        tokio::select! {
            delivered = self.run(stream_id, sample, stop) => delivered,
            error = no_driver => Err(error),
            never = releasing => never,
            never = follow_pods(&watch) => match never {},
            never = send_heartbeats(&self.servers, about, &watch, &self.spool, &self.losses) => match never {},
        }
    }

    /// Sends recorded `batches`, and returns once all are answered or `stop` is cancelled. Sending
    /// the same ones under the same `stream` again changes nothing.
    pub async fn replay(
        self,
        stream: &StreamId,
        batches: impl Iterator<Item = std::io::Result<Vec<v1::Series>>> + Send + 'static,
        stop: CancellationToken,
    ) -> Result<Delivered> {
        let spool_all = move |feed: &mut Feed| {
            for series in batches {
                let series = series?;
                let mut pause = Duration::ZERO;
                loop {
                    if !feed.wait(pause) {
                        return Ok(false);
                    }
                    match feed.store(v1::SampleBatch { series: series.clone(), ..Default::default() })? {
                        Stored::OnDisk => break,
                        Stored::NoRoom => pause = ROOM_RETRY_TIME,
                    }
                }
            }
            Ok(true)
        };
        self.run(stream.to_string(), spool_all, stop).await
    }

    /// `produce` says whether it spooled all that it had. It gets a thread of its own, since it blocks.
    async fn run(
        &self,
        stream_id: String,
        produce: impl FnOnce(&mut Feed) -> Result<bool> + Send + 'static,
        stop: CancellationToken,
    ) -> Result<Delivered> {
        let (keep_running, running) = sync_channel(0);
        let mut feed = Feed::new(self.spool.clone(), stream_id, self.losses.clone(), running);
        let finished = CancellationToken::new();
        let producing = async {
            let is_whole = on_thread("samples", move || produce(&mut feed)).await?;
            finished.cancel();
            Ok(is_whole)
        };
        let overdue = async {
            stop.cancelled().await;
            drop(keep_running);
            tokio::time::sleep(FLUSH_TIME).await;
        };
        let mut uplink = Uplink::new(&self.spool, &self.servers);
        let delivering = async {
            uplink.deliver(&finished, &stop).await;
            Ok::<(), Error>(())
        };
        let working = async { tokio::try_join!(producing, delivering).map(|(is_whole, ())| is_whole) };
        let is_complete = tokio::select! {
            is_whole = working => is_whole?,
            () = overdue => false,
        };
        Ok(Delivered { is_complete, ..uplink.delivered })
    }
}

/// Runs `work` on a new thread. Unlike a task, a thread does not hold up the process's exit if it never
/// returns.
async fn on_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || drop(done.send(work())))?;
    outcome.await.unwrap_or_else(|_| Err(std::io::Error::other("the thread that reads them crashed").into()))
}
