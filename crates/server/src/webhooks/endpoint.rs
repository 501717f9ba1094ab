//! One endpoint, and one signed attempt to give it an event.

use std::error::Error;
use std::ops::RangeInclusive;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use gpuledger_api::client::is_loopback;
use gpuledger_api::fields::parsed;
use gpuledger_api::{clock, json, v1};
use gpuledger_core::reconcile::watch::EventKind;
use gpuledger_core::{FactId, Invalid, SECOND};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use ring::hmac;

const SECRET_PREFIX: &str = "whsec_";
const SECRET_LENGTHS: RangeInclusive<usize> = 24..=64;
const TIMEOUT: Duration = Duration::from_secs(15);

/// An endpoint that is sent events. Its address may hold a secret too, so only its name is ever logged.
pub struct Webhook {
    pub(super) name: String,
    url: Url,
    /// Each signs every attempt, so that a secret can be replaced with no pause.
    keys: Vec<hmac::Key>,
    /// Empty for all.
    kinds: Vec<EventKind>,
    client: Client,
}

/// An attempt that was not answered with success.
pub(super) struct Miss {
    pub(super) reason: String,
    pub(super) retry_after: Option<Duration>,
    /// Whether the endpoint wants no more.
    pub(super) is_gone: bool,
}

fn read_key(secret: &str) -> Result<hmac::Key, Invalid> {
    let bytes = secret.strip_prefix(SECRET_PREFIX).and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let bytes = bytes.filter(|bytes| SECRET_LENGTHS.contains(&bytes.len())).ok_or_else(|| {
        let remedy = "make one with: echo \"whsec_$(openssl rand -base64 32)\"";
        Invalid::new("it is not whsec_ and 24 to 64 bytes in base64", remedy).at("secret")
    })?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

/// The innermost cause, which unlike the outer ones does not quote the address.
fn reason_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Webhook {
    pub fn new(
        name: &str,
        url: &str,
        secrets: &[String],
        kinds: &[String],
        allows_http: bool,
    ) -> Result<Self, Invalid> {
        let name = parsed::<FactId>("name", name)?.to_string();
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Invalid::new("it is not a URL", "write it as https://HOST/PATH").at("url"))?;
        let is_plain = url.scheme() == "http";
        let is_local = url.host_str().is_some_and(is_loopback);
        if is_plain && !is_local && !allows_http {
            let remedy = "write it with https://, or set allow_http = true";
            return Err(Invalid::new("it would carry events in the clear", remedy).at("url"));
        }
        if secrets.is_empty() {
            return Err(Invalid::new("it is missing", "give the endpoint's secret").at("secret"));
        }

        let mut builder = Client::builder().redirect(Policy::none()).timeout(TIMEOUT).user_agent("gpuledger");
        if is_local {
            builder = builder.no_proxy();
        }
        if is_plain {
            // So that a machine with no authorities' certificates can do without them.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| {
            Invalid::new(reason_of(error), "install the system's certificates, or set SSL_CERT_FILE")
                .at("url")
        })?;
        Ok(Self {
            name,
            url,
            keys: secrets.iter().map(|secret| read_key(secret)).collect::<Result<_, _>>()?,
            kinds: kinds.iter().map(|kind| parsed("kinds", kind)).collect::<Result<_, _>>()?,
            client,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn wants(&self, event: &v1::Event) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.as_str() == event.kind)
    }

    pub(super) async fn send(&self, event: &v1::Event) -> Result<(), Miss> {
        let miss = |reason: String| Miss { reason, retry_after: None, is_gone: false };
        let data = json::to_json(event).map_err(|error| miss(error.to_string()))?;
        let body =
            serde_json::json!({ "type": event.kind, "timestamp": data["time"], "data": data }).to_string();

        let timestamp = clock::now().millis() / SECOND;
        let signed = format!("{}.{timestamp}.{body}", event.id);
        let signature = |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, signed.as_bytes())));
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &event.id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", Vec::from_iter(self.keys.iter().map(signature)).join(" "));

        let response = request.body(body).send().await.map_err(|error| miss(reason_of(error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Miss {
            reason: format!("it answered {status}"),
            retry_after: seconds.map(Duration::from_secs),
            is_gone: status == StatusCode::GONE,
        })
    }
}
