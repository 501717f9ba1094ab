//! Connections to a server that carry the caller's token.

use gpuledger_core::Millis;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

/// The header of an answer from a server that cannot reach the ledger that it shares. It says how many milliseconds
/// old the answer may be.
pub const AGE_HEADER: &str = "gpuledger-age-ms";

/// A channel that adds the caller's token to each request.
pub type Link = InterceptedService<Channel, Bearer>;

/// The caller's token, if there is one, as the value of an `authorization` header.
#[derive(Clone, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

/// A server's address, and the token to show it.
#[derive(Clone)]
pub struct Remote {
    pub endpoint: Endpoint,
    pub bearer: Bearer,
}

impl Bearer {
    /// `None` unless `secret` is one word of visible ASCII.
    pub fn new(secret: &str) -> Option<Self> {
        let is_word = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_word {
            return None;
        }
        let mut value: AsciiMetadataValue = format!("Bearer {secret}").parse().ok()?;
        // This keeps the token out of traces.
        value.set_sensitive(true);
        Some(Self(Some(value)))
    }

    pub fn over(&self, channel: Channel) -> Link {
        InterceptedService::new(channel, self.clone())
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

impl From<Endpoint> for Remote {
    fn from(endpoint: Endpoint) -> Self {
        Self { endpoint, bearer: Bearer::default() }
    }
}

/// The [`AGE_HEADER`] of an answer. `None` if the answer is current.
pub fn age_in(metadata: &MetadataMap) -> Option<Millis> {
    metadata.get(AGE_HEADER)?.to_str().ok()?.parse().ok()
}

/// Whether `host`, as a URL has it, can only be this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
