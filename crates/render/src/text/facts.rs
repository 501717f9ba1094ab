//! Versions of facts.

use gpuledger_api::json::to_json;
use gpuledger_api::v1;
use serde_json::Value;

use crate::page::{Page, Row, local_time};

pub fn facts(versions: &[v1::FactVersion]) -> String {
    let mut page = Page::default();
    version_table(&mut page, versions);
    if versions.is_empty() {
        page.paragraph(0, "There are none.");
    }
    page.into_text()
}

pub(super) fn version_table(page: &mut Page, versions: &[v1::FactVersion]) {
    if !versions.is_empty() {
        let header = Row::from_iter(["Fact", "Position", "Revision", "Recorded, UTC", "By"]);
        page.table("lrrl", header, versions.iter().map(version_row));
    }
}

fn version_row(version: &v1::FactVersion) -> Row {
    let change = version.change.clone().unwrap_or_default();
    let mut row = Row::from_iter([
        change.name,
        version.position.to_string(),
        change.revision.to_string(),
        local_time(version.record_time, "UTC"),
        version.actor.clone(),
    ]);

    if change.void {
        row.notes.push("Withdrawn.".to_owned());
    } else if let Some(content) = change.fact.as_ref().and_then(content) {
        row.notes.push(fields(&content));
    }
    for (label, text) in [("Reason", change.reason), ("Reference", change.reference)] {
        if !text.is_empty() {
            row.notes.push(format!("{label}: {text}"));
        }
    }
    row
}

/// A fact's JSON has one key, which is its kind. This is the value of that key.
fn content(fact: &v1::Fact) -> Option<Value> {
    let json = to_json(fact).ok()?;
    json.as_object()?.values().next().cloned()
}

/// The fields of `object` that hold anything, each as `name=value`.
fn fields(object: &Value) -> String {
    let mut pairs = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        let text = describe(value);
        if matches!(text.as_str(), "" | "[]" | "{}" | "false" | "null") || text.ends_with("_UNSPECIFIED") {
            continue;
        }
        // An enum's value repeats its type's name, so `cause=CAUSE_PROVIDER` becomes `cause=provider`.
        let is_enum = text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        let prefix = format!("{}_", name.to_uppercase());
        pairs.push(match text.split_once(&prefix) {
            Some((_, word)) if is_enum => format!("{name}={}", word.to_lowercase()),
            _ => format!("{name}={text}"),
        });
    }
    pairs.join(" ")
}

fn describe(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{{}}}", fields(value)),
        Value::Array(items) => format!("[{}]", items.iter().map(describe).collect::<Vec<_>>().join(", ")),
        Value::String(text) if !text.contains([' ', '=', '"']) => text.clone(),
        other => other.to_string(),
    }
}
