//! The worked cases through the command line. The tests of core run them in process too.

use std::path::{Path, PathBuf};

use gpuledger_testkit::cases;
use serde_json::Value;

use crate::support::{Sandbox, assert_says, corpus, succeed};

fn reconcile(path: &Path, flags: &str) -> Value {
    let sandbox = Sandbox::new();
    serde_json::from_str(&succeed(sandbox.command(&format!("reconcile --format json {flags}")).arg(path)))
        .unwrap()
}

fn check(case: &Path) -> Vec<String> {
    cases::mistakes(case, |period, by| {
        let by = by.map(|label| format!("--by {label}")).unwrap_or_default();
        reconcile(case, &format!("--period {period} {by}"))
    })
}

#[test]
fn every_worked_case_gives_its_figures() {
    assert_eq!(cases::folders().iter().flat_map(|case| check(case)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs the public files in GPULEDGER_CORPUS"]
fn a_month_of_real_faults_gives_its_figures() {
    assert_eq!(check(Path::new(&corpus("faults/june-2024"))), [""; 0]);
}

#[test]
#[ignore = "needs the public files in GPULEDGER_CORPUS"]
fn real_nvidia_smi_logs_give_their_hours() {
    let logs = PathBuf::from(corpus("nvidia-smi"));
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
