//! The file that says how people sign in by OpenID Connect. No message quotes a value of it that may be a secret.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gpuledger_portal::{Grant, OpenId, OpenIdConfig};

use super::keys::Keys;
use super::settings::Source;
use crate::credentials::read_private;

const KEYS: [&str; 8] =
    ["issuer", "client_id", "client_secret", "label", "scopes", "groups_claim", "trust_addresses", "grant"];
const GRANT_KEYS: [&str; 4] = ["role", "groups", "addresses", "contracts"];

/// `public_url` is the server's own.
pub(crate) fn read_sign_in(path: &Path, public_url: &str) -> Result<OpenId> {
    ensure!(!public_url.is_empty(), "--oidc needs --public-url, to which the provider sends people back");
    let bytes = read_private(path)?;
    let (source, document) = Source::parse(path, &bytes)?;
    let tables = document.get("grant").and_then(|item| item.as_array_of_tables());
    let tables =
        tables.with_context(|| format!("{} gives nobody a role; add a [[grant]]", path.display()))?;

    let mut grants = Vec::new();
    for table in tables {
        let read = || -> Result<Grant> {
            let keys = Keys::new(&source, table, "[[grant]]", &GRANT_KEYS)?;
            Ok(Grant::new(
                keys.list("groups")?,
                &keys.list("addresses")?,
                &keys.one("role")?,
                &keys.list("contracts")?,
            )?)
        };
        grants.push(read().map_err(|error| anyhow!("{}: {error}", source.place(table.span())))?);
    }
    let read = || -> Result<OpenId> {
        let keys = Keys::new(&source, document.as_table(), "the top of the file", &KEYS)?;
        let scopes =
            if document.contains_key("scopes") { keys.list("scopes")? } else { vec!["email".to_owned()] };
        let config = OpenIdConfig {
            issuer: keys.one("issuer")?,
            client_id: keys.one("client_id")?,
            client_secret: keys.one_or("client_secret", "")?,
            label: keys.one_or("label", "your organization")?,
            scopes: scopes.into_iter().filter(|scope| scope != "openid").collect(),
            groups_claim: keys.one_or("groups_claim", "groups")?,
            trusts_addresses: keys.is_on("trust_addresses")?,
            grants,
        };
        Ok(OpenId::new(config, public_url)?)
    };
    read().map_err(|error| anyhow!("{}: {error}", path.display()))
}
