//! The HTTP side of a backfill: which certificates to trust, and which failures are worth a retry.

use std::error::Error;
use std::io::{self, Read};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use gpuledger_core::Invalid;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

const TIMEOUT: Duration = Duration::from_secs(150);

/// Trusts the certificates in the PEM file `authority`, or else the public authorities that are built in.
pub(super) fn client(url: &str, authority: Option<&[u8]>) -> Result<Client, Invalid> {
    // reqwest needs a TLS provider even for plain HTTP. This does nothing if the program has one already.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let trusted: Vec<Certificate> = match authority {
        Some(pem) => Certificate::from_pem_bundle(pem).unwrap_or_default(),
        None => TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok()).collect(),
    };
    if trusted.is_empty() {
        return Err(Invalid::new("--prometheus-ca holds no certificate", "give a PEM file"));
    }

    let builder = Client::builder().tls_certs_only(trusted).redirect(Policy::none()).timeout(TIMEOUT);
    let is_local =
        Url::parse(url).is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")));
    let builder = if is_local { builder.no_proxy() } else { builder };
    builder.build().map_err(|error| {
        Invalid::new(format!("no connection can be set up ({})", reason(&error)), "check --prometheus-ca")
    })
}

/// A request that got no whole answer.
pub(super) struct NoAnswer {
    pub(super) reason: String,
    /// Whether the same request may go better in a moment.
    pub(super) is_transient: bool,
}

/// The answer's status, and its body unless that is longer than `bytes_max`.
pub(super) fn fetch(
    request: RequestBuilder,
    bytes_max: u64,
) -> Result<(StatusCode, Option<Vec<u8>>), NoAnswer> {
    // The timeout on a request covers its whole body, where the client's starts again with each read.
    let response = request.header(ACCEPT_ENCODING, "gzip").timeout(TIMEOUT).send().map_err(|error| {
        // A certificate that is refused comes as invalid data, and will be refused again.
        let is_refused = |cause: &(dyn Error + 'static)| {
            cause.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::InvalidData)
        };
        NoAnswer {
            reason: reason(&error),
            is_transient: !error.is_builder() && !causes(&error).any(is_refused),
        }
    })?;

    let status = response.status();
    let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    let reader: Box<dyn Read> =
        if is_packed { Box::new(MultiGzDecoder::new(response)) } else { Box::new(response) };
    let mut body = Vec::new();
    reader
        .take(bytes_max + 1)
        .read_to_end(&mut body)
        .map_err(|error| NoAnswer { reason: reason(&error), is_transient: true })?;
    Ok((status, (body.len() as u64 <= bytes_max).then_some(body)))
}

/// `error`, then what caused it, and so on.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        // An I/O error's `source` skips the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => (*error).source(),
    })
}

/// The innermost cause. The outer errors only repeat the address, which may hold a password.
fn reason(error: &(dyn Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}
