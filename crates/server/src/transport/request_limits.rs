//! Reads a request's messages within bounds. tonic alone would buffer a whole message on every
//! stream at once, keep that buffer for as long as the stream lasts, and decode any number of empty
//! parts into far more memory than they were sent in.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use gpuledger_api::{REQUEST_BYTES_MAX, json};
use gpuledger_core::Invalid;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::MessageDescriptor;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::Status;

use crate::failure::{Answer, Failure};

/// A flag and a length.
pub(crate) const FRAME_HEAD_BYTES: usize = 5;
/// Messages in a message, and texts in its lists.
pub(crate) const PARTS_MAX: usize = 400_000;
/// A collector's messages are smaller, and so never wait for room.
const FREE_BYTES_MAX: usize = 16 << 10;
/// Those above it wait apart, so that they cannot hold up the others.
const MIDDLING_BYTES_MAX: usize = 1 << 20;
const ROOM_BYTES: usize = 2 * REQUEST_BYTES_MAX;
/// For a message that has begun: between two of its pieces, and in all.
const SILENCE_MAX: Duration = Duration::from_secs(20);
const MESSAGE_TIME_MAX: Duration = Duration::from_secs(120);

/// By field number, what decodes into memory of its own.
pub(crate) struct Shape(pub(crate) Vec<Option<Shape>>);

impl Shape {
    fn of(message: &MessageDescriptor) -> Self {
        let mut fields = Vec::new();
        for field in message.fields().filter(|it| it.is_list() || it.kind().as_message().is_some()) {
            fields.resize_with(fields.len().max(field.number() as usize + 1), || None);
            fields[field.number() as usize] =
                Some(field.kind().as_message().map_or(Self(Vec::new()), Self::of));
        }
        Self(fields)
    }

    pub(crate) fn has_too_many_parts(&self, bytes: &[u8]) -> bool {
        let mut count = 0;
        // No part is sent in under two bytes.
        if bytes.len() > 2 * PARTS_MAX {
            self.count(bytes, &mut count);
        }
        count > PARTS_MAX
    }

    /// Stops at anything malformed, which the decoder will refuse at the same place.
    fn count(&self, mut bytes: &[u8], count: &mut usize) -> Option<()> {
        while !self.0.is_empty() && !bytes.is_empty() && *count <= PARTS_MAX {
            let (number, wire_type) = decode_key(&mut bytes).ok()?;
            let length = match wire_type {
                WireType::Varint => decode_varint(&mut bytes).map(|_| 0).ok()?,
                WireType::LengthDelimited => usize::try_from(decode_varint(&mut bytes).ok()?).ok()?,
                WireType::SixtyFourBit => 8,
                WireType::ThirtyTwoBit => 4,
                WireType::StartGroup | WireType::EndGroup => 0,
            };
            let content = bytes.split_off(..length)?;
            if let Some(Some(inner)) = self.0.get(number as usize) {
                *count += 1;
                inner.count(content, count);
            }
        }
        Some(())
    }
}

static SHAPES: LazyLock<HashMap<String, Shape>> = LazyLock::new(|| {
    let methods =
        json::descriptors().get_service_by_name(SERVICE_NAME).map(|it| it.methods().collect::<Vec<_>>());
    methods
        .into_iter()
        .flatten()
        .map(|it| (format!("/{SERVICE_NAME}/{}", it.name()), Shape::of(&it.input())))
        .collect()
});

/// For the messages that are being read, from all callers together.
#[derive(Clone)]
pub(crate) struct ByteBudget([Arc<Semaphore>; 2]);

impl Default for ByteBudget {
    fn default() -> Self {
        Self([(); 2].map(|()| Arc::new(Semaphore::new(ROOM_BYTES))))
    }
}

pub(crate) enum Unread {
    /// Or cut short.
    TooLong,
    Stalled,
}

impl ByteBudget {
    async fn take(&self, length: usize) -> Option<OwnedSemaphorePermit> {
        if length <= FREE_BYTES_MAX {
            return None;
        }
        self.0[usize::from(length > MIDDLING_BYTES_MAX)].clone().acquire_many_owned(length as u32).await.ok()
    }

    /// A body that is one message. One of unknown length takes room for the longest, once it needs any.
    pub(crate) async fn read(&self, mut body: Body) -> Result<Message, Unread> {
        let length = body.size_hint().upper().map_or(REQUEST_BYTES_MAX, |it| it as usize);
        if length > REQUEST_BYTES_MAX {
            return Err(Unread::TooLong);
        }
        let (mut bytes, mut room, mut due) = (Vec::new(), None, Instant::now() + MESSAGE_TIME_MAX);
        while let Some(frame) = timeout_at(due.min(Instant::now() + SILENCE_MAX), body.frame())
            .await
            .map_err(|_| Unread::Stalled)?
        {
            let piece = frame.map_err(|_| Unread::TooLong)?.into_data().unwrap_or_default();
            if bytes.len() + piece.len() > length {
                return Err(Unread::TooLong);
            } else if room.is_none() && bytes.len() + piece.len() > FREE_BYTES_MAX {
                room = self.take(length).await;
                due = Instant::now() + MESSAGE_TIME_MAX;
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Message { bytes: bytes.into(), _room: room })
    }
}

pub(crate) struct Message {
    pub(crate) bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

pub(crate) struct Messages {
    body: Body,
    unread: Bytes,
    shape: &'static Shape,
    room: ByteBudget,
}

/// How a request's messages reach a handler that reads them itself.
#[derive(Clone)]
struct Handover(Arc<Mutex<Option<Messages>>>);

pub(crate) fn too_many_parts() -> Failure {
    Invalid::new(format!("it has over {PARTS_MAX} parts"), "split it").at("request").into()
}

pub(crate) fn stalled() -> Failure {
    Status::deadline_exceeded("a message stalled on its way, and nothing of it was stored; send it again")
        .into()
}

impl Messages {
    pub(crate) fn of<Q>(request: &tonic::Request<Q>) -> Answer<Self> {
        let messages = request.extensions().get::<Handover>().and_then(|it| it.0.lock().take());
        messages.ok_or_else(|| Failure::Internal("the call's messages were not handed over".to_owned()))
    }

    /// Returns whether there is more.
    async fn refill(&mut self) -> Answer<bool> {
        while self.unread.is_empty() {
            // An empty slice would keep the connection's buffer from being used again.
            self.unread = Bytes::new();
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            self.unread = frame
                .map_err(|error| Status::from_error(error.into_inner()))?
                .into_data()
                .unwrap_or_default();
        }
        Ok(true)
    }

    async fn take(&mut self, length: usize) -> Answer<Bytes> {
        if self.unread.len() >= length {
            return Ok(self.unread.split_to(length));
        }
        let gathering = async {
            let mut bytes = Vec::with_capacity(length);
            while bytes.len() < length {
                if !timeout(SILENCE_MAX, self.refill()).await.map_err(|_| stalled())?? {
                    return Err(Invalid::new("it is cut short", "send it whole").at("request").into());
                }
                bytes.extend_from_slice(&self.unread.split_to(self.unread.len().min(length - bytes.len())));
            }
            Ok(bytes.into())
        };
        timeout(MESSAGE_TIME_MAX, gathering).await.map_err(|_| stalled())?
    }

    pub(crate) async fn next(&mut self) -> Answer<Option<Message>> {
        if !self.refill().await? {
            return Ok(None);
        }
        let head = self.take(FRAME_HEAD_BYTES).await?;
        let length = head.last_chunk().map_or(0, |it| u32::from_be_bytes(*it));
        if head[0] != 0 {
            return Err(Status::unimplemented("the message is compressed; send it plain").into());
        } else if length as usize > REQUEST_BYTES_MAX {
            let problem =
                format!("the message has {length} bytes, and the limit is {REQUEST_BYTES_MAX}; split it");
            return Err(Status::out_of_range(problem).into());
        }
        let room = self.room.take(length as usize).await;
        let bytes = self.take(length as usize).await?;
        if self.shape.has_too_many_parts(&bytes) {
            return Err(too_many_parts());
        }
        Ok(Some(Message { bytes, _room: room }))
    }

    /// For tonic to decode. Each keeps its room until the next is asked for.
    fn into_body(self) -> Body {
        Body::from_stream(futures_util::stream::try_unfold((self, None), |(mut messages, last)| async move {
            drop::<Option<Message>>(last);
            let Some(message) = messages.next().await? else { return Ok::<_, Status>(None) };
            Ok(Some((framed(&message.bytes), (messages, Some(message)))))
        }))
    }
}

pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

pub(crate) async fn limit_request(State(room): State<ByteBudget>, request: Request, next: Next) -> Response {
    let Some(shape) = SHAPES.get(request.uri().path()) else { return next.run(request).await };
    let (mut head, body) = request.into_parts();
    let messages = Messages { body, unread: Bytes::new(), shape, room };
    let body = if head.uri.path().ends_with("/StreamSamples") {
        head.extensions.insert(Handover(Arc::new(Mutex::new(Some(messages)))));
        Body::empty()
    } else {
        messages.into_body()
    };
    next.run(Request::from_parts(head, body)).await
}
