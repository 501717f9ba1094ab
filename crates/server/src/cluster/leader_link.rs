//! A follower's connections to one leader.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use gpuledger_cluster::Peer;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity};

use super::pinning::Pinned;
use crate::transport::CALLS_PER_CONNECTION_MAX;

const CONNECT_TIME: Duration = Duration::from_secs(3);
/// The calls that waited for an attempt to connect share its failure, for this long.
const RETRY_TIME: Duration = Duration::from_millis(200);
/// Pings find a leader that this server alone is cut off from.
const PING_TIME: Duration = Duration::from_secs(10);
/// What the leader may send on one call before the caller has read it.
const UNREAD_BYTES_MAX: u32 = 64 << 10;

pub(super) struct LeaderLink {
    pub(super) leader: Peer,
    identity: Option<Identity>,
    pool: Mutex<Pool>,
    /// Whether it said that it leads, at the last probe.
    pub(super) is_confirmed: AtomicBool,
    /// Cancelled once calls no longer go to this leader. That ends those that wait for one that is paused.
    pub(super) ended: CancellationToken,
}

/// There is a connection for each so many calls, and each of those has a caller's own connection behind it.
#[derive(Default)]
struct Pool {
    connections: Vec<(Channel, Arc<Semaphore>)>,
    last_failure: Option<(Instant, String)>,
}

/// A connection with room for one more call. The room is given back when this is dropped.
pub(super) struct Seat {
    pub(super) channel: Channel,
    _room: OwnedSemaphorePermit,
}

/// The innermost cause, which is the one that says what happened.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

impl LeaderLink {
    /// `identity` is shown to a leader that asks for a client certificate.
    pub(super) fn new(leader: Peer, identity: Option<Identity>) -> Self {
        Self {
            leader,
            identity,
            pool: Mutex::default(),
            is_confirmed: AtomicBool::new(false),
            ended: CancellationToken::new(),
        }
    }

    fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let Peer { url, certificate_sha256, .. } = &self.leader;
        let endpoint = Endpoint::from_shared(url.clone())?
            .http2_keep_alive_interval(PING_TIME)
            .initial_stream_window_size(UNREAD_BYTES_MAX)
            .initial_connection_window_size(CALLS_PER_CONNECTION_MAX * UNREAD_BYTES_MAX);
        let tls = self.identity.iter().cloned().fold(ClientTlsConfig::new(), ClientTlsConfig::identity);
        if !url.starts_with("https://") {
            Ok(endpoint)
        } else if certificate_sha256.is_empty() {
            // A proxy in front of the leader provides its TLS.
            endpoint.tls_config(tls.with_native_roots())
        } else {
            let pinned = Arc::new(Pinned::new(certificate_sha256.clone()));
            endpoint.tls_config_with_verifier(tls.domain_name("leader"), pinned)
        }
    }

    async fn connect(&self) -> Result<Channel, String> {
        let connecting = async { self.endpoint()?.connect().await };
        let connected = timeout(CONNECT_TIME, connecting).await.map_err(|_| "it does not answer")?;
        connected.map_err(|error| root_cause(&error))
    }

    /// Connects if every connection is full. After an error, nothing has been sent.
    pub(super) async fn seat(&self) -> Result<Seat, String> {
        let mut pool = self.pool.lock().await;
        loop {
            for (channel, room) in pool.connections.iter().rev() {
                if let Ok(_room) = room.clone().try_acquire_owned() {
                    return Ok(Seat { channel: channel.clone(), _room });
                }
            }
            if let Some((_, cause)) =
                pool.last_failure.as_ref().filter(|(time, _)| time.elapsed() < RETRY_TIME)
            {
                return Err(cause.clone());
            }
            match self.connect().await {
                Ok(channel) => {
                    pool.connections.push((channel, Semaphore::new(CALLS_PER_CONNECTION_MAX as usize).into()))
                }
                Err(cause) => pool.last_failure = Some((Instant::now(), cause)),
            }
        }
    }

    /// After a call has failed, the next connects afresh. It can then wait for a new leader, having sent nothing.
    pub(super) async fn forget_connections(&self) {
        self.pool.lock().await.connections.clear();
    }
}
