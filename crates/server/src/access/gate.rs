//! What every request passes first, whether gRPC or HTTP.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use gpuledger_api::client::is_loopback;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use gpuledger_core::quote;
use gpuledger_ledger::Ledger;

use crate::access::{Admission, Caller, roles};
use crate::failure::{Answer, Failure};
use crate::{http, tokens};

/// Load balancers have no token.
const PUBLIC_SERVICE: &str = "grpc.health.v1.Health";
const REFLECTION_SERVICES: [&str; 2] =
    ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];

#[derive(Clone)]
pub(crate) struct Gate {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) admission: Admission,
}

pub(crate) async fn guard(State(gate): State<Gate>, mut request: Request, next: Next) -> Response {
    match gate.admit(&mut request) {
        Ok(()) => next.run(request).await,
        Err(failure) => {
            tracing::debug!("a request was refused: {failure}");
            http::refusal(request.headers(), failure.into())
        }
    }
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
        let token = credentials.map(|it| tokens::authenticate(&self.ledger, it.as_bytes())).transpose()?;
        let caller = Caller { admission: self.admission, token: token.map(Arc::new) };
        caller.check_current(&self.ledger)?;
        let allowed = match service {
            SERVICE_NAME | http::PREFIX => roles::allowed(method),
            _ if path == crate::remote_write::PATH => roles::allowed("StreamSamples"),
            _ if REFLECTION_SERVICES.contains(&service) => roles::EVERYONE,
            _ => &[],
        };
        if allowed.is_empty() {
            return Err(Failure::NoRoute(format!("there is no route {}; check its name", quote(path))));
        }
        roles::require(&caller, allowed, &format!("call {method}"))?;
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
