//! Worked cases: each folder of `tests/cases` holds input files and the figures expected of them.

use std::path::{Path, PathBuf};

use rust_decimal::Decimal;
use serde_json::Value;

use crate::support::{Sandbox, assert_says, in_project, succeed};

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

fn reconcile(path: &Path, flags: &str) -> Value {
    let sandbox = Sandbox::new();
    serde_json::from_str(&succeed(sandbox.command(&format!("reconcile --format json {flags}")).arg(path)))
        .unwrap()
}

fn check(case: &Path) -> Vec<String> {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(case.join("expected.json")).unwrap()).unwrap();
    let mut found = Vec::new();
    for (period, want) in expected.as_object().unwrap() {
        let got = reconcile(case, &format!("--period {period}"));
        differences(want, &got, &format!("{} {period}", case.display()), &mut found);
    }
    found
}

#[test]
fn every_worked_case_gives_its_figures() {
    let cases: Vec<PathBuf> =
        in_project("tests/cases").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!cases.is_empty());
    assert_eq!(cases.iter().flat_map(|case| check(case)).collect::<Vec<_>>(), [""; 0]);
}

/// Files that real tools wrote, which are not part of the project.
fn corpus() -> Option<PathBuf> {
    let corpus = std::env::var_os("GPULEDGER_CORPUS").map(PathBuf::from);
    if corpus.is_none() {
        eprintln!("skipped: GPULEDGER_CORPUS is not set");
    }
    corpus
}

#[test]
fn a_month_of_real_faults_gives_its_figures() {
    if let Some(corpus) = corpus() {
        assert_eq!(check(&corpus.join("faults/june-2024")), [""; 0]);
    }
}

#[test]
fn real_nvidia_smi_logs_give_their_hours() {
    let Some(logs) = corpus().map(|corpus| corpus.join("nvidia-smi")) else { return };
    for (log, flags, expected) in [
        ("miris-v100s.csv", "", ["2025-06", "0.001092", "0.028645"]),
        ("rpf-epoch-wrapper.csv", "", ["2025-11", "0.866319", "0.635625"]),
        ("plato-noheader.csv", "--columns timestamp,utilization.gpu", ["2026-04", "0.038285", "2.640037"]),
    ] {
        let fleet = &reconcile(&logs.join(log), flags)["fleet"];
        let got = [&fleet["first_period"], &fleet["hours"]["active"], &fleet["hours"]["idle"]];
        assert_eq!(got.map(|it| it.as_str().unwrap()), expected, "{log}");
    }
    for (log, advice) in [("plato-noheader.csv", "--columns"), ("slowfast-repeated-header.csv", "--start")] {
        let sandbox = Sandbox::new();
        sandbox.write("log", std::fs::read(logs.join(log)).unwrap());
        assert_says(&sandbox.refusal("reconcile log"), &[advice]);
    }
}
