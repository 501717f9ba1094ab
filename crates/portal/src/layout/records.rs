//! The ledger's facts in words. The portal calls them records.

use gpuledger_api::fields::length;
use gpuledger_api::{json, v1};
use gpuledger_core::describe_duration;
use serde_json::Value;

use super::words::{capitalized, figure, month, time, word_by_word};

/// A record shows no more of its fields than this.
const FIELDS_MAX: usize = 40;

/// What kind of record has this `name`.
pub(crate) fn kind_of(name: &str) -> String {
    let words = match name.split('/').next().unwrap_or_default() {
        "prices" => "list price",
        "credits" => "free credit",
        "charges" => "one-off charge",
        "claims" => "SLA claim",
        "gpus" => "inventory entry",
        "incidents" => "outage",
        "items" => "use of an item",
        "imports" => "imported samples",
        "models" => "model name",
        "caveats" => "note from a feed",
        other => other.strip_suffix('s').unwrap_or(other),
    };
    capitalized(&words.replace('_', " "))
}

/// The hardware or the reservation that an incident is on.
pub(crate) fn incident_place(incident: &v1::Incident) -> String {
    use v1::incident::Target;
    match &incident.target {
        Some(Target::Gpu(gpu)) => format!("GPU {gpu}"),
        Some(Target::Node(node)) => format!("Node {node}"),
        Some(Target::Rack(rack)) => format!("Rack {rack}"),
        Some(Target::Site(site)) => format!("Site {site}"),
        Some(Target::Undelivered(lack)) => {
            format!("{} {} not delivered to {}", lack.gpu_count, lack.model, lack.contract)
        }
        None => String::new(),
    }
}

/// One line that tells a record from others of its kind.
pub(crate) fn title_of(change: &v1::FactChange) -> String {
    use v1::allocation::Target;
    use v1::fact::Kind;
    let what = match change.fact.as_ref().and_then(|fact| fact.kind.as_ref()) {
        Some(Kind::Allocation(row)) => {
            let (Some(Target::Gpu(place) | Target::Node(place) | Target::AnyOfModel(place)), contract) =
                (&row.target, &row.contract)
            else {
                return kind_of(&change.name);
            };
            let end = row.end_time.map_or("on".to_owned(), |end| format!("to {}", time(Some(end), "UTC")));
            format!("{place} for {contract}, from {} {end}", time(row.start_time, "UTC"))
        }
        Some(Kind::Incident(incident)) => {
            format!("{}, from {}", incident_place(incident), time(incident.start_time, "UTC"))
        }
        Some(Kind::Concession(given)) => format!("{}, for {}", given.contract, month(&given.period)),
        Some(Kind::Claim(claim)) => format!("{}, for {}", claim.contract, month(&claim.period)),
        Some(Kind::Gpu(gpu)) => format!("{} in {}", gpu.id, gpu.node),
        Some(Kind::Price(price)) => format!("{}{} in {}", price.model, price.item, price.currency_code),
        _ => {
            Vec::from_iter(change.name.split('/').skip(1)).join(", ").replace("%2F", "/").replace("%25", "%")
        }
    };
    format!("{}: {what}", kind_of(&change.name))
}

/// The fields of a record that are set, each with a label.
pub(crate) fn fields_of(change: &v1::FactChange) -> Vec<(String, String)> {
    let fact = change.fact.as_ref().and_then(|fact| json::to_json(fact).ok()).unwrap_or_default();
    let mut fields = Vec::new();
    for content in fact.as_object().into_iter().flat_map(|kinds| kinds.values()) {
        add_fields("", "", content, &mut fields);
    }
    fields.truncate(FIELDS_MAX);
    fields
}

/// `key` is the field's own name, and `label` also names what it is within.
fn add_fields(label: &str, key: &str, value: &Value, fields: &mut Vec<(String, String)>) {
    let shown = match value {
        Value::Object(inner) => {
            for (key, value) in inner {
                let words = key.trim_end_matches("_time").trim_end_matches("_code").replace('_', " ");
                add_fields(
                    format!(
                        "{label} {}",
                        if key == "sla" { "SLA".to_owned() } else { words.replace("gpu", "GPU") }
                    )
                    .trim(),
                    key,
                    value,
                    fields,
                );
            }
            return;
        }
        Value::Array(items) => {
            (1..)
                .zip(items)
                .for_each(|(number, item)| add_fields(&format!("{label} {number}"), key, item, fields));
            return;
        }
        Value::Null | Value::Bool(false) => return,
        Value::Bool(true) => "Yes".to_owned(),
        Value::Number(number) if number.as_i64() == Some(0) => return,
        Value::Number(number) => number.to_string(),
        Value::String(text) if text.is_empty() || text.ends_with("_UNSPECIFIED") => return,
        Value::String(text) => in_words(key, text),
    };
    fields.push((capitalized(label), shown));
}

fn in_words(key: &str, text: &str) -> String {
    // An enum's value begins with its type's name, which ends with the field's.
    let prefix = format!("{}_", key.to_uppercase());
    let is_enum = text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    match (key, text.split_once(&prefix).filter(|_| is_enum)) {
        (_, Some((_, choice))) => capitalized(&choice.to_lowercase().replace('_', " ")),
        ("period" | "billing_start", _) => month(text),
        ("amount" | "approved_amount" | "quantity", _) => figure(text),
        _ if key.ends_with("_time") => format!("{} UTC", time(text.parse().ok(), "UTC")),
        ("claim_window" | "minimum_outage" | "increment", _) => {
            length("", text.parse().ok()).map_or(text.to_owned(), describe_duration)
        }
        _ => text.to_owned(),
    }
}

/// The API's list of a record's fields and values, with its names, times and choices in words.
pub(crate) fn described(fields: &str) -> String {
    capitalized(&word_by_word(fields, |word| {
        let is_choice =
            word.contains('_') && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        let shown = match word.parse() {
            Ok(stamp) if word.ends_with('Z') => time(Some(stamp), "UTC"),
            _ if is_choice => word
                .split_once('_')
                .map_or(word, |(_, choice)| choice)
                .trim_start_matches("KIND_")
                .to_lowercase(),
            _ => month(word.trim_end_matches("_time").trim_end_matches("_code")),
        };
        shown.replace('_', " ")
    }))
}
