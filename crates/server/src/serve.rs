//! Wires the parts together, and runs them until shutdown.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use gpuledger_api::v1;
use gpuledger_cluster::Role;
use gpuledger_ledger::Ledger;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{JoinSet, spawn_blocking};
use tokio_stream::Stream;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::Connected;

use crate::access::Admission;
use crate::approvals::{ApprovalLimit, ApprovalScope, Approvals};
use crate::blocking::blocking;
use crate::cluster::{Cluster, Membership, register_cluster_gauges, watch_cluster};
use crate::ingest::{Ingest, RemoteWrite};
use crate::letterhead::Letterhead;
use crate::reads::let_samples_go_first;
use crate::routes::Routes;
use crate::rpc::{Shared, ensure_tokens};
use crate::tasks::{Backups, maintain, register_gauges, tidy, watch};
use crate::transport::CALLS_PER_CONNECTION_MAX;
use crate::webhooks::{Webhook, deliver};

/// How long calls in progress may take to finish at shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Pings find peers that vanished without closing their connection.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// What a caller may send on one call before the server reads it.
const UNREAD_BYTES_MAX: u32 = 64 << 10;

/// The settings of a server.
pub struct Policy {
    pub admission: Admission,
    pub approval_limits: Vec<ApprovalLimit>,
    pub approval_scope: ApprovalScope,
    pub webhooks: Vec<Webhook>,
    pub letterhead: Letterhead,
    /// Whether browsers reach the server over TLS, its own or a proxy's.
    pub has_tls: bool,
    pub portal: gpuledger_portal::Settings,
    pub backups: Option<Backups>,
    /// What `/metrics` shows.
    pub metrics: prometheus::Registry,
    /// Every close is strict, whatever its request says.
    pub closes_strictly: bool,
    /// How remote-write is read.
    pub remote_write: gpuledger_import::metrics::Settings,
    /// Tokens that the server creates unless the ledger has them.
    pub tokens: Vec<v1::CreateTokenRequest>,
    /// Set if the ledger is shared.
    pub membership: Option<Membership>,
}

impl From<Admission> for Policy {
    fn from(admission: Admission) -> Self {
        Self {
            admission,
            approval_limits: Vec::new(),
            approval_scope: ApprovalScope::default(),
            webhooks: Vec::new(),
            letterhead: Letterhead::default(),
            has_tls: false,
            portal: gpuledger_portal::Settings::default(),
            backups: None,
            metrics: prometheus::Registry::default(),
            closes_strictly: false,
            remote_write: Default::default(),
            tokens: Vec::new(),
            membership: None,
        }
    }
}

/// What only one server does, if there are several.
struct LeadersWork {
    shared: Arc<Shared>,
    cluster: Option<Arc<Cluster>>,
    tokens: Vec<v1::CreateTokenRequest>,
    webhooks: Vec<Webhook>,
    backups: Option<Backups>,
}

/// Serves `ledger` on `connections` until `stop` is cancelled or they have all ended. A server of a shared ledger
/// cancels `stop` itself if it must start again.
pub async fn serve<C>(
    ledger: Ledger,
    policy: Policy,
    connections: impl Stream<Item = std::io::Result<C>>,
    stop: CancellationToken,
) -> Result<(), Box<dyn Error + Send + Sync>>
where
    C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let ledger = Arc::new(ledger);
    let_samples_go_first();

    let (ingest, ingesting) = Ingest::start(ledger.clone(), stop.clone());
    let maintenance = tokio::spawn(maintain(ledger.clone(), stop.clone()));
    let remote_write = RemoteWrite::new(ledger.clone(), ingest.clone(), policy.remote_write);
    let shared = Arc::new(Shared {
        approvals: Approvals::new(policy.approval_limits, policy.approval_scope),
        // The owner of a folder runs one command, which must write nothing that it was not asked to.
        is_watched: policy.admission != Admission::Owner,
        letterhead: policy.letterhead,
        public_url: policy.portal.public_url.clone(),
        closes_strictly: policy.closes_strictly,
        ..Shared::new(ledger, ingest, &stop)
    });
    let tidying = tokio::spawn(tidy(shared.clone(), stop.clone()));
    register_gauges(&shared);

    let cluster = policy.membership.map(|membership| Arc::new(Cluster::new(membership, &stop)));
    let membership = match &cluster {
        Some(cluster) => Some(take_part(cluster, &shared).await?),
        None => None,
    };
    let work = LeadersWork {
        shared: shared.clone(),
        cluster: cluster.clone(),
        tokens: policy.tokens,
        webhooks: policy.webhooks,
        backups: policy.backups,
    };
    if shared.ledger.takes_writes() {
        work.ensure_tokens().await?;
    }
    let drained = CancellationToken::new();
    let leading = tokio::spawn(work.run(stop.clone(), drained.clone()));

    let routes = Routes {
        shared,
        cluster: cluster.clone(),
        admission: policy.admission,
        remote_write,
        metrics: policy.metrics,
        portal: policy.portal,
        has_tls: policy.has_tls,
    };
    let served = serve_routes(routes.build(&stop).await?, connections, &stop).await;

    stop.cancel();
    ingesting.await?;
    drained.cancel();
    leading.await?;
    // The lead is handed over before the slow work in hand is waited for, since no write is taken until then.
    if let Some((cluster, thread)) = cluster.zip(membership) {
        cluster.member.leave();
        let _ = spawn_blocking(move || thread.join()).await?;
    }
    maintenance.await?;
    tidying.await?;
    Ok(served?)
}

/// Starts to follow or lead. Returns the thread that does so.
async fn take_part(cluster: &Arc<Cluster>, shared: &Shared) -> std::io::Result<std::thread::JoinHandle<()>> {
    let member = cluster.member.clone();
    let ledger = shared.ledger.clone();
    let thread = spawn_blocking(move || member.start(&ledger)).await??;
    register_cluster_gauges(cluster);
    tokio::spawn(watch_cluster(cluster.clone(), [shared.feed.clone(), shared.event_feed.clone()]));
    Ok(thread)
}

impl LeadersWork {
    async fn ensure_tokens(&self) -> Result<(), String> {
        let tokens = self.tokens.clone();
        let ensured = blocking(&self.shared, move |shared| ensure_tokens(shared, &tokens)).await;
        ensured.map_err(|failure| format!("a token of --ensure-token cannot be created: {failure}"))
    }

    /// Waits until this server leads, and works until `stop` is cancelled. The last backup waits for `drained`.
    async fn run(self, stop: CancellationToken, drained: CancellationToken) {
        if let Some(cluster) = &self.cluster {
            let mut standing = cluster.member.subscribe();
            let leads = async { standing.wait_for(|standing| standing.role == Role::Leading).await.is_ok() };
            if stop.run_until_cancelled(leads).await != Some(true) {
                return;
            }
            if let Err(problem) = self.ensure_tokens().await {
                tracing::error!("{problem}");
            }
        }

        let ledger = self.shared.ledger.clone();
        let announced = CancellationToken::new();
        let backups = self.backups.map(|backups| tokio::spawn(backups.run(ledger, announced.clone())));
        announce_events(&self.shared, self.webhooks, &stop).join_all().await;

        // The backups stop last, so that the final one has everything that was acknowledged.
        drained.cancelled().await;
        announced.cancel();
        match backups {
            // Writes would wait for a final backup, and the next leader begins with one.
            Some(backups) if self.cluster.is_some() => backups.abort(),
            Some(backups) => drop(backups.await),
            None => {}
        }
    }
}

/// Starts the search for events, and their delivery to each endpoint.
fn announce_events(shared: &Arc<Shared>, webhooks: Vec<Webhook>, stop: &CancellationToken) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let endpoints = webhooks.iter().map(|webhook| webhook.name().to_owned()).collect();
    for webhook in webhooks {
        tasks.spawn(deliver(shared.ledger.clone(), webhook, shared.event_feed.subscribe(), stop.clone()));
    }
    if shared.is_watched {
        tasks.spawn(watch(shared.clone(), endpoints, stop.clone()));
    }
    tasks
}

/// Answers requests until the connections end, or until at most [`DRAIN_TIME`] after `stop` is cancelled.
async fn serve_routes<C>(
    routes: Router,
    connections: impl Stream<Item = std::io::Result<C>>,
    stop: &CancellationToken,
) -> Result<(), tonic::transport::Error>
where
    C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let serving = tonic::transport::Server::builder()
        .accept_http1(true)
        .max_concurrent_streams(CALLS_PER_CONNECTION_MAX)
        .initial_stream_window_size(UNREAD_BYTES_MAX)
        // The window has room for every call, or calls that wait could hold up the one that they wait for.
        .initial_connection_window_size(CALLS_PER_CONNECTION_MAX * UNREAD_BYTES_MAX)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .add_routes(routes.into())
        .serve_with_incoming_shutdown(connections, stop.cancelled());
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        served = serving => served,
        () = overdue => Ok(()),
    }
}
