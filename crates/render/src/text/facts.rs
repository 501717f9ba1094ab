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

pub(crate) fn version_table(page: &mut Page, versions: &[v1::FactVersion]) {
    let row = |version: &v1::FactVersion| {
        let change = version.change.clone().unwrap_or_default();
        let (position, revision) = (version.position.to_string(), change.revision.to_string());
        let mut row = Row::from_iter([
            change.name,
            position,
            revision,
            local_time(version.record_time, "UTC"),
            version.actor.clone(),
        ]);
        let fact = change.fact.and_then(|fact| to_json(&fact).ok()?.as_object()?.values().next().cloned());
        row.notes.extend(if change.void { Some("Withdrawn.".to_owned()) } else { fact.as_ref().map(fields) });
        let remarks = [("Reason", change.reason), ("Reference", change.reference)];
        row.notes.extend(
            remarks
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(label, text)| format!("{label}: {text}")),
        );
        row
    };
    if !versions.is_empty() {
        page.table(
            "lrrl",
            Row::from_iter(["Fact", "Position", "Revision", "Recorded, UTC", "By"]),
            versions.iter().map(row),
        );
    }
}

/// Those that hold anything, as `name=value`.
fn fields(object: &Value) -> String {
    let field = |(name, value): (&String, &Value)| {
        let text =
            Some(describe(value)).filter(|text| !matches!(text.as_str(), "" | "[]" | "false" | "null"))?;
        // An enum's value repeats its type's name.
        let prefix = format!("{}_", name.to_uppercase());
        let word =
            text.split_once(&prefix).filter(|_| text.bytes().all(|b| b.is_ascii_uppercase() || b == b'_'));
        Some(format!("{name}={}", word.map_or(text.clone(), |(_, word)| word.to_lowercase())))
    };
    object.as_object().into_iter().flatten().filter_map(field).collect::<Vec<_>>().join(" ")
}

fn describe(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{{}}}", fields(value)),
        Value::Array(items) => format!("[{}]", items.iter().map(describe).collect::<Vec<_>>().join(", ")),
        Value::String(text) if !text.contains([' ', '=', '"']) => text.clone(),
        other => other.to_string(),
    }
}
