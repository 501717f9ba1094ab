//! One request: who makes it, what it asks, and its way to the API.

use std::collections::BTreeMap;

use axum::Router;
use axum::http::Uri;
use axum::response::Response;
use gpuledger_api::client::Bearer;
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::{clock, v1};
use gpuledger_core::{Invalid, Period, Zone};
use tonic::Status;
use tonic::service::interceptor::InterceptedService;

/// The path that all of the portal's pages are under.
pub(crate) const HOME: &str = "/portal/";
const ANSWER_BYTES_MAX: usize = 256 << 20;

/// What all requests share.
#[derive(Clone)]
pub(crate) struct Portal {
    pub(crate) api: Router,
    pub(crate) has_tls: bool,
}

/// A page, or the reason why it cannot be shown.
pub(crate) type Shown = Result<Response, Status>;

pub(crate) struct Visit {
    pub(crate) api: LedgerServiceClient<InterceptedService<Router, Bearer>>,
    pub(crate) caller: v1::GetCallerResponse,
    query: BTreeMap<String, String>,
}

/// Decodes a query string, or the body of a form.
pub(crate) fn fields(encoded: &[u8]) -> BTreeMap<String, String> {
    form_urlencoded::parse(encoded).into_owned().collect()
}

/// The address of one of the portal's pages. Fields of `query` that are empty are left out.
pub(crate) fn address(page: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    format!("{HOME}{page}{}{query}", if query.is_empty() { "" } else { "?" })
}

impl Visit {
    /// Asks the API whose token `secret` is. This fails if the API does not let the visitor in.
    pub(crate) async fn begin(portal: &Portal, secret: Option<&str>, query: &str) -> Result<Self, Status> {
        let bearer = secret.and_then(Bearer::new).unwrap_or_default();
        let link = InterceptedService::new(portal.api.clone(), bearer);
        // The calls stay within this process, so nothing connects to the origin.
        let mut api = LedgerServiceClient::with_origin(link, Uri::from_static("http://localhost"))
            .max_decoding_message_size(ANSWER_BYTES_MAX);
        let caller = api.get_caller(v1::GetCallerRequest {}).await?.into_inner();
        Ok(Self { api, caller, query: fields(query.as_bytes()) })
    }

    /// The value of `field` in the query, which is empty if it was not given.
    pub(crate) fn asked(&self, field: &str) -> String {
        self.query.get(field).cloned().unwrap_or_default()
    }

    /// The month asked for or else the present one.
    pub(crate) fn period(&self) -> Result<Period, Status> {
        match self.asked("period").as_str() {
            "" => Ok(Period::containing(clock::now(), &Zone::default())),
            text => text.parse().map_err(|invalid: Invalid| Status::invalid_argument(invalid.to_string())),
        }
    }

    /// This only chooses the links to offer. The API decides what may be seen.
    pub(crate) fn is_staff(&self) -> bool {
        self.caller.token.as_ref().is_none_or(|token| {
            matches!(
                token.role(),
                v1::Role::Billing | v1::Role::Operator | v1::Role::Auditor | v1::Role::Admin
            )
        })
    }

    /// The statement that the query names.
    pub(crate) fn statement(&self) -> Option<v1::GetStatementRequest> {
        Some(v1::GetStatementRequest {
            contract: self.asked("contract"),
            period: self.asked("period"),
            number: self.asked("number").parse().unwrap_or_default(),
            ..Default::default()
        })
    }
}
