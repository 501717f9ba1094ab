//! The file of webhooks' endpoints. No message quotes a value of it, since any may be a secret.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gpuledger_server::Webhook;
use toml_edit::Table;

use super::keys::Keys;
use super::settings::Source;
use crate::credentials::read_private;

const KEYS: [&str; 5] = ["name", "url", "secret", "kinds", "allow_http"];
const ENDPOINTS_MAX: usize = 20;

pub(crate) fn read_webhooks(path: &Path) -> Result<Vec<Webhook>> {
    let bytes = read_private(path)?;
    let (source, document) = Source::parse(path, &bytes)?;
    let tables =
        document.get("webhook").and_then(|item| item.as_array_of_tables()).filter(|_| document.len() == 1);
    let tables = tables.with_context(|| {
        format!("{} must hold only endpoints; begin each with [[webhook]]", path.display())
    })?;
    ensure!(
        tables.len() <= ENDPOINTS_MAX,
        "{} has over {ENDPOINTS_MAX} endpoints; fan out from one of your own",
        path.display()
    );

    let mut webhooks: Vec<Webhook> = Vec::new();
    for table in tables {
        let place = source.place(table.span());
        let webhook = read_webhook(&source, table).map_err(|error| anyhow!("{place}: {error}"))?;
        let is_taken = webhooks.iter().any(|earlier| earlier.name() == webhook.name());
        ensure!(!is_taken, "{place}: name: an earlier endpoint has it; give each its own");
        webhooks.push(webhook);
    }
    Ok(webhooks)
}

fn read_webhook(source: &Source, table: &Table) -> Result<Webhook> {
    let keys = Keys::new(source, table, "[[webhook]]", &KEYS)?;
    let allows_http = keys.is_on("allow_http")?;
    Ok(Webhook::new(
        &keys.one("name")?,
        &keys.one("url")?,
        &keys.list("secret")?,
        &keys.list("kinds")?,
        allows_http,
    )?)
}
