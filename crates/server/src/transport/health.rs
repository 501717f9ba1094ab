//! Health checks, over gRPC and plain HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, health_reporter};

const GRPC_PREFIX: &str = "/grpc.health.v1.Health/";
/// How often gRPC's answers are brought up to date.
const INTERVAL: Duration = Duration::from_millis(100);

/// What a load balancer may ask. A server with an embedded ledger passes all three.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// Its reads are current, and it can get a write stored.
    Ready,
    /// It answers reads, though they may be old.
    Read,
    Leader,
}

const CHECKS: [Check; 3] = [Check::Ready, Check::Read, Check::Leader];

/// Says why a check fails, if it does. Anyone may read the reason, so it names no host.
pub(crate) type Judge = Arc<dyn Fn(Check) -> Result<(), &'static str> + Send + Sync>;

impl Check {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Ready => "/health",
            Self::Read => "/health/read",
            Self::Leader => "/health/leader",
        }
    }

    fn service_names(self) -> &'static [&'static str] {
        match self {
            Self::Ready => &["", SERVICE_NAME],
            Self::Read => &["read"],
            Self::Leader => &["leader"],
        }
    }
}

pub(crate) fn is_health_check(path: &str) -> bool {
    path.starts_with(GRPC_PREFIX) || CHECKS.iter().any(|check| check.path() == path)
}

/// Tells `reporter` of each check whose outcome is not the `known` one.
async fn report(reporter: &HealthReporter, judge: &Judge, known: &mut [Option<bool>; 3]) {
    for (check, known) in CHECKS.into_iter().zip(known) {
        let passes = judge(check).is_ok();
        if known.replace(passes) != Some(passes) {
            let status = if passes { ServingStatus::Serving } else { ServingStatus::NotServing };
            for name in check.service_names() {
                reporter.set_service_status(name, status).await;
            }
        }
    }
}

/// Adds the health checks to `routes`. With no `judge`, they always pass.
pub(crate) async fn health_routes(routes: Routes, judge: Option<Judge>, stop: &CancellationToken) -> Router {
    let can_change = judge.is_some();
    let judge = judge.unwrap_or_else(|| Arc::new(|_| Ok(())));
    let (reporter, service) = health_reporter();
    let mut known = [None; 3];
    report(&reporter, &judge, &mut known).await;

    let mut router = routes.add_service(service).into_axum_router();
    for check in CHECKS {
        let judge = judge.clone();
        let answer = async move || match judge(check) {
            Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
            Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        };
        router = router.route(check.path(), get(answer));
    }

    if can_change {
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                report(&reporter, &judge, &mut known).await;
            }
        }));
    }
    router
}
