//! What earlier releases stored opens whole. The files in `tests/released` never change.

use gpuledger_testkit::engines::Replica;
use serde_json::Value;

use crate::shared::cluster::Cluster;
use crate::support::{Sandbox, assert_says, files_under, in_project};

fn copy_of(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(in_project(&format!("tests/{folder}/.")), "");
    sandbox
}

fn sandbox() -> Sandbox {
    copy_of("released/format-1")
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

/// Its June was closed under version 1 of the rules, and its July under version 2.
#[test]
fn a_ledger_a_backup_and_a_bundle_of_format_2_open_whole() {
    let sandbox = copy_of("released/format-2");
    sandbox.ok("restore --from backups --data restored --key provider.key");
    for data in ["ledger", "restored"] {
        assert_eq!(sandbox.json(&format!("verify --data {data} --key provider.key"))["statement_count"], 7);
        for (line, file) in
            [("statement --period 2026-06..2026-07", "statements.json"), ("facts caveats", "caveats.json")]
        {
            let now = sandbox.json(&format!("{line} --data {data} --as-of 16"));
            assert_kept(&serde_json::from_str(&sandbox.read(file)).unwrap(), &now, file);
        }
    }
    sandbox.ok("verify bundle --key provider.key");
}

/// Its August and September were closed under version 3 of the rules. It has a saved history, and October's
/// samples are packed blocks in its log.
#[test]
fn a_ledger_a_backup_and_a_bundle_of_format_3_open_whole() {
    let sandbox = copy_of("released/format-3");
    let then: Value = serde_json::from_str(&sandbox.read("statements.json")).unwrap();
    sandbox.ok("restore --from backups --data restored --key provider.key");
    for data in ["ledger", "restored"] {
        assert_eq!(sandbox.json(&format!("verify --data {data} --key provider.key"))["statement_count"], 15);
        let line = format!("statement --period 2026-08..2026-10 --contract acme --data {data} --as-of 31");
        assert_kept(&then, &sandbox.json(&line), "statements.json");
    }
    sandbox.ok("verify bundle --key provider.key");
}

/// It has the terms of version 4 of the rules, remarks, and a credit note between its June and its July.
#[test]
fn a_ledger_a_backup_and_a_bundle_of_format_4_open_whole() {
    let sandbox = copy_of("released/format-4");
    let then: Value = serde_json::from_str(&sandbox.read("statements.json")).unwrap();
    sandbox.ok("restore --from backups --data restored --key provider.key");
    for data in ["ledger", "restored"] {
        assert_eq!(sandbox.json(&format!("verify --data {data} --key provider.key"))["statement_count"], 5);
        let line = format!("statement --period 2026-06..2026-07 --by team --audience customer --data {data}");
        assert_kept(&then, &sandbox.json(&line), "statements.json");
        assert_says(&sandbox.ok(&format!("facts allocations --data {data}")), &["Handed back early"]);
    }
    sandbox.ok("verify bundle --key provider.key");
}

#[test]
fn the_events_and_a_waiting_report_of_format_4_open_whole() {
    let sandbox = copy_of("released/format-4-events");
    let lines = |text: String| {
        Value::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    let listed = sandbox.ok("events --data ledger --format json");
    assert_kept(&lines(sandbox.read("events.jsonl")), &lines(listed), "events.jsonl");
    sandbox.ok("approvals --approve 1 --actor bob --data ledger");
    assert_eq!(sandbox.json("spendable --contract acme --data ledger")["spendable"], "64.00");
    sandbox.ok("verify --data ledger");
}

/// It has sessions, a dispute that is upheld with a comparison attached, and a claim that awaits approval.
#[test]
fn a_ledger_a_backup_and_a_bundle_of_format_5_open_whole() {
    let sandbox = copy_of("released/format-5");
    sandbox.ok("restore --from backups --data restored --key provider.key");
    for data in ["ledger", "restored"] {
        assert_eq!(sandbox.json(&format!("verify --data {data} --key provider.key"))["statement_count"], 2);
        for id in [1, 2] {
            let file = format!("dispute-{id}.json");
            let now = sandbox.json(&format!("disputes show {id} --data {data}"));
            assert_kept(&serde_json::from_str(&sandbox.read(&file)).unwrap(), &now, &file);
        }
    }
    sandbox.ok("verify bundle --key provider.key");

    sandbox.ok("key --data ledger --rotate --lost");
    // Its proposal has accepted no caution, and the two disputes may overlap.
    assert_says(&sandbox.refusal("approvals --approve 1 --actor operator --data ledger"), &["a new caution"]);
    sandbox.ok("approvals --reject 1 --actor operator --data ledger");
    sandbox.ok("disputes uphold 2 --text yes --accept-cautions --data ledger");
    assert_eq!(sandbox.json("disputes show 2 --data ledger")["dispute"]["credit_statement_number"], "3");
}

/// Version 1 did not know that an "NVIDIA T4" is a T4, and closed June with its day unpriced.
#[test]
fn newer_rules_do_not_correct_a_closed_period() {
    let sandbox = copy_of("released/rules-1");
    sandbox.ok("key --data ledger --rotate --lost");
    sandbox.ok("close --data ledger --period 2026-07");
    let statements = sandbox.json("statement --data ledger --period 2026-06..2026-07")["statements"].take();
    let brief = |it: &Value| {
        [&it["method"]["rules_version"], &it["money"]["due"], &it["money"]["corrections"]].map(Value::clone)
    };
    assert_eq!(
        [brief(&statements[0]), brief(&statements[1])],
        [["1", "0.00", "0.00"], ["4", "48.00", "0.00"]]
    );
    assert_eq!(sandbox.json("verify --data ledger")["statement_count"], 2);
}

/// The backup is of a build that words its lines otherwise, and whose second statement names version 999.
#[test]
fn other_wording_verifies_and_later_rules_restore_with_a_report() {
    let sandbox = copy_of("later-rules");
    let restored = sandbox.json("restore --from . --data ledger");
    assert_eq!(
        (&restored["statement_count"], &restored["not_recomputed"][0]["number"]),
        (&1.into(), &2.into())
    );
    assert_says(&sandbox.ok("statement --data ledger --period 2026-06"), &["T4 by the hour"]);
    assert_says(&sandbox.refusal("verify --data ledger"), &["statement 2", "version 999"]);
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

#[test]
#[ignore = "needs PostgreSQL"]
fn a_shared_ledger_of_layout_1_serves_several_servers_whole() {
    let mut cluster = Cluster::new(copy_of("released/layout-1"), Replica::None, 2);
    cluster.postgres.load(&cluster.sandbox.path("database.sql"));
    cluster.start_all();

    let kept: Value = serde_json::from_str(&cluster.sandbox.read("statements.json")).unwrap();
    let position = cluster.sandbox.read("position");
    let line = format!("statement --period 2026-06..2026-07 --as-of {position} --server {}", cluster.url(1));
    assert_kept(&kept, &cluster.sandbox.json(&line), "statements.json");
    cluster.ok("backup --to backups");
    let restored = cluster.sandbox.ok("restore --from backups --data restored --key provider.key");
    assert_says(&restored, &["Statements recomputed: 1. Samples: 2."]);
}
