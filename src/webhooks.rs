//! The file of webhooks' endpoints. No message quotes a value of it, since any may be a secret.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuledger_server::Webhook;
use toml_edit::Table;

use crate::credentials::read_private;
use crate::settings::Source;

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
    if let Some((key, _)) = table.iter().find(|(key, _)| !KEYS.contains(key)) {
        bail!("there is no key {key:?}; [[webhook]] takes {}", KEYS.join(", "));
    }
    let list = |key: &str| -> Result<Vec<String>> {
        let Some(item) = table.get(key) else { return Ok(Vec::new()) };
        let values = source
            .values(item)
            .with_context(|| format!("{key}: it holds a table; write it as key = value"))?;
        Ok(values.iter().map(|value| value.to_string_lossy().trim().to_owned()).collect())
    };
    let one = |key: &str| -> Result<String> {
        let [value] = list(key)?.try_into().map_err(|_| anyhow!("{key}: it needs one value; give that"))?;
        Ok(value)
    };
    let allows_http = table.get("allow_http").map_or(Some(false), |item| item.as_bool());
    let allows_http = allows_http.context("allow_http: it is on or off; write true or false")?;
    Ok(Webhook::new(&one("name")?, &one("url")?, &list("secret")?, &list("kinds")?, allows_http)?)
}
