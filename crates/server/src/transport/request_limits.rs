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

/// A gRPC message is preceded by a byte that says whether it is compressed, and four that give its length.
pub(super) const FRAME_HEAD_BYTES: usize = 5;
/// The most parts in a request. A part is a message within it, or a text in one of its lists.
pub(crate) const PARTS_MAX: usize = 400_000;
pub(crate) const CALLS_PER_CONNECTION_MAX: u32 = 200;
/// A message up to this size takes nothing from the budget. A collector's are smaller, and so never wait.
const FREE_BYTES_MAX: usize = 16 << 10;
/// Messages above this size wait apart, so that they cannot hold up the others.
const MEDIUM_BYTES_MAX: usize = 1 << 20;
/// The size of each of a budget's two rooms.
const ROOM_BYTES: usize = 2 * REQUEST_BYTES_MAX;
/// The longest wait between two pieces of a message that has begun.
const SILENCE_MAX: Duration = Duration::from_secs(20);
/// The longest that a whole message may take to arrive.
const MESSAGE_TIME_MAX: Duration = Duration::from_secs(120);

/// Which fields of a message are parts, and so decode into memory of their own. The list is indexed by field
/// number, and has the shape of each such field.
pub(crate) struct Shape(pub(crate) Vec<Option<Shape>>);

impl Shape {
    fn of(message: &MessageDescriptor) -> Self {
        let mut fields = Vec::new();
        for field in message.fields().filter(|field| field.is_list() || field.kind().as_message().is_some()) {
            let number = field.number() as usize;
            fields.resize_with(fields.len().max(number + 1), || None);
            fields[number] = Some(field.kind().as_message().map_or(Self(Vec::new()), Self::of));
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

    /// Adds the parts in `bytes` to `count`. Stops at anything malformed, which the decoder will refuse
    /// at the same place.
    fn count(&self, mut bytes: &[u8], count: &mut usize) -> Option<()> {
        let Self(fields) = self;
        while !fields.is_empty() && !bytes.is_empty() && *count <= PARTS_MAX {
            let (number, wire_type) = decode_key(&mut bytes).ok()?;
            let length = match wire_type {
                WireType::Varint => decode_varint(&mut bytes).map(|_| 0).ok()?,
                WireType::LengthDelimited => usize::try_from(decode_varint(&mut bytes).ok()?).ok()?,
                WireType::SixtyFourBit => 8,
                WireType::ThirtyTwoBit => 4,
                WireType::StartGroup | WireType::EndGroup => 0,
            };
            let content = bytes.split_off(..length)?;
            if let Some(Some(inner)) = fields.get(number as usize) {
                *count += 1;
                inner.count(content, count);
            }
        }
        Some(())
    }
}

/// The shape of each RPC's request, by the RPC's path.
static SHAPES: LazyLock<HashMap<String, Shape>> = LazyLock::new(|| {
    let mut shapes = HashMap::new();
    if let Some(service) = json::descriptors().get_service_by_name(SERVICE_NAME) {
        for method in service.methods() {
            shapes.insert(format!("/{SERVICE_NAME}/{}", method.name()), Shape::of(&method.input()));
        }
    }
    shapes
});

/// Bounds the memory of the messages that are being read, from all callers together.
#[derive(Clone)]
pub(crate) struct ByteBudget {
    medium_room: Arc<Semaphore>,
    large_room: Arc<Semaphore>,
}

impl Default for ByteBudget {
    fn default() -> Self {
        Self {
            medium_room: Arc::new(Semaphore::new(ROOM_BYTES)),
            large_room: Arc::new(Semaphore::new(ROOM_BYTES)),
        }
    }
}

/// Why a body could not be read.
pub(crate) enum Unread {
    /// The body is over the limit, or was cut short.
    TooLong,
    Stalled,
}

impl ByteBudget {
    /// Waits for room for a message of `length` bytes. A small one needs none.
    async fn take(&self, length: usize) -> Option<OwnedSemaphorePermit> {
        if length <= FREE_BYTES_MAX {
            return None;
        }
        let room = if length > MEDIUM_BYTES_MAX { &self.large_room } else { &self.medium_room };
        room.clone().acquire_many_owned(length as u32).await.ok()
    }

    /// Reads a body that is one message. One of unknown length takes room for the longest, once it needs any.
    pub(crate) async fn read(&self, mut body: Body) -> Result<Message, Unread> {
        let length = body.size_hint().upper().map_or(REQUEST_BYTES_MAX, |upper| upper as usize);
        if length > REQUEST_BYTES_MAX {
            return Err(Unread::TooLong);
        }

        let mut bytes = Vec::new();
        let mut room = None;
        let mut due = Instant::now() + MESSAGE_TIME_MAX;
        loop {
            let frame_due = due.min(Instant::now() + SILENCE_MAX);
            let frame = timeout_at(frame_due, body.frame()).await.map_err(|_| Unread::Stalled)?;
            let Some(frame) = frame else { break };
            let piece = frame.map_err(|_| Unread::TooLong)?.into_data().unwrap_or_default();
            if bytes.len() + piece.len() > length {
                return Err(Unread::TooLong);
            }
            if room.is_none() && bytes.len() + piece.len() > FREE_BYTES_MAX {
                room = self.take(length).await;
                // The wait for room does not count against the sender.
                due = Instant::now() + MESSAGE_TIME_MAX;
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Message { bytes: bytes.into(), _room: room })
    }
}

/// The bytes of one message. They count against the budget until this is dropped.
pub(crate) struct Message {
    pub(crate) bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

/// Reads the messages of one gRPC request.
pub(crate) struct Messages {
    body: Body,
    /// What is left of the body's latest piece.
    unread: Bytes,
    shape: &'static Shape,
    room: ByteBudget,
}

/// How a request's messages reach a handler that reads them itself.
#[derive(Clone)]
struct Handover(Arc<Mutex<Option<Messages>>>);

pub(super) fn too_many_parts() -> Failure {
    Invalid::new(format!("it has over {PARTS_MAX} parts"), "split it").at("request").into()
}

pub(super) fn stalled() -> Failure {
    Status::deadline_exceeded("a message stalled on its way, and nothing of it was stored; send it again")
        .into()
}

impl Messages {
    /// Takes the messages that [`limit_request`] handed over with `request`.
    pub(crate) fn of<Q>(request: &tonic::Request<Q>) -> Answer<Self> {
        let messages = request.extensions().get::<Handover>().and_then(|Handover(slot)| slot.lock().take());
        messages.ok_or_else(|| Failure::Internal("the call's messages were not handed over".to_owned()))
    }

    /// Waits until there are unread bytes. Returns `false` if the body ends first.
    async fn refill(&mut self) -> Answer<bool> {
        while self.unread.is_empty() {
            // An empty slice would keep the connection's buffer from being used again.
            self.unread = Bytes::new();
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            let frame = frame.map_err(|error| Status::from_error(error.into_inner()))?;
            self.unread = frame.into_data().unwrap_or_default();
        }
        Ok(true)
    }

    /// Reads exactly `length` bytes.
    async fn take(&mut self, length: usize) -> Answer<Bytes> {
        if self.unread.len() >= length {
            return Ok(self.unread.split_to(length));
        }
        let gathering = async {
            let mut bytes = Vec::with_capacity(length);
            while bytes.len() < length {
                let has_more = timeout(SILENCE_MAX, self.refill()).await.map_err(|_| stalled())??;
                if !has_more {
                    return Err(Invalid::new("it is cut short", "send it whole").at("request").into());
                }
                let piece_length = self.unread.len().min(length - bytes.len());
                bytes.extend_from_slice(&self.unread.split_to(piece_length));
            }
            Ok(bytes.into())
        };
        timeout(MESSAGE_TIME_MAX, gathering).await.map_err(|_| stalled())?
    }

    /// The next message, or `None` at the end of the request.
    pub(crate) async fn next(&mut self) -> Answer<Option<Message>> {
        if !self.refill().await? {
            return Ok(None);
        }

        let head = self.take(FRAME_HEAD_BYTES).await?;
        let length = head.last_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes));
        let is_compressed = head[0] != 0;
        if is_compressed {
            return Err(Status::unimplemented("the message is compressed; send it plain").into());
        }
        if length as usize > REQUEST_BYTES_MAX {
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

    /// The checked messages as a body for tonic to decode. Each keeps its room until the next is asked for.
    fn into_body(self) -> Body {
        Body::from_stream(futures_util::stream::try_unfold((self, None), |(mut messages, last)| async move {
            drop::<Option<Message>>(last);
            let Some(message) = messages.next().await? else { return Ok::<_, Status>(None) };
            Ok(Some((framed(&message.bytes), (messages, Some(message)))))
        }))
    }
}

/// Puts the head of an uncompressed gRPC frame before `message`.
pub(super) fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// The middleware that applies these limits to the ledger's RPCs. The sample stream reads its messages
/// itself, so that each can keep its room until its batch is queued.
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
