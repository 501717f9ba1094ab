//! Signing in and out. The token stays in a cookie that scripts and other sites cannot use, and that
//! only the portal's pages accept. Those pages change nothing.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use crate::frame;
use crate::visit::{HOME, Portal, Visit, fields};

const COOKIE_NAME: &str = "gpuledger";

/// The token in the visitor's cookie.
pub(crate) fn secret(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).iter().filter_map(|header| header.to_str().ok());
    let mut cookies =
        lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    let (_, secret) = cookies.find(|(name, _)| *name == COOKIE_NAME)?;
    Some(secret)
}

/// The sign-in page. `next` is where the visitor was going.
pub(crate) fn form(problem: Option<&str>, next: &str) -> Response {
    let next = next.find(HOME).map_or(HOME, |start| &next[start..]);
    let body = html! {
        main.narrow #main {
            h1 { "Sign in" }
            p { "See your GPU usage, balances and statements." }
            @if let Some(problem) = problem { p.notice role="alert" { (frame::sentence(problem)) } }
            form method="post" action="/portal/sign-in" {
                input type="hidden" name="next" value=(next);
                label for="token" { "Access token" }
                input #token name="token" type="password" autocomplete="current-password" required autofocus;
                button { "Sign in" }
            }
            p.note { "Your provider gives you the token. It starts with glt_." }
        }
    };
    frame::document(StatusCode::UNAUTHORIZED, "Sign in", &body)
}

/// Whether another site sent the form. Such a form is refused, or that site could sign
/// a visitor in as someone else.
fn is_foreign(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
}

/// Sets the cookie to `value`, or removes it if that is empty. Then it redirects to `next`, if that is one of
/// the portal's own pages.
fn with_cookie(portal: &Portal, value: &str, next: &str) -> Response {
    let secure = if portal.has_tls { "; Secure" } else { "" };
    let ended = if value.is_empty() { "; Max-Age=0" } else { "" };
    let cookie = format!("{COOKIE_NAME}={value}; Path={HOME}; HttpOnly; SameSite=Lax{secure}{ended}");
    let is_own = next.starts_with(HOME) && next.bytes().all(|byte| byte.is_ascii_graphic());
    ([(SET_COOKIE, cookie)], Redirect::to(if is_own { next } else { HOME })).into_response()
}

pub(crate) async fn sign_in(State(portal): State<Portal>, headers: HeaderMap, body: Bytes) -> Response {
    let given = fields(&body);
    let [secret, next] = ["token", "next"].map(|field| given.get(field).map_or("", |value| value.trim()));
    if is_foreign(&headers) {
        return form(Some("another site sent that form; sign in here instead"), HOME);
    }
    match Visit::begin(&portal, Some(secret), "").await {
        Ok(visit) if visit.caller.token.is_some() => with_cookie(&portal, secret, next),
        // An open server lets the visitor in with no token, so there is none to keep.
        Ok(_) => with_cookie(&portal, "", next),
        Err(status) => form(Some(status.message()), next),
    }
}

pub(crate) async fn sign_out(State(portal): State<Portal>, headers: HeaderMap) -> Response {
    if is_foreign(&headers) { Redirect::to(HOME).into_response() } else { with_cookie(&portal, "", HOME) }
}
