//! What earlier releases stored opens whole. The files in `tests/released` never change.

use serde_json::Value;

use crate::support::{Sandbox, assert_says, files_under, in_project};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(in_project("tests/released/format-1/."), "");
    sandbox
}

/// A later release may add fields, and nothing else.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, it)| assert_kept(it, &now[name], &format!("{path}.{name}")))
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|it| assert_kept(it.0, it.1, path))
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn a_ledger_a_backup_a_bundle_and_a_spool_of_format_1_open_whole() {
    let sandbox = sandbox();
    let assert_gives = |line: &str, file: &str| {
        assert_kept(&serde_json::from_str(&sandbox.read(file)).unwrap(), &sandbox.json(line), file)
    };
    sandbox.ok("restore --from backups --data restored --key provider.key");
    assert_gives("verify --data ledger --key provider.key", "verified.json");
    let position = sandbox.read("position");
    for data in ["ledger", "restored"] {
        assert_gives(
            &format!("statement --data {data} --period 2026-06..2026-07 --as-of {position}"),
            "statements.json",
        );
        assert_gives(&format!("token list --data {data}"), "tokens.json");
    }
    sandbox.ok("verify bundle --key provider.key");

    sandbox.write("none.csv", "gpu,start,end,utilization\n");
    let empty = Sandbox::new();
    let server = empty.serve();
    assert_says(
        &sandbox.ok(&format!("collect --spool spool --replay none.csv --server {}", server.url)),
        &["Samples accepted: 48."],
    );
    assert_eq!(
        sandbox.json(&format!("statement --server {}", server.url))["fleet"]["hours"]["active"],
        "11.760000"
    );

    sandbox.ok("key --data ledger --rotate --lost");
    sandbox.ok("close --data ledger --period 2026-07");
    sandbox.ok("verify --data ledger");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let sandbox = sandbox();
    let contents = || {
        Vec::from_iter(files_under(&sandbox.path("")).into_iter().map(|it| (std::fs::read(&it).unwrap(), it)))
    };
    sandbox.write("none.csv", "gpu,start,end,utilization\n");
    for (folder, version) in [("ledger", gpuledger_ledger::FORMAT_VERSION + 1), ("spool", 2)] {
        sandbox.write(&format!("{folder}/FORMAT"), format!("gpuledger {folder} format {version}\n"));
    }
    let before = contents();
    for line in [
        "serve --data ledger --listen 127.0.0.1:0",
        "verify --data ledger",
        "backup --data ledger --to backups",
        "collect --spool spool --replay none.csv --server 127.0.0.1:1",
    ] {
        assert_says(&sandbox.refusal(line), &["newer gpuledger"]);
    }
    assert!(contents() == before);
}
