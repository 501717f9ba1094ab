//! Says in words what a change does to a fact.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::{json, v1};
use gpuledger_core::facts::{Fact, FactName};
use serde_json::Value;

/// The most sentences in a list, and the most fields that one sentence names.
pub(crate) const LISTED_MAX: usize = 100;

/// The first sentences, and how many more there are.
pub(crate) fn listed(mut sentences: impl Iterator<Item = String>) -> Vec<String> {
    let mut first = Vec::from_iter(sentences.by_ref().take(LISTED_MAX));
    let rest = sentences.count();
    first.extend((rest > 0).then(|| format!("And {rest} more.")));
    first
}

/// What a change of the fact `name` from `old` to `new` does, in one sentence.
pub(crate) fn describe_change(name: &FactName, old: Option<&Fact>, new: Option<&Fact>) -> String {
    let [old, new] = [old, new].map(|side| side.map(fields_of));
    let all = |fields: BTreeMap<String, String>| {
        listed(fields.into_iter().map(|(field, value)| format!("{field} {value}"))).join(", ")
    };
    match (old, new) {
        (old, new) if old == new => format!("Leaves {name} as it is."),
        (Some(old), Some(new)) => {
            let fields = BTreeSet::from_iter(old.keys().chain(new.keys()));
            let changed =
                fields.into_iter().filter(|field| old.get(*field) != new.get(*field)).map(|field| {
                    let [was, is] =
                        [&old, &new].map(|side| side.get(field).map_or("nothing", String::as_str));
                    format!("{field} from {was} to {is}")
                });
            format!("Amends {name}: {}.", listed(changed).join(", "))
        }
        (Some(old), None) => format!("Withdraws {name}, which has {}.", all(old)),
        (None, new) => format!("Adds {name}, with {}.", all(new.unwrap_or_default())),
    }
}

/// The fields that are set, by their paths in the API's JSON, such as `prices[0].rate`.
fn fields_of(fact: &Fact) -> BTreeMap<String, String> {
    let message = json::to_json(&v1::Fact::from(fact)).unwrap_or_default();
    let content = message.as_object().into_iter().flat_map(|kinds| kinds.values());
    let mut to_visit = Vec::from_iter(content.map(|value| (String::new(), value)));
    let mut fields = BTreeMap::new();
    while let Some((path, value)) = to_visit.pop() {
        match value {
            Value::Object(inner) => {
                let dot = if path.is_empty() { "" } else { "." };
                to_visit.extend(inner.iter().map(|(key, value)| (format!("{path}{dot}{key}"), value)));
            }
            Value::Array(items) => {
                to_visit.extend(
                    items.iter().enumerate().map(|(index, value)| (format!("{path}[{index}]"), value)),
                );
            }
            Value::Null | Value::Bool(false) => {}
            Value::String(text) if text.is_empty() || text.ends_with("_UNSPECIFIED") => {}
            Value::String(text) => _ = fields.insert(path, text.clone()),
            other => _ = fields.insert(path, other.to_string()),
        }
    }
    fields
}
