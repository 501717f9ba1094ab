//! Decides where each request is answered, before anything else looks at it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::Response;
use gpuledger_api::client::AGE_HEADER;
use gpuledger_cluster::Role;
use subtle::ConstantTimeEq;
use tokio::time::{Instant, sleep, timeout};

use super::forward::{FORWARDED, forward};
use super::leader_link::{LeaderLink, Seat};
use super::state::Cluster;
use crate::access::LedgerSessions;
use crate::failure::{Answer, Failure};
use crate::transport::{Check, refusal};

/// How long a write waits for there to be a leader. A takeover takes less.
const ELECTION_TIME: Duration = Duration::from_secs(10);
/// How long a request that was passed on waits for this server to learn that it leads.
const FORWARDED_TIME: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a read waits for the cache to take in what was written before it.
const CATCH_UP_TIME: Duration = Duration::from_secs(60);
const MONITOR_TIME: Duration = Duration::from_secs(1);

/// What a request needs of the server that answers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Leader,
    /// A cache that has every write that was acknowledged before it came.
    CurrentCache,
    /// It is answered however far behind the cache is, since it is how one finds that out.
    Metrics,
    Nothing,
}

#[derive(Clone)]
pub(crate) struct Routing {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) need_of: fn(&str) -> Need,
    pub(crate) sessions: Arc<LedgerSessions>,
    /// Whether the requests are the calls of this server's own portal.
    pub(crate) is_for_portal: bool,
}

/// The middleware that passes a request to the leader, or on to this server's own routes.
pub(crate) async fn route(State(routing): State<Routing>, mut request: Request, next: Next) -> Response {
    let cluster = &routing.cluster;
    let mark = request.headers_mut().remove(FORWARDED);
    let is_key =
        |mark: &HeaderValue| mark.as_bytes().ct_eq(cluster.member.peer().portal_key.as_bytes()).into();
    if mark.as_ref().is_some_and(is_key) {
        request.extensions_mut().insert(routing.sessions.clone());
    }

    let is_page = gpuledger_portal::serves(request.uri().path());
    let is_current = match (routing.need_of)(request.uri().path()) {
        Need::Leader => match cluster.find_leader(mark.is_some()).await {
            Ok(None) => Ok(true),
            Ok(Some(way)) => {
                let headers = request.headers().clone();
                let forwarded = forward(way, request, routing.is_for_portal, cluster.stop.clone()).await;
                return forwarded.unwrap_or_else(|failure| refusal(&headers, failure.into()));
            }
            // The portal then fails to write, and says so on a page.
            Err(_) if is_page => Ok(true),
            Err(failure) => Err(failure),
        },
        Need::CurrentCache => cluster.wait_to_read().await,
        Need::Metrics => Ok(timeout(MONITOR_TIME, cluster.member.catch_up()).await == Ok(true)),
        Need::Nothing => Ok(cluster.member.standing().problem.is_none()),
    };

    let age = cluster.member.standing().age();
    match is_current {
        Ok(true) => next.run(request).await,
        Ok(false) => {
            let mut response = next.run(request).await;
            response.headers_mut().insert(AGE_HEADER, HeaderValue::from(age.as_millis() as u64));
            response
        }
        Err(failure) => refusal(request.headers(), failure.into()),
    }
}

impl Cluster {
    /// Returns whether the cache is current. If it is not, the shared log is away and the cache may still be read.
    async fn wait_to_read(&self) -> Answer<bool> {
        let behind = |_| Failure::OutOfStep("this server is still reading the latest writes".to_owned());
        if timeout(CATCH_UP_TIME, self.member.catch_up()).await.map_err(behind)? {
            return Ok(true);
        }
        if self.judge(Check::Read).is_ok() {
            return Ok(false);
        }
        let standing = self.member.standing();
        Err(match standing.role {
            Role::Leaving => Failure::Stopping,
            _ => Failure::OutOfStep(format!(
                "this server has not reached PostgreSQL for {} s",
                standing.age().as_secs()
            )),
        })
    }

    /// The way to the leader, or `None` if this server is that.
    async fn find_leader(&self, is_forwarded: bool) -> Answer<Option<(Arc<LeaderLink>, Seat)>> {
        let deadline = Instant::now() + if is_forwarded { FORWARDED_TIME } else { ELECTION_TIME };
        let mut obstacle = "no server leads at the moment".to_owned();
        loop {
            match &*self.member.standing() {
                standing if standing.leads() => return Ok(None),
                standing if standing.role == Role::Leaving || self.stop.is_cancelled() => {
                    return Err(Failure::Stopping);
                }
                // This is answered before any token is checked, so the cause is only in the log.
                standing if standing.problem.is_some() => {
                    return Err(Failure::OutOfStep(
                        "this server cannot reach PostgreSQL, so nothing was stored".to_owned(),
                    ));
                }
                _ => {}
            }
            if let Some(link) = self.link().filter(|_| !is_forwarded) {
                match link.ended.run_until_cancelled(tokio::time::timeout_at(deadline, link.seat())).await {
                    Some(Ok(Ok(seat))) => return Ok(Some((link, seat))),
                    Some(Ok(Err(cause))) => obstacle = format!("the leader cannot be reached ({cause})"),
                    Some(Err(_)) | None => {}
                }
            }
            if Instant::now() >= deadline {
                return Err(Failure::NoLeader(obstacle));
            }
            sleep(LOOK_INTERVAL).await;
        }
    }
}
