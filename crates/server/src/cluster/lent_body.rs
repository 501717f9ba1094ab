//! A request's body that can be taken back from a call that failed before it was sent.

use std::sync::Arc;

use axum::body::Body;
use futures_util::{TryStreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use parking_lot::Mutex;
use tonic::Status;

/// The body goes to whichever asks first: the call that it was lent to, or its owner.
pub(super) struct LentBody(Arc<Mutex<Option<Body>>>);

impl LentBody {
    /// Also returns the body to give to the call.
    pub(super) fn lend(body: Body) -> (Self, tonic::body::Body) {
        let owned = Arc::new(Mutex::new(Some(body)));
        let lent = owned.clone();
        // Once it is taken back, the call must fail. If it just ended, the leader would get an empty request.
        let first_read = async move {
            let body = lent.lock().take();
            body.map(BodyStream::new).ok_or_else(|| axum::Error::new(Status::cancelled("it was taken back")))
        };
        (Self(owned), tonic::body::Body::new(StreamBody::new(stream::once(first_read).try_flatten())))
    }

    /// `None` once the call has begun to read it.
    pub(super) fn take_back(self) -> Option<Body> {
        self.0.lock().take()
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn a_body_that_was_read_cannot_be_taken_back() {
        let (owner, lent) = LentBody::lend(Body::from("write"));
        assert_eq!(lent.collect().await.unwrap().to_bytes(), "write");
        assert!(owner.take_back().is_none());
    }

    #[tokio::test]
    async fn a_body_that_was_taken_back_is_whole_and_fails_its_call() {
        let (owner, lent) = LentBody::lend(Body::from("write"));
        assert_eq!(owner.take_back().unwrap().collect().await.unwrap().to_bytes(), "write");
        assert!(lent.collect().await.is_err());
    }
}
