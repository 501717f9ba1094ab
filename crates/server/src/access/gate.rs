//! What every request passes first, whether gRPC or HTTP.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use gpuledger_api::client::is_loopback;
use gpuledger_api::traces;
use gpuledger_api::v1::Role;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use gpuledger_core::quote;
use gpuledger_ledger::Ledger;
use tracing::{Instrument, Span};

use super::caller::{Admission, Caller};
use super::roles::require_role;
use super::tokens::authenticate;
use crate::failure::{Answer, Failure};
use crate::transport::{JSON_PREFIX, refusal};

/// Load balancers have no token.
const PUBLIC_SERVICE: &str = "grpc.health.v1.Health";

#[derive(Clone)]
pub(crate) struct Gate {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) admission: Admission,
    /// The roles that may use a path. None may use a path that does not exist.
    pub(crate) roles_for: fn(&str) -> &'static [Role],
}

pub(crate) async fn guard(State(gate): State<Gate>, mut request: Request, next: Next) -> Response {
    match gate.admit(&mut request) {
        Ok(()) => {
            let span = call_span(&request);
            next.run(request).instrument(span).await
        }
        Err(failure) => {
            tracing::debug!("a request was refused: {failure}");
            refusal(request.headers(), failure.into())
        }
    }
}

/// For the API's calls. A heartbeat is not worth one, and a stream's batches have their own.
fn call_span(request: &Request) -> Span {
    let (service, method) = request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
    if ![SERVICE_NAME, JSON_PREFIX].contains(&service) || matches!(method, "ReportStatus" | "StreamSamples") {
        return Span::none();
    }
    let parent = request.headers().get(traces::HEADER).and_then(|it| it.to_str().ok()).unwrap_or_default();
    traces::continued(tracing::debug_span!("call", otel.name = method, otel.kind = "server"), parent)
}

impl Gate {
    fn admit(&self, request: &mut Request) -> Answer<()> {
        // Taken out, so that nothing further in can log it.
        let credentials = request.headers_mut().remove(AUTHORIZATION);
        if self.admission == Admission::OpenUntilTokens && !self.admission.needs_token(&self.ledger) {
            check_is_local(request)?;
        }
        let path = request.uri().path();
        let (service, method) = path.strip_prefix('/').and_then(|it| it.split_once('/')).unwrap_or_default();
        // The portal has no data of its own: it makes calls, which come back through here.
        if service == PUBLIC_SERVICE || gpuledger_portal::serves(path) {
            return Ok(());
        }
        let token = credentials.map(|it| authenticate(&self.ledger, it.as_bytes())).transpose()?;
        let caller = Caller::new(self.admission, token);
        caller.check_current(&self.ledger)?;
        let allowed = (self.roles_for)(path);
        if allowed.is_empty() {
            return Err(Failure::NoRoute(format!("there is no route {}; check its name", quote(path))));
        }
        require_role(&caller, allowed, &format!("call {}", if method.is_empty() { path } else { method }))?;
        request.extensions_mut().insert(caller);
        Ok(())
    }
}

/// Without it any web page could reach an open server through its visitor's browser, directly or
/// by pointing a name of its own at loopback.
fn check_is_local(request: &Request) -> Answer<()> {
    let all = |name| request.headers().get_all(name).iter().map(|it| it.to_str().unwrap_or_default());
    let hosts: Vec<&str> =
        request.uri().authority().map(Authority::as_str).into_iter().chain(all(HOST)).collect();
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, host)| hosts.contains(&host));
    let problem = if hosts.is_empty()
        || !hosts.iter().all(|it| it.parse().is_ok_and(|it: Authority| is_loopback(it.host())))
    {
        "answers only to localhost or a loopback address; call it by one of those"
    } else if !all(ORIGIN).all(is_own) {
        "takes no request from another site's page; call it directly"
    } else {
        return Ok(());
    };
    Err(Failure::Denied(format!("a server without tokens {problem}, or create a token")))
}
