//! Bytes in and out: TLS, the bounds on a request, and JSON over HTTP. It knows no RPC and no caller.

mod health;
mod json;
mod request_limits;
mod tls;

pub(crate) use health::{Check, Judge, health_routes, is_health_check};
pub(crate) use json::{JSON_PREFIX, is_grpc, refusal, with_json_routes};
pub(crate) use request_limits::{
    ByteBudget, CALLS_PER_CONNECTION_MAX, Messages, PARTS_MAX, Shape, Unread, limit_request,
};
pub use tls::Tls;
