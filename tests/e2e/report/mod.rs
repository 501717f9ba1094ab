//! The utilization report, and what its tests share.

mod buyers;
mod currencies;
mod figures;
mod formats;
mod money;
mod queues;

use rust_decimal::Decimal;
use serde_json::Value;

use crate::support::Sandbox;
use gpuledger_testkit::worlds::name;

fn import(sandbox: &Sandbox, name: &str, content: &str) {
    sandbox.write(name, content);
    sandbox.ok(&format!("import {name} --data ledger"));
}

/// Each line is a pointer, and then the value, or the numerator, the denominator and the value.
#[track_caller]
fn assert_figures(report: &Value, expected: &str) {
    let mut wrong = Vec::new();
    for line in expected
        .lines()
        .map(|line| line.split('#').next().unwrap().split_whitespace().collect::<Vec<_>>())
        .filter(|it| !it.is_empty())
    {
        let figure = report.pointer(&format!("/{}", line[0])).unwrap();
        let found = ["numerator", "denominator", "value"]
            .map(|part| figure[part].as_str().and_then(|it| it.parse::<Decimal>().ok()));
        if !line[1..]
            .iter()
            .rev()
            .zip(found.iter().rev())
            .all(|(text, found)| Some(name::<Decimal>(text)) == *found)
        {
            wrong.push(format!("{line:?}: {figure}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
