//! The portal's own addresses, and where a request came from.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};

/// The path that all of the portal's pages are under.
pub(crate) const HOME: &str = "/portal/";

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

/// `given`, if it is one of the portal's own addresses, and so is safe to send a visitor to.
pub(crate) fn own_address(given: &str) -> Option<&str> {
    let is_plain = given.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    (given.starts_with(HOME) && is_plain).then_some(given)
}

/// Whether another site's page sent the request. Older browsers give only its origin.
pub(crate) fn is_foreign(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let origin = headers.get(ORIGIN).map(|origin| origin.to_str().unwrap_or_default());
    origin.is_some_and(|origin| host.is_none() || origin.split_once("://").map(|(_, rest)| rest) != host)
}
