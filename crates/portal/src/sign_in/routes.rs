//! The routes that begin and end a session.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};

use super::entrance::{Entrance, Proof, SESSION_COOKIE, cookie};
use super::open_id::Attempt;
use crate::web::{HOME, Visit, address, fields, is_foreign};

/// It holds what the identity provider's answer is checked against.
const ATTEMPT_COOKIE: &str = "gpuledger-sign-in";

type Shared = State<Arc<Entrance>>;

/// The path of the link that has this `secret`.
pub fn link_address(secret: &str) -> String {
    address("sign-in/link", &[("code", secret)])
}

fn asked(uri: &Uri, field: &str) -> String {
    fields(uri.query().unwrap_or_default().as_bytes()).remove(field).unwrap_or_default()
}

pub(crate) async fn by_token(State(entrance): Shared, headers: HeaderMap, uri: Uri, body: Bytes) -> Response {
    // Otherwise another site could sign a visitor in as someone else.
    if is_foreign(&headers) {
        return entrance.page(Some("another site sent that form; sign in here instead"), HOME);
    }
    let given = fields(&body);
    let [token, guest, next] =
        ["token", "guest", "next"].map(|field| given.get(field).map_or("", |value| value.trim()));
    let guest = guest.parse().ok().and_then(|index: usize| entrance.settings.guests.get(index));
    let secret = guest.map_or(token, |guest| &guest.secret);
    match Visit::begin(&entrance.portal, Some(secret), &uri).await {
        Ok(visit) if visit.caller.token.is_some() => {
            entrance.let_in(Proof::Token(secret.to_owned()), &headers, next).await
        }
        // An open server lets the visitor in with no token, so there is no session to keep.
        Ok(_) => ([entrance.set_cookie(SESSION_COOKIE, "")], Redirect::to(HOME)).into_response(),
        Err(status) => entrance.page(Some(status.message()), next),
    }
}

pub(crate) async fn by_link(
    State(entrance): Shared,
    method: Method,
    headers: HeaderMap,
    uri: Uri,
) -> Response {
    // A program that only checks the link must not use it up.
    if method == Method::HEAD {
        return StatusCode::OK.into_response();
    }
    entrance.let_in(Proof::Link(asked(&uri, "code")), &headers, HOME).await
}

pub(crate) async fn to_provider(State(entrance): Shared, uri: Uri) -> Response {
    let Some(provider) = &entrance.settings.open_id else { return Redirect::to(HOME).into_response() };
    let next = asked(&uri, "next");
    match provider.begin(&next).await {
        Ok((url, attempt)) => {
            ([entrance.set_cookie(ATTEMPT_COOKIE, &attempt.to_cookie())], Redirect::to(&url)).into_response()
        }
        Err(problem) => entrance.page(Some(&problem), &next),
    }
}

pub(crate) async fn from_provider(State(entrance): Shared, headers: HeaderMap, uri: Uri) -> Response {
    let Some(provider) = &entrance.settings.open_id else { return Redirect::to(HOME).into_response() };
    let attempt = cookie(&headers, ATTEMPT_COOKIE).and_then(Attempt::from_cookie);
    let Some(attempt) = attempt.filter(|attempt| attempt.is_answered_by(&asked(&uri, "state"))) else {
        return entrance.page(Some("that sign-in was not begun in this browser; begin again"), HOME);
    };
    let next = attempt.next.clone();
    let person = match asked(&uri, "code") {
        code if code.is_empty() => Err(format!("{} did not sign you in; try again", provider.label())),
        code => provider.finish(attempt, code).await,
    };
    let response = match person {
        Ok(person) => entrance.let_in(Proof::Person(Box::new(person)), &headers, &next).await,
        Err(problem) => entrance.page(Some(&problem), &next),
    };
    (AppendHeaders([entrance.set_cookie(ATTEMPT_COOKIE, "")]), response).into_response()
}

pub(crate) async fn sign_out(State(entrance): Shared, headers: HeaderMap) -> Response {
    if is_foreign(&headers) {
        return Redirect::to(HOME).into_response();
    }
    let secret = cookie(&headers, SESSION_COOKIE).unwrap_or_default().to_owned();
    let removal = [entrance.set_cookie(SESSION_COOKIE, "")];
    match entrance.with_sessions(move |sessions| sessions.end(&secret)).await {
        Ok(()) => (removal, Redirect::to(HOME)).into_response(),
        Err(status) => {
            let problem =
                format!("this browser is signed out, but its session was not ended: {}", status.message());
            (removal, entrance.page(Some(&problem), HOME)).into_response()
        }
    }
}
