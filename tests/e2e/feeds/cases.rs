//! Each folder of `tests/feeds` holds what a real tool writes, and its right result. The README there has the format.

use std::path::Path;

use regex::RegexBuilder;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::support::{Sandbox, in_project};

fn decimal(value: &Value) -> Decimal {
    value.to_string().trim_matches('"').parse().unwrap()
}

/// `name` is a path such as `hours.active`, after `CONTRACT:` if it is one statement's.
fn figure(answer: &Value, name: &str) -> Decimal {
    let (contract, path) = name.rsplit_once(':').unwrap_or(("", name));
    let read = |part: &Value| decimal(path.split('.').fold(part, |value, key| &value[key]));
    if !path.starts_with("hours.") && !path.starts_with("money.") {
        return read(answer);
    }
    let statements = answer["statements"].as_array().unwrap().iter();
    statements.filter(|it| contract.is_empty() || it["contract"] == contract).map(read).sum()
}

fn matches(pattern: &Value, text: &str) -> bool {
    pattern
        .as_str()
        .is_some_and(|it| RegexBuilder::new(it).case_insensitive(true).build().unwrap().is_match(text))
}

fn check(folder: &Path) -> Result<(), String> {
    let case: Value = serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap();
    let (sandbox, mut said, mut printed) = (Sandbox::new(), String::new(), String::new());
    sandbox.copy(folder.join("."), "");
    for step in case["steps"].as_array().unwrap() {
        let output = sandbox.command(&step.as_str().unwrap().replace("LEDGER", "ledger")).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            let is_excused =
                matches(&case["or_refusal_naming"], &complaint) || matches(&case["says"], &complaint);
            return if is_excused { Ok(()) } else { Err(format!("refused: {complaint}")) };
        }
        printed = String::from_utf8(output.stdout).unwrap();
        said = said + &complaint + &printed;
    }
    if case["says"].is_null() && case["figures"].is_null() {
        return Err("it was not refused".to_owned());
    } else if case["says"].is_string() && !matches(&case["says"], &said) {
        return Err(format!("it says nothing of {}", case["says"]));
    }
    let within = case.get("within").map_or(Decimal::ZERO, decimal);
    for (name, want) in case["figures"].as_object().into_iter().flatten() {
        let (want, got) = (decimal(want), figure(&serde_json::from_str(&printed).unwrap(), name));
        if (got - want).abs() > want * within + Decimal::new(1, 4) {
            return Err(format!("{name}: expected {want}, got {got}"));
        }
    }
    Ok(())
}

#[test]
fn every_feed_gives_its_figures_or_says_why_not() {
    let entries = in_project("tests/feeds").read_dir().unwrap().map(|it| it.unwrap().path());
    let folders = Vec::from_iter(entries.filter(|it| it.is_dir()));
    assert!(!folders.is_empty());
    let faults = folders.iter().filter_map(|it| Some(format!("{}: {}", it.display(), check(it).err()?)));
    assert_eq!(Vec::from_iter(faults), [""; 0]);
}
