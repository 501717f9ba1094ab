//! One request: who makes it, what it asks, and its way to the API.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::Uri;
use axum::response::Response;
use gpuledger_api::client::{Bearer, age_in};
use gpuledger_api::clock;
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::{DAY, Millis, Period, Zone, quote};
use sha2::{Digest, Sha256};
use tonic::Status;
use tonic::service::interceptor::InterceptedService;

use super::addresses::{HOME, address, fields};
use super::recent::{Figures, Recent};

const ANSWER_BYTES_MAX: usize = 256 << 20;
/// The fields of an address that are for one showing of a page, and so are in none of its links.
const PASSING_FIELDS: [&str; 2] = ["done", "fresh"];

pub(crate) type Api = LedgerServiceClient<InterceptedService<Router, Bearer>>;

/// A page, or the reason why it cannot be shown.
pub(crate) type Shown = Result<Response, Status>;

/// Calls a method for page after page of a list, and gives the `items` of all of them.
macro_rules! all_pages {
    ($api:ident.$method:ident($request:expr).$items:ident) => {{
        let mut request = $request;
        let mut all = Vec::new();
        request.page_size = i32::MAX;
        loop {
            let page = $api.$method(request.clone()).await?.into_inner();
            all.extend(page.$items);
            if page.next_page_token.is_empty() {
                break all;
            }
            request.page_token = page.next_page_token;
        }
    }};
}

pub(crate) use all_pages;

/// What all requests share.
pub(crate) struct Portal {
    api: Router,
    recent: Recent,
    /// Whether the ledger is the demo's.
    pub(crate) is_simulated: bool,
}

impl Portal {
    pub(crate) fn new(api: Router, is_simulated: bool) -> Self {
        Self { api, recent: Recent::default(), is_simulated }
    }
}

pub(crate) struct Visit {
    pub(crate) portal: Arc<Portal>,
    api: Api,
    pub(crate) caller: v1::GetCallerResponse,
    /// How old the server's figures may be, if it cannot reach the ledger that it shares.
    pub(crate) age: Option<Millis>,
    /// The path below the portal's home.
    pub(crate) page: String,
    /// The fields of the query, and those of a form that was sent.
    pub(crate) fields: BTreeMap<String, String>,
    /// What each form carries to show that it came from one of this session's pages.
    pub(crate) form_key: String,
    /// The server's address, for commands that a page prints.
    pub(crate) server_url: String,
}

impl Visit {
    /// Asks the API whose session or token `secret` is. This fails if the API does not let the visitor in.
    pub(crate) async fn begin(portal: &Arc<Portal>, secret: Option<&str>, uri: &Uri) -> Result<Self, Status> {
        let bearer = secret.and_then(Bearer::new).unwrap_or_default();
        let link = InterceptedService::new(portal.api.clone(), bearer);
        // The calls stay within this process, so nothing connects to the origin.
        let mut api = LedgerServiceClient::with_origin(link, Uri::from_static("http://localhost"))
            .max_decoding_message_size(ANSWER_BYTES_MAX);
        let (metadata, caller, _) = api.get_caller(v1::GetCallerRequest {}).await?.into_parts();
        Ok(Self {
            portal: portal.clone(),
            api,
            caller,
            age: age_in(&metadata),
            page: uri.path().strip_prefix(HOME).unwrap_or_default().to_owned(),
            fields: fields(uri.query().unwrap_or_default().as_bytes()),
            form_key: hex::encode(Sha256::digest(format!("form {}", secret.unwrap_or_default()))),
            server_url: String::new(),
        })
    }

    pub(crate) fn api(&self) -> Api {
        self.api.clone()
    }

    /// The value of `field`, without spaces around it. It is empty if it was not given.
    pub(crate) fn asked(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", |value| value.trim())
    }

    /// The whole number in `field`, or 0.
    pub(crate) fn number(&self, field: &str) -> i64 {
        self.asked(field).parse().unwrap_or_default()
    }

    /// The fields of this page's address that its links keep.
    pub(crate) fn kept_fields(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.fields.iter().map(|(field, value)| (field.as_str(), value.as_str()));
        all.filter(|(field, _)| !PASSING_FIELDS.contains(field))
    }

    /// This page's address, with `changes` to its fields. An empty value removes its field.
    pub(crate) fn here(&self, changes: &[(&str, &str)]) -> String {
        let kept =
            self.kept_fields().filter(|(field, _)| changes.iter().all(|(changed, _)| changed != field));
        address(&self.page, &Vec::from_iter(kept.chain(changes.iter().copied())))
    }

    pub(crate) fn this_month() -> Period {
        Period::containing(clock::now(), &Zone::default())
    }

    /// The present month or, in its first two days, the one before it.
    pub(crate) fn month_with_data() -> Period {
        Period::containing(clock::now() + -2 * DAY, &Zone::default())
    }

    /// The month that is asked for, or else `default`.
    pub(crate) fn period_or(&self, default: Period) -> Result<Period, Status> {
        let text = self.asked("period");
        let wrong =
            |_| Status::invalid_argument(format!("{} is not a month; write it as {default}", quote(text)));
        if text.is_empty() { Ok(default) } else { text.parse().map_err(wrong) }
    }

    /// The month that is asked for, or else the last one that is over.
    pub(crate) fn period_or_last(&self) -> Result<Period, Status> {
        self.period_or(Self::this_month().previous())
    }

    /// A caller of an open server may do all that an admin may.
    pub(crate) fn role(&self) -> Role {
        self.caller.token.as_ref().map_or(Role::Admin, v1::Token::role)
    }

    /// This and the next three only choose what to offer. The API decides what may be seen and done.
    pub(crate) fn is_staff(&self) -> bool {
        self.is_writer() || self.role() == Role::Auditor
    }

    pub(crate) fn is_writer(&self) -> bool {
        self.is_operator() || self.role() == Role::Billing
    }

    pub(crate) fn is_operator(&self) -> bool {
        matches!(self.role(), Role::Operator | Role::Admin)
    }

    pub(crate) fn may_dispute(&self) -> bool {
        self.is_writer() || self.role() == Role::Customer
    }

    /// Who a write is recorded as. Only an open server takes this from the request.
    pub(crate) fn actor(&self) -> String {
        self.caller.token.as_ref().map_or(self.asked("actor"), |token| &token.name).to_owned()
    }

    /// The statement that the query names.
    pub(crate) fn statement(&self) -> v1::GetStatementRequest {
        v1::GetStatementRequest {
            contract: self.asked("contract").to_owned(),
            period: self.asked("period").to_owned(),
            number: self.number("number"),
            ..Default::default()
        }
    }

    /// Figures that may take long, under a `name` that says all that `work` asks for. Visitors share them only
    /// if they have the same role and contracts, for which the API gives the same answers.
    pub(crate) fn figures<T, F>(
        &self,
        name: &str,
        work: impl Fn(Api) -> F + Send + Sync + 'static,
    ) -> Figures<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let scope = self.caller.token.as_ref().map(|token| (&token.contracts, &token.node));
        let key = format!("{:?} {scope:?} {name}", self.role());
        let api = self.api();
        // A file does not say how old its figures are.
        let must_be_fresh = !self.asked("fresh").is_empty() || !self.asked("format").is_empty();
        self.portal.recent.figures(key, must_be_fresh, move || work(api.clone()))
    }

    /// Marks all kept figures as being from before a write.
    pub(crate) fn note_write(&self) {
        self.portal.recent.note_write();
    }
}
