//! The server's routes, and the layers that a request passes on its way to one.

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Extension, Router};
use gpuledger_api::v1::Role;
use gpuledger_api::v1::ledger_service_server::{LedgerServiceServer, SERVICE_NAME};
use gpuledger_portal::OpenId;
use tokio_util::sync::CancellationToken;

use crate::access::{Admission, EVERYONE, Gate, LedgerSessions, SENDERS, WATCHERS, guard};
use crate::cluster::{Cluster, Need, Routing, route};
use crate::ingest::{REMOTE_WRITE_PATH, RemoteWrite, receive_remote_write};
use crate::rpc::{Listing, Service, Shared};
use crate::tasks::{METRICS_PATH, metrics_page};
use crate::transport::{
    ByteBudget, JSON_PREFIX, Judge, health_routes, is_health_check, limit_request, with_json_routes,
};

const REFLECTION_SERVICES: [&str; 2] =
    ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];

/// All that the routes are made of.
pub(crate) struct Routes {
    pub(crate) shared: Arc<Shared>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) admission: Admission,
    pub(crate) remote_write: Arc<RemoteWrite>,
    pub(crate) metrics: prometheus::Registry,
    pub(crate) portal: gpuledger_portal::Settings,
    pub(crate) has_tls: bool,
}

impl Routes {
    /// gRPC, JSON, remote-write, the metrics and the portal, all behind the gate.
    pub(crate) async fn build(
        self,
        stop: &CancellationToken,
    ) -> Result<Router, tonic_reflection::server::Error> {
        let grpc = self.grpc(stop).await?;
        let ledger = self.shared.ledger.clone();
        let rules_sha256 = self.portal.open_id.as_ref().map(OpenId::rules_sha256).unwrap_or_default();
        let sessions = Arc::new(LedgerSessions { ledger: ledger.clone(), rules_sha256 });
        let gate = from_fn_with_state(Gate { ledger, admission: self.admission, roles_for }, guard);
        let routed = |routes: Router, is_for_portal: bool| match self.cluster.clone() {
            Some(cluster) => {
                let routing = Routing { cluster, need_of, sessions: sessions.clone(), is_for_portal };
                routes.layer(from_fn_with_state(routing, route))
            }
            None => routes,
        };

        // The portal's calls pass a gate too, which also takes their sessions.
        let api = routed(grpc.clone().layer(gate.clone()).layer(Extension(sessions.clone())), true);
        let portal = gpuledger_portal::routes_with(api, sessions.clone(), self.portal, self.has_tls);
        let all = with_json_routes(grpc)
            .route(REMOTE_WRITE_PATH, post(receive_remote_write).with_state(self.remote_write))
            .route(METRICS_PATH, get(metrics_page).with_state(self.metrics))
            .merge(portal);
        Ok(routed(all.layer(gate), false))
    }

    /// The ledger's service, health checks and reflection, with the limits on the ledger's requests.
    async fn grpc(&self, stop: &CancellationToken) -> Result<Router, tonic_reflection::server::Error> {
        let service = LedgerServiceServer::new(Service::new(self.shared.clone()))
            .max_decoding_message_size(gpuledger_api::REQUEST_BYTES_MAX);
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(gpuledger_api::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let services = tonic::service::Routes::new(service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);

        let judge = self.cluster.clone().map(|cluster| Arc::new(move |check| cluster.judge(check)) as Judge);
        let routes = health_routes(services, judge, stop).await;
        Ok(routes.layer(from_fn_with_state(ByteBudget::default(), limit_request)))
    }
}

fn service_and_method(path: &str) -> (&str, &str) {
    path.strip_prefix('/').and_then(|rest| rest.split_once('/')).unwrap_or_default()
}

/// The roles that may use a path. The gate lets health checks and the portal through without asking.
fn roles_for(path: &str) -> &'static [Role] {
    match service_and_method(path) {
        (SERVICE_NAME | JSON_PREFIX, method) => Listing::named(method).roles,
        _ if path == REMOTE_WRITE_PATH => SENDERS,
        _ if path == METRICS_PATH => WATCHERS,
        (service, _) if REFLECTION_SERVICES.contains(&service) => EVERYONE,
        _ => &[],
    }
}

fn need_of(path: &str) -> Need {
    match service_and_method(path) {
        (SERVICE_NAME | JSON_PREFIX, method) if Listing::named(method).needs_leader => Need::Leader,
        _ if path == REMOTE_WRITE_PATH || gpuledger_portal::keeps_sessions(path) => Need::Leader,
        _ if path == METRICS_PATH => Need::Metrics,
        // A page's own calls are routed one by one.
        _ if is_health_check(path) || gpuledger_portal::serves(path) => Need::Nothing,
        _ => Need::CurrentCache,
    }
}
