//! Wires the parts together, and runs them until shutdown.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use gpuledger_api::v1::Role;
use gpuledger_api::v1::ledger_service_server::{LedgerServiceServer, SERVICE_NAME};
use gpuledger_ledger::Ledger;
use gpuledger_portal::OpenId;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_stream::Stream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::Connected;

use crate::access::{Admission, EVERYONE, Gate, LedgerSessions, SENDERS, WATCHERS, guard};
use crate::approvals::{ApprovalLimit, ApprovalScope, Approvals};
use crate::ingest::{Ingest, REMOTE_WRITE_PATH, RemoteWrite, receive_remote_write};
use crate::letterhead::Letterhead;
use crate::reads::let_samples_go_first;
use crate::rpc::{Service, Shared, roles_of};
use crate::tasks::{Backups, METRICS_PATH, maintain, metrics_page, register_gauges, tidy, watch};
use crate::transport::{ByteBudget, JSON_PREFIX, limit_request, with_json_routes};
use crate::webhooks::{Webhook, deliver};

/// How long calls in progress may take to finish at shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Pings find peers that vanished without closing their connection.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// What a caller may send on one call before the server reads it.
const UNREAD_BYTES_MAX: u32 = 64 << 10;

const CALLS_PER_CONNECTION_MAX: u32 = 200;

const REFLECTION_SERVICES: [&str; 2] =
    ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];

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
        }
    }
}

/// Serves `ledger` on `connections` until `stop` is cancelled or they have all ended.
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
    let gate = Gate { ledger: ledger.clone(), admission: policy.admission, roles_for, sessions: None };

    // The backups stop last, so that the final one has everything that was acknowledged.
    let drained = CancellationToken::new();
    let backups = policy.backups.map(|backups| tokio::spawn(backups.run(ledger.clone(), drained.clone())));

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
    let announcing = announce_events(&shared, policy.webhooks, &stop);

    let grpc = grpc_routes(shared).await?;
    let portal = portal_routes(grpc.clone(), gate.clone(), policy.portal, policy.has_tls);
    let routes = all_routes(grpc, gate, remote_write, policy.metrics, portal);
    let served = serve_routes(routes, connections, &stop).await;

    stop.cancel();
    ingesting.await?;
    maintenance.await?;
    tidying.await?;
    announcing.join_all().await;
    drained.cancel();
    if let Some(backups) = backups {
        backups.await?;
    }
    Ok(served?)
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

/// The ledger's service, health checks and reflection, with the limits on the ledger's requests.
async fn grpc_routes(shared: Arc<Shared>) -> Result<Router, tonic_reflection::server::Error> {
    let service = LedgerServiceServer::new(Service::new(shared))
        .max_decoding_message_size(gpuledger_api::REQUEST_BYTES_MAX);

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<LedgerServiceServer<Service>>().await;

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(gpuledger_api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(service)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok(routes.into_axum_router().layer(from_fn_with_state(ByteBudget::default(), limit_request)))
}

/// The portal's pages. The calls that they make pass a gate too, which also takes their sessions.
fn portal_routes(grpc: Router, gate: Gate, settings: gpuledger_portal::Settings, has_tls: bool) -> Router {
    let rules_sha256 = settings.open_id.as_ref().map(OpenId::rules_sha256).unwrap_or_default();
    let sessions = Arc::new(LedgerSessions { ledger: gate.ledger.clone(), rules_sha256 });
    let api = grpc.layer(from_fn_with_state(Gate { sessions: Some(sessions.clone()), ..gate }, guard));
    gpuledger_portal::routes_with(api, sessions, settings, has_tls)
}

/// Adds JSON, remote-write, the metrics and the portal to `grpc`, and puts them all behind the gate.
fn all_routes(
    grpc: Router,
    gate: Gate,
    remote_write: Arc<RemoteWrite>,
    metrics: prometheus::Registry,
    portal: Router,
) -> Router {
    with_json_routes(grpc)
        .route(REMOTE_WRITE_PATH, axum::routing::post(receive_remote_write).with_state(remote_write))
        .route(METRICS_PATH, axum::routing::get(metrics_page).with_state(metrics))
        .merge(portal)
        .layer(from_fn_with_state(gate, guard))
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

/// The roles that may use a path. The gate lets health checks and the portal through without asking.
fn roles_for(path: &str) -> &'static [Role] {
    let (service, method) = path.strip_prefix('/').and_then(|rest| rest.split_once('/')).unwrap_or_default();
    match service {
        SERVICE_NAME | JSON_PREFIX => roles_of(method),
        _ if path == REMOTE_WRITE_PATH => SENDERS,
        _ if path == METRICS_PATH => WATCHERS,
        _ if REFLECTION_SERVICES.contains(&service) => EVERYONE,
        _ => &[],
    }
}
