//! The portal's routes, and what every request goes through.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, Method};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use gpuledger_render::sheet::html::STYLE;

use crate::layout::refusal;
use crate::sign_in::{self, Entrance, Sessions, Settings, TokenInCookie};
use crate::web::{HOME, Portal};
use crate::{forms, pages};

/// A form may carry the comparison of a large fleet's logs.
const BODY_BYTES_MAX: usize = 32 << 20;
const SIGN_IN_BYTES_MAX: usize = 64 << 10;

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Whether `path` is one of the portal's.
pub fn serves(path: &str) -> bool {
    matches!(path, "/" | "/portal") || path.starts_with(HOME)
}

/// Whether a request for `path` may begin or end a session.
pub fn keeps_sessions(path: &str) -> bool {
    path.starts_with("/portal/sign-")
}

/// Like [`routes_with`], for a service that keeps no sessions. A visitor's cookie then holds the token itself.
pub fn routes(api: Router, has_tls: bool) -> Router {
    routes_with(api, Arc::new(TokenInCookie), Settings::default(), has_tls)
}

/// `api` is the gRPC service behind its access rules, which take the secrets of `sessions` as tokens.
pub fn routes_with(api: Router, sessions: Arc<dyn Sessions>, settings: Settings, has_tls: bool) -> Router {
    let style = async || {
        ([(CONTENT_TYPE, "text/css; charset=utf-8")], format!("{STYLE}{}", include_str!("portal.css")))
    };
    let portal = Arc::new(Portal::new(api, !settings.guests.is_empty()));
    let by_token = post(sign_in::by_token).layer(DefaultBodyLimit::max(SIGN_IN_BYTES_MAX));
    Router::new()
        .route("/", get(async || Redirect::to(HOME)))
        .route("/portal", get(async || Redirect::to(HOME)))
        .route("/portal/style.css", get(style))
        .route("/portal/sign-in", by_token.get(async || Redirect::to(HOME)))
        .route("/portal/sign-in/start", get(sign_in::to_provider))
        .route("/portal/sign-in/return", get(sign_in::from_provider))
        .route("/portal/sign-in/link", get(sign_in::by_link))
        .route("/portal/sign-out", post(sign_in::sign_out))
        .route(HOME, get(answer))
        .route("/portal/{*page}", get(answer).post(answer))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(axum::middleware::map_response(protect))
        .with_state(Arc::new(Entrance { portal, sessions, settings, has_tls }))
}

/// Adds the security headers that every response carries.
async fn protect(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Shows a page, or takes a form. The body is read only once the visitor is known.
async fn answer(State(entrance): State<Arc<Entrance>>, request: Request) -> Response {
    let mut visit = match entrance.admit(request.headers(), request.uri()).await {
        Ok(visit) => visit,
        Err(sign_in_page) => return *sign_in_page,
    };
    let outcome = if request.method() == Method::POST {
        forms::submit(&mut visit, request).await
    } else if let Some(form) = forms::show(&visit).await {
        form
    } else {
        pages::show(&visit).await
    };
    outcome.unwrap_or_else(|status| refusal(&visit, &status))
}
