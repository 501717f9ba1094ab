//! Passes one request to the leader as it is, and its answer back. The leader checks the caller.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Version};
use axum::response::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tower::ServiceExt;

use super::leader_link::{LeaderLink, Seat, root_cause};
use super::lent_body::LentBody;
use crate::failure::{Answer, Failure};
use crate::transport::is_grpc;

/// Marks a request that a follower has passed on, so that it is not passed on again. If the request is a call of
/// that server's portal, the value is the leader's key for those.
pub(super) const FORWARDED: &str = "gpuledger-forwarded";

/// What came of passing a request on.
pub(super) enum Forwarded {
    Answered(Response),
    /// The leader was gone before the request was sent, so another may be asked.
    Unsent(Box<Request>),
}

/// An answer that is on its way through.
struct Relay {
    body: tonic::body::Body,
    link: Arc<LeaderLink>,
    stop: CancellationToken,
    is_grpc: bool,
    _seat: Seat,
}

fn replaced() -> Failure {
    Failure::LeaderLost("it is no longer known to lead".to_owned())
}

pub(super) async fn forward(
    (link, seat): (Arc<LeaderLink>, Seat),
    request: Request,
    is_from_portal: bool,
    stop: CancellationToken,
) -> Answer<Forwarded> {
    let (head, body) = request.into_parts();
    let (owned_body, lent_body) = LentBody::lend(body);
    let request = Request::from_parts(head_for_leader(head.clone(), &link, is_from_portal)?, lent_body);

    let failure = match link.ended.run_until_cancelled(seat.channel.clone().oneshot(request)).await {
        Some(Ok(mut response)) => {
            *response.version_mut() = head.version;
            let is_grpc = is_grpc(&head.headers);
            let relay = |body| Relay { body, link, stop, is_grpc, _seat: seat }.into_body();
            return Ok(Forwarded::Answered(response.map(relay)));
        }
        Some(Err(error)) => {
            link.forget_connections().await;
            Failure::LeaderLost(root_cause(&error))
        }
        None => replaced(),
    };
    let body = owned_body.take_back().ok_or(failure)?;
    Ok(Forwarded::Unsent(Box::new(Request::from_parts(head, body))))
}

fn head_for_leader(mut head: Parts, link: &LeaderLink, is_from_portal: bool) -> Answer<Parts> {
    head.version = Version::HTTP_2;
    // The leader judges by the host that the caller asked for, and the channel replaces the URI's.
    if let Some(host) = head.uri.authority().and_then(|authority| authority.as_str().parse().ok()) {
        head.headers.entry(HOST).or_insert(host);
    }
    let key = if is_from_portal { &link.leader.portal_key } else { "yes" };
    let mut mark = HeaderValue::from_str(key).map_err(|error| Failure::Internal(error.to_string()))?;
    mark.set_sensitive(true);
    head.headers.insert(FORWARDED, mark);
    Ok(head)
}

impl Relay {
    fn into_body(self) -> Body {
        // gRPC sends an error that has no message as headers alone, and clients need those to end the stream.
        if self.body.is_end_stream() {
            return Body::empty();
        }
        Body::new(StreamBody::new(futures_util::stream::unfold(Some(self), Self::next_frame)))
    }

    /// If the leader is lost on the way, a gRPC answer ends with a status that says so. Any other is cut short.
    async fn next_frame(relay: Option<Self>) -> Option<(Result<Frame<Bytes>, Status>, Option<Self>)> {
        let mut relay = relay?;
        let failure = tokio::select! {
            frame = relay.body.frame() => match frame? {
                Ok(frame) => return Some((Ok(frame), Some(relay))),
                Err(error) => Failure::LeaderLost(root_cause(&error)),
            },
            () = relay.link.ended.cancelled() => replaced(),
            () = relay.stop.cancelled() => Failure::Stopping,
        };
        let status = Status::from(failure);
        let mut trailers = HeaderMap::new();
        let has_trailers = relay.is_grpc && status.add_header(&mut trailers).is_ok();
        Some((if has_trailers { Ok(Frame::trailers(trailers)) } else { Err(status) }, None))
    }
}
