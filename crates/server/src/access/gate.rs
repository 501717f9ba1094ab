//! The gate, which every gRPC or HTTP request passes first. It finds the caller and checks its role.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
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
use super::sessions::LedgerSessions;
use super::tokens::authenticate;
use crate::failure::{Answer, Failure};
use crate::transport::{JSON_PREFIX, is_health_check, refusal};

#[derive(Clone)]
pub(crate) struct Gate {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) admission: Admission,
    /// The roles that may use a path. None may use a path that does not exist.
    pub(crate) roles_for: fn(&str) -> &'static [Role],
}

/// The middleware that refuses a request, or passes it on with its [`Caller`] attached.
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

/// The tracing span for a call of the API. A heartbeat is not worth one, and a stream's
/// batches have their own.
fn call_span(request: &Request) -> Span {
    let (service, method) = request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
    if ![SERVICE_NAME, JSON_PREFIX].contains(&service) || matches!(method, "ReportStatus" | "StreamSamples") {
        return Span::none();
    }
    let parent =
        request.headers().get(traces::HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default();
    traces::continued(tracing::debug_span!("call", otel.name = method, otel.kind = "server"), parent)
}

impl Gate {
    fn admit(&self, request: &mut Request) -> Answer<()> {
        // The header is removed, so that nothing further in can log it.
        let credentials = request.headers_mut().remove(AUTHORIZATION);
        if self.admission == Admission::OpenUntilTokens && !self.admission.needs_token(&self.ledger) {
            check_is_local(request)?;
        }

        let path = request.uri().path();
        let (_, method) = path.strip_prefix('/').and_then(|rest| rest.split_once('/')).unwrap_or_default();
        // Load balancers have no token. The portal has no data of its own: it makes calls, which come back through here.
        if is_health_check(path) || gpuledger_portal::serves(path) {
            return Ok(());
        }

        let header = credentials.as_ref().map(HeaderValue::as_bytes);
        // Only the portal's own calls come with these, since the API takes no session from outside.
        let sessions = request.extensions().get::<Arc<LedgerSessions>>();
        let of_session = sessions.zip(header).and_then(|(sessions, header)| sessions.holder(header));
        let caller = match of_session.transpose()? {
            Some((token, session_id)) => Caller::of_session(self.admission, token, &session_id),
            None => {
                let token = header.map(|header| authenticate(&self.ledger, header)).transpose()?;
                Caller::new(self.admission, token)
            }
        };
        caller.check_current(&self.ledger)?;

        let allowed = (self.roles_for)(path);
        if allowed.is_empty() {
            return Err(Failure::NoRoute(format!("there is no route {}; check its name", quote(path))));
        }
        let called = if method.is_empty() { path } else { method };
        require_role(&caller, allowed, &format!("call {called}"))?;

        request.extensions_mut().insert(caller);
        Ok(())
    }
}

/// Checks the host and origin of a request to an open server. Otherwise any web page could reach the server
/// through its visitor's browser, directly or by pointing a name of its own at loopback.
fn check_is_local(request: &Request) -> Answer<()> {
    let values_of =
        |name| request.headers().get_all(name).iter().map(|value| value.to_str().unwrap_or_default());
    let authority = request.uri().authority().map(Authority::as_str);
    let hosts: Vec<&str> = authority.into_iter().chain(values_of(HOST)).collect();
    let is_local = |host: &&str| host.parse::<Authority>().is_ok_and(|parsed| is_loopback(parsed.host()));
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, host)| hosts.contains(&host));

    let problem = if hosts.is_empty() || !hosts.iter().all(is_local) {
        "answers only to localhost or a loopback address; call it by one of those"
    } else if !values_of(ORIGIN).all(is_own) {
        "takes no request from another site's page; call it directly"
    } else {
        return Ok(());
    };
    Err(Failure::Denied(format!("a server without tokens {problem}, or create a token")))
}
