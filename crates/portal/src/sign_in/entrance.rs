//! Sessions and their cookie, and the page that asks a visitor to sign in.

use std::sync::Arc;

use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use gpuledger_api::v1;
use maud::{Markup, html};
use tonic::Status;

use super::open_id::OpenId;
use crate::layout::document;
use crate::layout::inputs::hidden;
use crate::layout::words::sentence;
use crate::web::{HOME, Portal, Visit, address, fields, own_address};

pub(super) const SESSION_COOKIE: &str = "gpuledger";
/// The pages that answer with a file. A browser that is sent to one stays on the page that it came from.
const FILE_PAGES: [&str; 3] = ["download", "bundle", "key"];

/// What a visitor has shown, to be given a session.
pub enum Proof {
    /// A token's secret.
    Token(String),
    /// A link's secret.
    Link(String),
    /// The name, role and contracts of someone whom the identity provider vouches for.
    Person(Box<v1::Token>),
}

/// Where sessions are kept. Both methods may block.
pub trait Sessions: Send + Sync {
    /// Returns the new session's secret.
    fn begin(&self, proof: Proof) -> Result<String, Status>;
    fn end(&self, secret: &str) -> Result<(), Status>;
}

/// Stands in for sessions where none are kept.
pub(crate) struct TokenInCookie;

impl Sessions for TokenInCookie {
    fn begin(&self, proof: Proof) -> Result<String, Status> {
        let Proof::Token(secret) = proof else { return Err(Status::unauthenticated("sign in with a token")) };
        Ok(secret)
    }

    fn end(&self, _: &str) -> Result<(), Status> {
        Ok(())
    }
}

/// A role that the demo's first page offers to anyone.
pub struct Guest {
    pub title: String,
    pub description: String,
    /// The secret of its token.
    pub secret: String,
}

#[derive(Default)]
pub struct Settings {
    /// The address at which people reach the server, with no slash at its end. May be empty.
    pub public_url: String,
    pub open_id: Option<OpenId>,
    /// With any, every page says that the cloud is simulated.
    pub guests: Vec<Guest>,
}

pub(crate) struct Entrance {
    pub(crate) portal: Arc<Portal>,
    pub(crate) sessions: Arc<dyn Sessions>,
    pub(crate) settings: Settings,
    pub(crate) has_tls: bool,
}

pub(super) fn cookie<'a>(headers: &'a HeaderMap, wanted: &str) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).iter().filter_map(|header| header.to_str().ok());
    let mut cookies =
        lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

/// Where to go after signing in on the way to `uri`. That is the page itself or, for a file, the page that offers it.
fn destination(uri: &Uri) -> String {
    let page = uri.path().strip_prefix(HOME).unwrap_or_default();
    let mut query = fields(uri.query().unwrap_or_default().as_bytes());
    let is_statements_file = FILE_PAGES.contains(&page);
    if query.remove("format").is_some() || is_statements_file {
        query.insert("done".to_owned(), "signed-in".to_owned());
    }
    let page = if is_statements_file { "statement" } else { page };
    address(page, &Vec::from_iter(query.iter().map(|(field, value)| (field.as_str(), value.as_str()))))
}

impl Entrance {
    /// The visit, or else the page that asks the visitor to sign in.
    pub(crate) async fn admit(&self, headers: &HeaderMap, uri: &Uri) -> Result<Visit, Box<Response>> {
        let secret = cookie(headers, SESSION_COOKIE);
        let refusal = match Visit::begin(&self.portal, secret, uri).await {
            Ok(visit) => return Ok(self.with_address(visit, headers, uri)),
            Err(status) => status,
        };
        // Browsers send a host's cookies to all its ports, so this may be another server's, and this one open.
        if secret.is_some()
            && let Ok(visit) = Visit::begin(&self.portal, None, uri).await
        {
            return Ok(self.with_address(visit, headers, uri));
        }
        // A visitor who has shown nothing is only asked to sign in.
        Err(Box::new(self.page(secret.map(|_| refusal.message()), &destination(uri))))
    }

    /// Gives `visit` the server's public address or, without one, the address that the visitor used.
    fn with_address(&self, mut visit: Visit, headers: &HeaderMap, uri: &Uri) -> Visit {
        let host =
            headers.get(HOST).and_then(|host| host.to_str().ok()).or(uri.authority().map(Authority::as_str));
        let used = format!("{}://{}", if self.has_tls { "https" } else { "http" }, host.unwrap_or_default());
        visit.server_url =
            if self.settings.public_url.is_empty() { used } else { self.settings.public_url.clone() };
        visit
    }

    /// The header that sets a cookie which scripts and other sites cannot use. An empty `value` removes it.
    pub(super) fn set_cookie(&self, name: &str, value: &str) -> (HeaderName, String) {
        let secure = if self.has_tls { "; Secure" } else { "" };
        let ended = if value.is_empty() { "; Max-Age=0" } else { "" };
        (SET_COOKIE, format!("{name}={value}; Path={HOME}; HttpOnly; SameSite=Lax{secure}{ended}"))
    }

    /// Gives the visitor a session in place of any that it had, and sends it on to `next`.
    pub(super) async fn let_in(&self, proof: Proof, headers: &HeaderMap, next: &str) -> Response {
        let earlier = cookie(headers, SESSION_COOKIE).unwrap_or_default().to_owned();
        let begin = move |sessions: &dyn Sessions| {
            let secret = sessions.begin(proof)?;
            sessions.end(&earlier).map(|()| secret)
        };
        match self.with_sessions(begin).await {
            Ok(secret) => {
                let next = own_address(next).unwrap_or(HOME);
                ([self.set_cookie(SESSION_COOKIE, &secret)], Redirect::to(next)).into_response()
            }
            Err(status) => self.page(Some(status.message()), next),
        }
    }

    pub(super) async fn with_sessions<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Sessions) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        let sessions = self.sessions.clone();
        let done = tokio::task::spawn_blocking(move || work(sessions.as_ref())).await;
        done.map_err(|_| Status::internal("the session could not be stored; try again"))?
    }

    /// The sign-in page. `next` is where the visitor was going.
    pub(super) fn page(&self, problem: Option<&str>, next: &str) -> Response {
        let next = own_address(next).unwrap_or(HOME);
        let Settings { open_id, guests, .. } = &self.settings;
        let body = html! {
            main.door.wide[!guests.is_empty()] #main {
                @if guests.is_empty() {
                    h1 { "Sign in" }
                    p.lead { "See your GPU use, balances and statements." }
                } @else {
                    h1 { "A GPU cloud to look around in" }
                    p.lead {
                        "It is simulated: its GPUs, customers and money are made up. The server, the collectors and \
                         the ledger are real. Choose who to be."
                    }
                }
                @if let Some(problem) = problem { p.notice.bad role="alert" { (sentence(problem)) } }
                @if !guests.is_empty() { (guest_buttons(guests)) }
                @if let Some(provider) = open_id {
                    a.button.primary href=(address("sign-in/start", &[("next", next)])) { "Sign in with " (provider.label()) }
                }
                form.token method="post" action="/portal/sign-in" {
                    (hidden("next", next))
                    label for="token" { "Access token" }
                    input #token name="token" type="password" autocomplete="current-password" required
                        autofocus[guests.is_empty() && open_id.is_none()] aria-describedby="token-hint";
                    button.primary[guests.is_empty() && open_id.is_none()] { "Sign in" }
                    small #token-hint { "Your provider gives you the token. It starts with glt_." }
                }
            }
        };
        document(StatusCode::UNAUTHORIZED, "Sign in", &body)
    }
}

fn guest_buttons(guests: &[Guest]) -> Markup {
    html! {
        form.guests method="post" action="/portal/sign-in" {
            @for (index, guest) in guests.iter().enumerate() {
                button name="guest" value=(index) { b { (guest.title) } span { (guest.description) } }
            }
        }
    }
}
