//! Each unary call as JSON over HTTP, turned into the gRPC call so that the two cannot differ.

use std::collections::BTreeMap;

use axum::Router;
use axum::body::Body;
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

/// `grpc` with the JSON routes beside it.
pub(crate) fn with_json_routes(grpc: Router) -> Router {
    // A room of their own, since each keeps its room while it waits for gRPC's.
    grpc.clone()
        .route(&format!("/{JSON_PREFIX}/{{method}}"), any(answer).with_state((grpc, ByteBudget::default())))
}

fn has_type(headers: &HeaderMap, wanted: &str) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().to_ascii_lowercase().starts_with(wanted.as_bytes()))
}

/// In the form that the request came in.
pub(crate) fn refusal(request: &HeaderMap, status: Status) -> Response {
    if has_type(request, GRPC) { status.into_http() } else { error_response(&status) }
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
    let method =
        json::descriptors().get_service_by_name(SERVICE_NAME)?.methods().find(|it| it.name() == name)?;
    (!method.is_client_streaming() && !method.is_server_streaming()).then_some(method)
}

fn internal(error: impl ToString) -> Failure {
    Failure::Internal(error.to_string())
}

async fn transcode(grpc: Router, room: &ByteBudget, name: &str, request: Request) -> Answer<Value> {
    let method = unary_method(name)
        .ok_or_else(|| Failure::NoRoute(format!("{name} is a stream; call it with gRPC")))?;
    let (mut head, body) = request.into_parts();
    // A browser sends neither of these to another site without asking it first.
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
    let (text, input) = (received.bytes.clone(), method.input());
    if text.iter().filter(|byte| **byte == b'{').count() > PARTS_MAX {
        return Err(too_many_parts());
    }
    let read = move || json::json_to_encoded(input, if text.is_empty() { b"{}" } else { &text });
    let message = tokio::task::spawn_blocking(read).await.map_err(internal)?.map_err(|error| {
        Invalid::new(error.to_string(), format!("send a {} as JSON", method.input().name())).at("body")
    })?;
    head.uri = format!("/{SERVICE_NAME}/{name}").parse().map_err(internal)?;
    head.headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(GRPC))]);

    let Ok(response) = grpc.oneshot(Request::from_parts(head, Body::from(framed(&message)))).await;
    let (head, body) = response.into_parts();
    let body = body.collect().await.map_err(internal)?;
    match Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
        Some(status) if status.code() != Code::Ok => Err(status.into()),
        _ => json::encoded_to_json(
            &method.output(),
            body.to_bytes().get(FRAME_HEAD_BYTES..).unwrap_or_default(),
        )
        .map_err(internal),
    }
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
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        Code::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED"),
        Code::DataLoss => (StatusCode::INTERNAL_SERVER_ERROR, "DATA_LOSS"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
    };
    let (reason, metadata) = (status.get_details_error_info())
        .map_or((name.to_owned(), BTreeMap::new()), |it| (it.reason, it.metadata.into_iter().collect()));
    let error = json!({
        "code": code.as_u16(), "status": name, "message": status.message(), "reason": reason, "metadata": metadata,
    });
    let mut response = json_response(code, &json!({ "error": error }));
    if code == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
