//! Serves each unary call as JSON over HTTP. A request is turned into the gRPC call, so the
//! two cannot differ.

use std::collections::BTreeMap;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use gpuledger_api::{REQUEST_BYTES_MAX, json};
use gpuledger_core::Invalid;
use http_body_util::BodyExt;
use prost_reflect::MethodDescriptor;
use serde_json::{Value, json};
use tonic::{Code, Status};
use tonic_types::StatusExt;
use tower::ServiceExt;

use super::request_limits::{
    ByteBudget, FRAME_HEAD_BYTES, PARTS_MAX, Unread, framed, stalled, too_many_parts,
};
use crate::failure::{Answer, Failure};

pub(crate) const JSON_PREFIX: &str = "v1";
const JSON: &str = "application/json";
const GRPC: &str = "application/grpc";

/// Adds the JSON routes to `grpc`.
pub(crate) fn with_json_routes(grpc: Router) -> Router {
    // JSON has a budget of its own, since a request keeps its share of that while it waits for gRPC's.
    let handler = any(answer).with_state((grpc.clone(), ByteBudget::default()));
    grpc.route(&format!("/{JSON_PREFIX}/{{method}}"), handler)
}

fn has_type(headers: &HeaderMap, wanted: &str) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().to_ascii_lowercase().starts_with(wanted.as_bytes()))
}

pub(crate) fn is_grpc(request: &HeaderMap) -> bool {
    has_type(request, GRPC)
}

/// An error response in the form that the request came in, gRPC or JSON.
pub(crate) fn refusal(request: &HeaderMap, status: Status) -> Response {
    if is_grpc(request) { status.into_http() } else { error_response(&status) }
}

async fn answer(
    State((grpc, room)): State<(Router, ByteBudget)>,
    Path(method): Path<String>,
    request: Request,
) -> Response {
    match transcode(grpc, &room, &method, request).await {
        Ok(reply) => json_response(StatusCode::OK, &reply),
        Err(failure) => error_response(&failure.into()),
    }
}

fn unary_method(name: &str) -> Option<MethodDescriptor> {
    let service = json::descriptors().get_service_by_name(SERVICE_NAME)?;
    let method = service.methods().find(|method| method.name() == name)?;
    (!method.is_client_streaming() && !method.is_server_streaming()).then_some(method)
}

fn internal(error: impl ToString) -> Failure {
    Failure::Internal(error.to_string())
}

/// Makes the gRPC call `name` from a JSON request, and returns its reply as JSON.
async fn transcode(grpc: Router, room: &ByteBudget, name: &str, request: Request) -> Answer<Value> {
    let method = unary_method(name)
        .ok_or_else(|| Failure::NoRoute(format!("{name} is a stream; call it with gRPC")))?;
    let (mut head, body) = request.into_parts();
    // A browser does not POST JSON to another site without asking that site first.
    if head.method != Method::POST || !has_type(&head.headers, JSON) {
        return Err(Invalid::new("it is not a POST of JSON", format!("POST it with `content-type: {JSON}`"))
            .at("request")
            .into());
    }

    let received = room.read(body).await.map_err(|unread| match unread {
        Unread::Stalled => stalled(),
        Unread::TooLong => {
            Invalid::new(format!("it is cut short or over {REQUEST_BYTES_MAX} bytes"), "send less")
                .at("body")
                .into()
        }
    })?;
    let message = encode_request(&method, received.bytes.clone()).await?;
    head.uri = format!("/{SERVICE_NAME}/{name}").parse().map_err(internal)?;
    head.headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(GRPC))]);

    let Ok(response) = grpc.oneshot(Request::from_parts(head, Body::from(framed(&message)))).await;
    decode_reply(&method, response).await
}

/// Turns the JSON of a request into protobuf. An empty body is a request with no fields.
async fn encode_request(method: &MethodDescriptor, text: Bytes) -> Answer<Vec<u8>> {
    // Every message within the request begins with a brace, so this bounds them before any is parsed.
    if text.iter().filter(|byte| **byte == b'{').count() > PARTS_MAX {
        return Err(too_many_parts());
    }
    let input = method.input();
    let encode = move || json::json_to_encoded(input, if text.is_empty() { b"{}" } else { &text });
    let encoded = tokio::task::spawn_blocking(encode).await.map_err(internal)?;
    encoded.map_err(|error| {
        let remedy = format!("send a {} as JSON", method.input().name());
        Invalid::new(error.to_string(), remedy).at("body").into()
    })
}

/// Turns a gRPC response into JSON, or into the failure that its status reports.
async fn decode_reply(method: &MethodDescriptor, response: Response) -> Answer<Value> {
    let (head, body) = response.into_parts();
    let body = body.collect().await.map_err(internal)?;
    if let Some(status) = Status::from_header_map(body.trailers().unwrap_or(&head.headers))
        && status.code() != Code::Ok
    {
        return Err(status.into());
    }
    let frame = body.to_bytes();
    let message = frame.get(FRAME_HEAD_BYTES..).unwrap_or_default();
    json::encoded_to_json(&method.output(), message).map_err(internal)
}

fn json_response(code: StatusCode, body: &Value) -> Response {
    let headers = [(CONTENT_TYPE, JSON), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (code, headers, format!("{body}\n")).into_response()
}

fn error_response(status: &Status) -> Response {
    let (code, name) = match status.code() {
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
        Code::FailedPrecondition => (StatusCode::BAD_REQUEST, "FAILED_PRECONDITION"),
        Code::OutOfRange => (StatusCode::BAD_REQUEST, "OUT_OF_RANGE"),
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
        Code::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        Code::Unimplemented => (StatusCode::NOT_FOUND, "UNIMPLEMENTED"),
        Code::AlreadyExists => (StatusCode::CONFLICT, "ALREADY_EXISTS"),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        Code::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED"),
        Code::DataLoss => (StatusCode::INTERNAL_SERVER_ERROR, "DATA_LOSS"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
    };
    let (reason, metadata) = match status.get_details_error_info() {
        Some(info) => (info.reason, info.metadata.into_iter().collect()),
        None => (name.to_owned(), BTreeMap::new()),
    };
    let error = json!({
        "code": code.as_u16(), "status": name, "message": status.message(), "reason": reason, "metadata": metadata,
    });

    let mut response = json_response(code, &json!({ "error": error }));
    if code == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
