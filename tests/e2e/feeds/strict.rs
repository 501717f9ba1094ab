//! What could be money and is on no statement shows at the close, and blocks a strict one.

use std::process::Stdio;

use serde_json::Value;

use crate::guarded::ledger_with_tokens;
use crate::support::{Sandbox, Server, assert_says};

const CLOSE: &str = "close --data ledger --period 2026-06";
const PRICES: &str =
    "price = [{ model = 'H100', rate = 2 }, { model = 'A100', rate = 1 }, { model = 'L4', rate = 3 }]";
const DAY: &str = "2026-06-10,2026-06-11";

/// Contract `a` runs from the 5th, and `b` all month.
fn ledger_with(input: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "gpus.csv",
        "gpu,node,model,rack,start\ng0,n,H100,r1,2026-01-01\ng1,n,H100,r1,2026-01-01\n\
         m0,mixed,A100,r2,2026-01-01\nm1,mixed,L4,r2,2026-01-01\n",
    );
    let contracts =
        "[[contract]]\nid='a'\nstart=2026-06-05\naccounts=['lab']\n[[contract]]\nid='b'\nstart=2026-06-01";
    sandbox.write("terms.toml", format!("{PRICES}\n{contracts}"));
    sandbox.write("input", input);
    sandbox.ok("import --data ledger gpus.csv terms.toml input");
    sandbox
}

/// Whether it closed, and all that it said.
fn attempt(sandbox: &Sandbox, line: &str) -> (bool, String) {
    let output = sandbox.command(line).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn audit_id(sandbox: &Sandbox, kind: &str) -> String {
    let audit = sandbox.json("audit --data ledger --period 2026-06");
    let is_it = |it: &&Value| it["kind"] == kind;
    let finding = audit["findings"].as_array().unwrap().iter().find(is_it);
    finding.unwrap_or_else(|| panic!("no {kind} in {audit}"))["id"].as_str().unwrap().to_owned()
}

#[test]
fn each_loose_end_warns_and_blocks_a_strict_close_until_it_is_acknowledged_or_waived() {
    let shards = "JobID|Account|State|Start|End|NodeList|AllocTRES\n1|lab|COMPLETED|2026-06-10T00:00:00|2026-06-11T00:00:00|n|gres/shard=2\n";
    for (input, kind, blocks_all) in [
        (format!("account,gpu,start,end\nstranger,g0,{DAY}\n"), "outside_term", true),
        (format!("contract,gpu,start,end\nnobody,g0,{DAY}\n"), "outside_term", true),
        (format!("gpu,start,end,utilization\ng0,{DAY},90\n"), "active_unallocated", true),
        ("contract,gpu,start,end\na,g0,2026-06-02,2026-06-06\n".to_owned(), "outside_term", false),
        (shards.to_owned(), "left_out", false),
        (format!("account,gpus,model,start,end\nlab,3,H100,{DAY}\n"), "guessed", false),
        (format!("account,node,gpus,start,end\nlab,mixed,1,{DAY}\n"), "guessed", false),
    ] {
        let sandbox = ledger_with(&input);
        ["lenient", "waived"].iter().for_each(|name| sandbox.copy("ledger", name));
        let (has_closed, said) = attempt(&sandbox, "close --data lenient --period 2026-06");
        assert!(has_closed && said.contains(kind), "{kind}: {said}");
        sandbox.ok("close --data waived --period 2026-06 --contract a --strict --waive known");
        sandbox.ok("verify --data waived");

        let (has_closed, said) = attempt(&sandbox, &format!("{CLOSE} --strict --contract a"));
        assert!(!has_closed && said.contains(kind), "{kind}: {said}");
        assert_eq!(attempt(&sandbox, &format!("{CLOSE} --strict --contract b")).0, !blocks_all, "{kind}");
        sandbox.ok(&format!(
            "audit --data ledger --period 2026-06 --acknowledge {} --note seen",
            audit_id(&sandbox, kind)
        ));
        sandbox.ok(&format!("{CLOSE} --strict"));
    }
}

#[test]
fn mending_a_loose_end_lets_a_strict_server_close() {
    let sandbox = ledger_with(&format!("account,gpu,start,end\nlate,g0,{DAY}\n"));
    let server = Server::start(
        &mut sandbox.command("serve --data ledger --listen 127.0.0.1:0 --strict-close"),
        Stdio::null(),
    );
    let close = format!("close --period 2026-06 --server {}", server.url);
    assert!(!attempt(&sandbox, &close).0);
    sandbox.write("more.toml", "[[contract]]\nid='c'\nstart=2026-06-01\naccounts=['late']");
    sandbox.ok(&format!("import more.toml --server {}", server.url));
    assert_says(&sandbox.ok(&close), &["48.00"]);
}

#[test]
fn a_write_that_awaits_approval_blocks_a_strict_close() {
    let sandbox = ledger_with_tokens();
    let server = Server::start(
        &mut sandbox.command("serve --data ledger --listen 127.0.0.1:0 --approval-above 1000"),
        Stdio::null(),
    );
    let close = format!("close --period 2026-06 --contract acme --strict {}", server.flags("admin"));
    assert!(!attempt(&sandbox, &format!("{close} --dry-run")).1.contains("awaiting_approval"));
    sandbox.write(
        "concession.toml",
        "[[concession]]\nid='big'\ncontract='acme'\namount='5000'\nperiod='2026-06'\nreason='r'",
    );
    assert_says(
        &attempt(&sandbox, &format!("import concession.toml {}", server.flags("operator"))).1,
        &["second person"],
    );
    let (has_closed, said) = attempt(&sandbox, &close);
    assert!(!has_closed && said.contains("awaiting_approval"), "{said}");
}

#[test]
fn a_blocker_names_the_facts_that_clash() {
    let sandbox = ledger_with(&format!(
        "id,contract,gpu,start,end\nfirst,a,g0,{DAY}\nsecond,b,g0,{DAY}\nother,a,g1,{DAY}\n"
    ));
    let (has_closed, said) = attempt(&sandbox, CLOSE);
    assert_says(&said, &["allocations/first", "allocations/second"]);
    assert!(!has_closed && !said.contains("allocations/other"), "{said}");
}

#[test]
fn a_control_character_in_an_account_is_refused() {
    let sandbox = ledger_with(&format!("account,gpu,start,end\nlab,g0,{DAY}\n"));
    let job = "JobID|Account|Start|End|NodeList|AllocTRES\n1|l\u{1}b|2026-06-10T00:00:00|2026-06-11T00:00:00|n|gres/gpu=1\n";
    for input in [&format!("account,gpu,start,end\nl\u{1b}b,g1,{DAY}\n"), job] {
        sandbox.write("input", input);
        assert_says(&sandbox.refusal("import --data ledger input"), &["account", "control character"]);
    }
}

#[test]
fn an_incident_on_a_rack_takes_down_all_its_gpus() {
    let sandbox = ledger_with("contract,node,start,end\nb,n,2026-06-01,2026-07-01\n");
    sandbox.write("input", format!("rack,start,end,cause\nr1,{DAY},provider\n"));
    sandbox.ok("import --data ledger input");
    let report = sandbox.json("statement --data ledger --period 2026-06 --contract b");
    assert_eq!(report["statements"][0]["hours"]["down"], "48.000000");
}

#[test]
fn use_that_comes_after_its_close_and_is_not_billed_blocks_the_next() {
    let sandbox = ledger_with(&format!("contract,gpu,start,end\na,g0,{DAY}\n"));
    sandbox.ok(&format!("{CLOSE} --strict"));
    sandbox.write("input", format!("contract,gpu,start,end\na,g99,{DAY}\n"));
    sandbox.ok("import --data ledger input");
    let (has_closed, said) = attempt(&sandbox, "close --data ledger --period 2026-07 --contract a --strict");
    assert!(!has_closed && said.contains("g99"), "{said}");
}

fn due(sandbox: &Sandbox) -> Value {
    sandbox.json("statement --data ledger --period 2026-06 --contract a")["statements"][0]["money"]["due"]
        .take()
}

#[test]
fn each_run_of_a_job_with_no_node_is_billed() {
    let sandbox = ledger_with(&format!(
        "job_id,account,gpus,model,start,end\n7,lab,2,H100,{DAY}\n7,lab,2,H100,2026-06-14,2026-06-15\n"
    ));
    assert_eq!(due(&sandbox), "192.00");
    sandbox.ok(&format!("{CLOSE} --strict"));
}

#[test]
fn what_a_type_is_worth_outlasts_an_import_that_forgets_to_say() {
    let job = "JobID|Account|Start|End|NodeList|AllocTRES\n1|lab|2026-06-10T00:00:00|2026-06-10T08:00:00|mixed|gres/shard:a100=2,gres/gpu:quarter=1\n";
    let sandbox = ledger_with(job);
    for flags in ["--gres quarter=L4:1/4 --gres shard:a100=1/16", ""] {
        sandbox.ok(&format!("import --data ledger input {flags}"));
        assert_eq!(due(&sandbox), "7.00");
    }
    sandbox.ok(&format!("{CLOSE} --strict"));
}

#[test]
fn a_job_that_ends_without_the_gres_it_ran_with_blocks_a_strict_close() {
    let job = |end: &str| {
        format!(
            "JobID|Account|Start|End|NodeList|AllocTRES\n1|lab|2026-06-10T00:00:00|{end}|n|gres/gpu:h100=1\n"
        )
    };
    let sandbox = ledger_with(&job("Unknown"));
    sandbox.ok("import --data ledger input --gres h100=H100:1/2");
    sandbox.write("input", job("2026-06-10T08:00:00"));
    for _ in 0..2 {
        sandbox.ok("import --data ledger input");
        assert_eq!(due(&sandbox), "16.00");
        let (has_closed, said) = attempt(&sandbox, &format!("{CLOSE} --strict"));
        assert!(!has_closed && said.contains("If --gres was"), "{said}");
    }

    sandbox.ok("import --data ledger input --gres h100=H100:1/2");
    assert_eq!(due(&sandbox), "8.00");
    sandbox.ok(&format!("{CLOSE} --strict"));
}
