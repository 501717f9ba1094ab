//! Worked cases. Each folder of `tests/cases` holds input files, and in `expected.json` some of the figures that
//! `reconcile --format json` must give for each period. A period whose first statement expects a `breakdown_by` is
//! run with that `--by`.

use std::path::{Path, PathBuf};

use rust_decimal::Decimal;
use serde_json::Value;

use crate::in_project;

pub fn folders() -> Vec<PathBuf> {
    let folders: Vec<PathBuf> =
        in_project("tests/cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders
}

/// A sentence for each figure of the case in `folder` that `reconcile`, given a period and perhaps a label to break
/// it down by, gets wrong.
pub fn mistakes(folder: &Path, reconcile: impl Fn(&str, Option<&str>) -> Value) -> Vec<String> {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    compare(&folder.display().to_string(), &expected, reconcile)
}

fn compare(case: &str, expected: &Value, reconcile: impl Fn(&str, Option<&str>) -> Value) -> Vec<String> {
    let periods = expected.as_object().unwrap();
    let mut found = Vec::new();
    if periods.is_empty() || !periods.values().all(expects_something) {
        found.push(format!("{case}: expected.json has no period, or a period with no figure"));
    }
    for (period, want) in periods {
        let by = want["statements"][0]["breakdown_by"].as_str();
        differences(want, &reconcile(period, by), &format!("{case} {period}"), &mut found);
    }
    found
}

/// An empty object matches anything. An empty list is an expectation: that there is none.
fn expects_something(want: &Value) -> bool {
    match want {
        Value::Object(fields) => fields.values().any(expects_something),
        Value::Array(items) => items.is_empty() || items.iter().any(expects_something),
        _ => true,
    }
}

fn differences(want: &Value, got: &Value, path: &str, found: &mut Vec<String>) {
    let number = |value: &Value| value.as_str()?.parse::<Decimal>().ok();
    match (want, got) {
        (Value::Object(fields), Value::Object(_)) => {
            fields
                .iter()
                .for_each(|(key, want)| differences(want, &got[key], &format!("{path}.{key}"), found));
        }
        (Value::Array(wanted), Value::Array(all)) if wanted.len() == all.len() => {
            for (index, want) in wanted.iter().enumerate() {
                let named =
                    all.iter().find(|it| want["contract"].is_string() && it["contract"] == want["contract"]);
                differences(want, named.unwrap_or(&all[index]), &format!("{path}[{index}]"), found);
            }
        }
        _ if want == got || (number(want).is_some() && number(want) == number(got)) => {}
        _ => found.push(format!("{path}: expected {want}, got {got}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mistake_count(expected: Value) -> usize {
        compare("case", &expected, |_, _| json!({ "statements": [{ "due": "1.50" }], "fleet": {} })).len()
    }

    #[test]
    fn a_case_passes_only_if_it_expects_something_and_gets_it() {
        assert_eq!(mistake_count(json!({ "2026-06": { "statements": [{ "due": "1.5" }] } })), 0);
        assert_eq!(mistake_count(json!({ "2026-06": { "statements": [{ "due": "1.51" }] } })), 1);
        assert_eq!(mistake_count(json!({ "2026-06": { "statements": [] } })), 1);
        for empty in
            [json!({}), json!({ "2026-06": {} }), json!({ "2026-06": { "fleet": {}, "statements": [{}] } })]
        {
            assert_eq!(mistake_count(empty), 1);
        }
    }
}
