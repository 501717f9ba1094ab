//! The web portal: pages made on the server, with no script.
//!
//! It is a client of the gRPC service with the visitor's token, so it has no access rules of its own.

#![forbid(unsafe_code)]

mod frame;
mod pages;
mod session;
mod visit;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use gpuledger_render::sheet::html::STYLE;

use visit::{HOME, Portal, Visit};

/// Whether `path` is one of the portal's.
pub fn serves(path: &str) -> bool {
    matches!(path, "/" | "/portal") || path.starts_with(HOME)
}

/// `api` is the gRPC service behind its access rules.
pub fn routes(api: Router, has_tls: bool) -> Router {
    let style = async || {
        ([(CONTENT_TYPE, "text/css; charset=utf-8")], format!("{STYLE}{}", include_str!("portal.css")))
    };
    Router::new()
        .route("/", get(async || Redirect::to(HOME)))
        .route("/portal", get(async || Redirect::to(HOME)))
        .route("/portal/style.css", get(style))
        .route("/portal/sign-in", post(session::sign_in).get(async || Redirect::to(HOME)))
        .route("/portal/sign-out", post(session::sign_out))
        .route(HOME, get(page))
        .route("/portal/{*page}", get(page))
        .layer(axum::middleware::map_response(frame::protect))
        .with_state(Portal { api, has_tls })
}

async fn page(State(portal): State<Portal>, request: Request) -> Response {
    let (head, _) = request.into_parts();
    let secret = session::secret(&head.headers);
    let mut visit = match Visit::begin(&portal, secret, head.uri.query().unwrap_or_default()).await {
        Ok(visit) => visit,
        Err(status) => {
            // A visitor who has shown no token is only asked for one.
            let problem = secret.is_some().then(|| status.message());
            return session::form(problem, &head.uri.to_string());
        }
    };
    let name = head.uri.path().strip_prefix(HOME).unwrap_or_default();
    let outcome = pages::show(name, &mut visit).await;
    outcome.unwrap_or_else(|status| frame::refusal(&visit, &status)).into_response()
}
