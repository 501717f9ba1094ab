//! Decides where each request is answered, before anything else looks at it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::Response;
use gpuledger_api::client::AGE_HEADER;
use subtle::ConstantTimeEq;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::forward::{FORWARDED, Forwarded, forward};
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

enum Answerer {
    Here,
    /// This server, which says that its answer may be old.
    HereWithAge,
    Leader(Arc<LeaderLink>, Seat),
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

    let is_forwarded = mark.is_some();
    let deadline = Instant::now() + if is_forwarded { FORWARDED_TIME } else { ELECTION_TIME };
    let failure = loop {
        let answerer = routing.find_answerer(request.uri().path(), is_forwarded, deadline).await;
        let leader = match answerer {
            Ok(Answerer::Here) => return next.run(request).await,
            Ok(Answerer::HereWithAge) => {
                let age = cluster.member.standing().age();
                let mut response = next.run(request).await;
                response.headers_mut().insert(AGE_HEADER, HeaderValue::from(age.as_millis() as u64));
                return response;
            }
            Ok(Answerer::Leader(link, seat)) => (link, seat),
            Err(failure) => break failure,
        };

        let headers = request.headers().clone();
        request = match forward(leader, request, routing.is_for_portal, cluster.stop.clone()).await {
            Ok(Forwarded::Answered(response)) => return response,
            Ok(Forwarded::Unsent(request)) => *request,
            Err(failure) => return refusal(&headers, failure.into()),
        };
        if Instant::now() >= deadline {
            break Failure::NoLeader("the leader cannot be reached".to_owned());
        }
        sleep(LOOK_INTERVAL).await;
    };
    refusal(request.headers(), failure.into())
}

impl Routing {
    /// A request that needs a leader waits for one until `deadline`.
    async fn find_answerer(&self, path: &str, is_forwarded: bool, deadline: Instant) -> Answer<Answerer> {
        let cluster = &self.cluster;
        let current_if = |is_current| Ok(if is_current { Answerer::Here } else { Answerer::HereWithAge });
        match (self.need_of)(path) {
            // With no leader the portal fails to write, and says so on a page.
            Need::Leader if gpuledger_portal::serves(path) => {
                cluster.find_leader(is_forwarded, deadline).await.or(Ok(Answerer::Here))
            }
            Need::Leader => cluster.find_leader(is_forwarded, deadline).await,
            Need::CurrentCache => cluster.find_reader(is_forwarded).await,
            Need::Metrics => current_if(timeout(MONITOR_TIME, cluster.member.catch_up()).await == Ok(true)),
            Need::Nothing => current_if(cluster.member.standing().problem.is_none()),
        }
    }
}

impl Cluster {
    /// Waits until the cache is current, or the shared log is found to be away.
    async fn find_reader(&self, is_forwarded: bool) -> Answer<Answerer> {
        let behind = |_| Failure::OutOfStep("this server is still reading the latest writes".to_owned());
        if timeout(CATCH_UP_TIME, self.member.catch_up()).await.map_err(behind)? {
            return Ok(Answerer::Here);
        }
        if self.is_stopping() {
            return Err(Failure::Stopping);
        }
        if let Some(leader) = self.confirmed_leader(is_forwarded).await {
            return Ok(leader);
        }
        let seconds = self.member.standing().age().as_secs();
        let too_old =
            |_| Failure::OutOfStep(format!("this server has not reached PostgreSQL for {seconds} s"));
        self.judge(Check::Read).map(|()| Answerer::HereWithAge).map_err(too_old)
    }

    /// If this server alone is cut off from PostgreSQL, writes go on without it, and tokens may be revoked. So it
    /// asks the leader for as long as that says that it leads.
    async fn confirmed_leader(&self, is_forwarded: bool) -> Option<Answerer> {
        let link = self.link().filter(|link| !is_forwarded && link.is_confirmed.load(Ordering::Relaxed))?;
        let seat = link.seat().await.ok()?;
        Some(Answerer::Leader(link, seat))
    }

    /// Waits until this server leads, or reaches one that does.
    async fn find_leader(&self, is_forwarded: bool, deadline: Instant) -> Answer<Answerer> {
        let mut obstacle = "no server leads at the moment".to_owned();
        loop {
            if self.member.standing().leads() {
                return Ok(Answerer::Here);
            }
            if self.is_stopping() {
                return Err(Failure::Stopping);
            }
            if self.member.standing().problem.is_some() {
                // This is answered before any token is checked, so the cause is only in the log.
                let away = "this server cannot reach PostgreSQL, so nothing was stored";
                return self
                    .confirmed_leader(is_forwarded)
                    .await
                    .ok_or_else(|| Failure::OutOfStep(away.to_owned()));
            }

            if let Some(link) = self.link().filter(|_| !is_forwarded) {
                match link.ended.run_until_cancelled(timeout_at(deadline, link.seat())).await {
                    Some(Ok(Ok(seat))) => return Ok(Answerer::Leader(link, seat)),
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
