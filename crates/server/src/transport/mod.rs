//! Bytes in and out: TLS, the bounds on a request, and JSON over HTTP. It knows no RPC and no caller.

mod json;
mod request_limits;
mod tls;

pub(crate) use json::{JSON_PREFIX, refusal, with_json_routes};
pub(crate) use request_limits::{ByteBudget, Messages, PARTS_MAX, Shape, Unread, limit_request};
pub use tls::Tls;
