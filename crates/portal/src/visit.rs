//! One request: who makes it, what it asks, and its way to the API.

use std::collections::BTreeMap;

use axum::Router;
use axum::http::Uri;
use axum::response::Response;
use gpuledger_api::client::Bearer;
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::{clock, v1};
use gpuledger_core::{Period, Zone};
use tonic::Status;
use tonic::service::interceptor::InterceptedService;

const ANSWER_BYTES_MAX: usize = 256 << 20;

pub(crate) type Shown = Result<Response, Status>;

pub(crate) struct Visit {
    pub(crate) api: LedgerServiceClient<InterceptedService<Router, Bearer>>,
    pub(crate) caller: v1::GetCallerResponse,
    query: BTreeMap<String, String>,
}

pub(crate) fn fields(encoded: &[u8]) -> BTreeMap<String, String> {
    form_urlencoded::parse(encoded).into_owned().collect()
}

/// Empty values are left out.
pub(crate) fn address(page: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(query.iter().filter(|it| !it.1.is_empty()))
        .finish();
    format!("{HOME}{page}{}{query}", if query.is_empty() { "" } else { "?" })
}

impl Visit {
    pub(crate) async fn begin(portal: &Portal, secret: Option<&str>, query: &str) -> Result<Self, Status> {
        let link =
            InterceptedService::new(portal.api.clone(), secret.and_then(Bearer::new).unwrap_or_default());
        let mut api = LedgerServiceClient::with_origin(link, Uri::from_static("http://localhost"))
            .max_decoding_message_size(ANSWER_BYTES_MAX);
        let caller = api.get_caller(v1::GetCallerRequest {}).await?.into_inner();
        Ok(Self { api, caller, query: fields(query.as_bytes()) })
    }

    /// Empty if it was not given.
    pub(crate) fn asked(&self, field: &str) -> String {
        self.query.get(field).cloned().unwrap_or_default()
    }

    /// The month asked for or else the present one.
    pub(crate) fn period(&self) -> Result<Period, Status> {
        match self.asked("period").as_str() {
            "" => Ok(Period::containing(clock::now(), &Zone::default())),
            text => text
                .parse()
                .map_err(|fault: gpuledger_core::Invalid| Status::invalid_argument(fault.to_string())),
        }
    }

    /// Only chooses the links to offer. The API decides what may be seen.
    pub(crate) fn is_staff(&self) -> bool {
        self.caller.token.as_ref().is_none_or(|it| {
            !matches!(it.role(), v1::Role::Customer | v1::Role::Collector | v1::Role::Monitor)
        })
    }

    pub(crate) fn statement(&self) -> Option<v1::GetStatementRequest> {
        Some(v1::GetStatementRequest {
            contract: self.asked("contract"),
            period: self.asked("period"),
            ..Default::default()
        })
    }
}

pub(crate) const HOME: &str = "/portal/";

#[derive(Clone)]
pub(crate) struct Portal {
    pub(crate) api: Router,
    pub(crate) has_tls: bool,
}
