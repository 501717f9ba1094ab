//! A running collector: wires a source of batches to the spool and the server.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use gpuledger_api::client::{Link, Remote};
use gpuledger_api::v1;
use gpuledger_core::StreamId;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::delivery::{Delivered, Feed, Losses, Uplink};
use crate::error::{Error, Result};
use crate::metering::{Sampling, Watch, follow_pods, run_sampler, send_heartbeats};
use crate::spool::{Spool, Stored};

/// How long a collector that was told to stop goes on delivering.
const FLUSH_TIME: Duration = Duration::from_secs(5);

/// Finds a connection that died without a word.
const PING_TIME: Duration = Duration::from_secs(30);

const ROOM_RETRY_TIME: Duration = Duration::from_millis(50);

pub struct Collector {
    spool: Arc<Spool>,
    server: String,
    /// It connects again by itself at the next call.
    channel: Link,
    losses: Arc<Mutex<Losses>>,
}

impl Collector {
    pub fn open(spool: &Path, spool_bytes_max: u64, server: Remote) -> Result<Self> {
        let spool = Arc::new(Spool::open(spool, spool_bytes_max)?);
        let watched = Arc::downgrade(&spool);
        opentelemetry::global::meter("gpuledger")
            .u64_observable_gauge("gpuledger.spool.backlog")
            .with_unit("By")
            .with_description("What the server has not yet acknowledged")
            .with_callback(move |to| {
                watched.upgrade().into_iter().for_each(|spool| to.observe(spool.waiting_bytes(), &[]))
            })
            .build();
        let channel =
            server.bearer.over(server.endpoint.clone().http2_keep_alive_interval(PING_TIME).connect_lazy());
        Ok(Self { spool, server: server.endpoint.uri().to_string(), channel, losses: Arc::default() })
    }

    /// Meters the node's GPUs until `stop` is cancelled, letting go of the driver at each `release`.
    pub async fn meter(
        self,
        sampling: Sampling,
        version: &str,
        release: &Notify,
        stop: CancellationToken,
    ) -> Result<Delivered> {
        // New at each start, so no lost or copied state can make a new batch look like an old one.
        let stream_id = hex::encode(rand::random::<[u8; 16]>());
        let about = v1::CollectorStatus {
            run_id: stream_id.clone(),
            node: sampling.own_name().to_string(),
            spool_path: self.spool.folder().display().to_string(),
            version: version.to_owned(),
            ..Default::default()
        };
        let watch = Arc::new(Watch::new(sampling));
        let (supervised, sampled) = (watch.clone(), watch.clone());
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
            never = send_heartbeats(self.channel.clone(), about, &watch, &self.spool, &self.losses) => match never {},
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
        let (spool, losses) = (self.spool.clone(), self.losses.clone());
        let mut feed = Feed { spool, stream_id, sequence: 0, losses, running };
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
        let mut uplink = Uplink::new(&self.spool, &self.server, self.channel.clone());
        let is_complete = tokio::select! {
            done = async { tokio::try_join!(producing, async { uplink.deliver(&finished, &stop).await; Ok::<(), Error>(()) }) } => done?.0,
            () = overdue => false,
        };
        Ok(Delivered { is_complete, ..uplink.delivered })
    }
}

/// Unlike a task, it does not hold up the process's exit if it never returns.
async fn on_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || drop(done.send(work())))?;
    outcome.await.unwrap_or_else(|_| Err(std::io::Error::other("the thread that reads them crashed").into()))
}
