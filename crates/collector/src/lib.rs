//! From NVML or a recording, through a spool on disk, to the server. A batch leaves the spool only
//! once the server has answered it.
//!
//! Internal to gpuledger. `docs/collector.md` describes it.

#![forbid(unsafe_code)]

mod meter;
mod nvml;
mod sampler;
mod spool;
mod uplink;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use gpuledger_api::v1;
use gpuledger_core::StreamId;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

pub use nvml::Driver;
pub use sampler::Sampling;
pub use uplink::Delivered;

use crate::spool::{Spool, Stored};
use crate::uplink::Uplink;

/// How long a collector that was told to stop goes on delivering.
const FLUSH_TIME: Duration = Duration::from_secs(5);
const ROOM_RETRY_TIME: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] gpuledger_frames::Error),
    #[error("{}: {problem}", path.display())]
    Spool { path: PathBuf, problem: &'static str },
    #[error("{0}")]
    Driver(String),
    #[error("the samples could not be read: {0}")]
    Source(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Collector {
    spool: Arc<Spool>,
    server: Endpoint,
}

/// The way into the spool, for the thread that makes samples.
struct Feed {
    spool: Arc<Spool>,
    stream_id: String,
    sequence: i64,
    /// Nothing is sent on it: it closes when the collector is told to stop.
    running: Receiver<()>,
}

impl Feed {
    fn store(&mut self, series: Vec<v1::Series>) -> Result<Stored> {
        let batch = v1::SampleBatch { stream_id: self.stream_id.clone(), sequence: self.sequence, series };
        let stored = self.spool.append(batch)?;
        self.sequence += i64::from(stored == Stored::OnDisk);
        Ok(stored)
    }

    /// Returns whether the collector is still meant to run.
    fn wait(&self, time: Duration) -> bool {
        self.running.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
    }
}

impl Collector {
    pub fn open(spool: &Path, spool_bytes_max: u64, server: Endpoint) -> Result<Self> {
        Ok(Self { spool: Arc::new(Spool::open(spool, spool_bytes_max)?), server })
    }

    /// Meters the node's GPUs until `stop` is cancelled.
    pub async fn meter(
        self,
        driver: Driver,
        sampling: Sampling,
        stop: CancellationToken,
    ) -> Result<Delivered> {
        // New at each start, so no lost or copied state can make a new batch look like an old one.
        let stream_id = hex::encode(rand::random::<[u8; 16]>());
        let sample = move |feed: &mut Feed| {
            sampler::run(&driver, &sampling, feed);
            Ok(true)
        };
        self.run(stream_id, sample, stop).await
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
                    match feed.store(series.clone())? {
                        Stored::OnDisk => break,
                        Stored::NoRoom => pause = ROOM_RETRY_TIME,
                    }
                }
            }
            Ok(true)
        };
        self.run(stream.to_string(), spool_all, stop).await
    }

    /// `produce` says whether it spooled all that it had. It gets a thread of its own, so that a
    /// driver call that never returns cannot hold up the exit.
    async fn run(
        self,
        stream_id: String,
        produce: impl FnOnce(&mut Feed) -> Result<bool> + Send + 'static,
        stop: CancellationToken,
    ) -> Result<Delivered> {
        let (keep_running, running) = sync_channel(0);
        let (report, produced) = oneshot::channel();
        let mut feed = Feed { spool: self.spool.clone(), stream_id, sequence: 0, running };
        std::thread::Builder::new().name("samples".to_owned()).spawn(move || {
            let _ = report.send(produce(&mut feed));
        })?;
        let finished = CancellationToken::new();
        let producing = async {
            let crashed = |_| Err(std::io::Error::other("the thread that reads them crashed").into());
            let is_whole = produced.await.unwrap_or_else(crashed)?;
            finished.cancel();
            Ok(is_whole)
        };
        let overdue = async {
            stop.cancelled().await;
            drop(keep_running);
            tokio::time::sleep(FLUSH_TIME).await;
        };
        let mut uplink = Uplink::new(&self.spool, &self.server);
        let is_complete = tokio::select! {
            done = async { tokio::try_join!(producing, uplink.deliver(&finished, &stop)) } => done?.0,
            () = overdue => false,
        };
        Ok(Delivered { is_complete, ..uplink.delivered })
    }
}
