//! Allocations that give a count of GPUs and an account.

use serde_json::Value;

use crate::support::{Sandbox, assert_says, corpus, notes};

const HEADER: &str = "JobID|Account|State|Start|End|NodeList|AllocTRES|JobName\n";

fn cluster(nodes: &[&str], gpu_count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let rows = nodes
        .iter()
        .flat_map(|node| (0..gpu_count).map(move |index| format!("{node}-{index},{node},H100,2020-01-01\n")));
    sandbox.write("gpus.csv", format!("gpu,node,model,start\n{}", rows.collect::<String>()));
    sandbox.write("terms.toml", "[[price]]\nmodel='H100'\nrate='1'\n[[contract]]\nid='a'\nstart=2026-06-01\naccounts=['lab']\n[[contract]]\nid='b'\nstart=2026-06-01");
    sandbox.ok("import --data ledger gpus.csv terms.toml");
    sandbox
}

fn june(sandbox: &Sandbox, input: &str) -> Value {
    sandbox.write("input", input);
    sandbox.ok("import --data ledger input");
    sandbox.json("statement --data ledger --period 2026-06")
}

fn kinds(part: &Value) -> Vec<&str> {
    part["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_count_is_billed_in_full_beside_named_gpus_and_its_activity_is_marked_as_estimated() {
    let (sandbox, day) = (cluster(&["n"], 11), "2026-06-01,2026-06-02");
    june(&sandbox, &format!("gpu,start,end,utilization\nn-1,{day},100\n"));
    let report = june(
        &sandbox,
        &format!("id,contract,node,gpu,gpus,start,end\n1,a,,n-0,,{day}\n2,a,n,,7,{day}\n3,b,n,,3,{day}\n"),
    );
    let [a, b] = [0, 1].map(|index| &report["statements"][index]);
    assert_eq!(
        [&a["hours"]["billable"], &b["hours"]["billable"], &a["hours"]["active"]],
        ["192.000000", "72.000000", "16.800000"]
    );
    assert_eq!([kinds(a), kinds(b)], [["estimated_activity"]; 2]);
    let report = june(&sandbox, &format!("id,contract,node,gpus,start,end\n3,b,n,4,{day}\n"));
    assert!(kinds(&report["statements"][1]).contains(&"oversubscribed_gpu"));
    assert_says(
        &sandbox.ok("audit --data ledger --period 2026-06"),
        &["shares_above_one/jobs@n", "24.000000 hours"],
    );
    sandbox.ok("close --data ledger --period 2026-06 --contract a --waive known");
    sandbox.ok("bundle --data ledger --period 2026-06 --contract a --out bundle");
    sandbox.ok(&format!("verify bundle --key {}", sandbox.ok("key --data ledger")));
}

#[test]
fn jobs_are_counted_once_and_an_unmapped_account_waits_for_its_contract() {
    let sandbox = cluster(&["n08", "n09"], 4);
    let running = format!("{HEADER}3|lab|RUNNING|2026-06-30T22:00:00|Unknown|n09|gres/gpu=1|x\n");
    let jobs =
        "1|lab|REQUEUED|2026-06-01T00:00:00|2026-06-01T01:00:00|n[08-09]|cpu=8,gres/gpu:h100=6,gres/gpu=6|a|b
1.batch|lab|COMPLETED|2026-06-01T00:00:00|2026-06-01T01:00:00|n08|gres/gpu=3|batch
1|lab|COMPLETED|2026-06-02T00:00:00|2026-06-02T02:00:00|n08|gres/gpu=2|x
2|other|COMPLETED|2026-06-03T00:00:00|2026-06-03T05:00:00|n08|gres/gpu=1|x
4|lab|PENDING|Unknown|Unknown|None assigned||x
5|lab|COMPLETED|2026-06-03T00:00:00|2026-06-03T05:00:00|n08|cpu=1|x\n";
    let billable = |report: &Value| {
        [0, 1].map(|index| report["statements"][index]["money"]["gross"].as_str().unwrap().to_owned())
    };
    let report = june(&sandbox, &format!("{running}{jobs}"));
    assert_eq!(
        (billable(&report), kinds(&report["fleet"])),
        (["12.00", "0.00"].map(String::from), vec!["unknown_contract"])
    );
    june(
        &sandbox,
        &format!("{HEADER}3|lab|COMPLETED|2026-06-30T22:00:00|2026-06-30T23:00:00|n09|gres/gpu=1|x\n"),
    );
    june(&sandbox, "[[contract]]\nid='b'\nstart=2026-06-01\naccounts=['other']");
    for report in [
        sandbox.json("statement --data ledger --period 2026-06"),
        june(&sandbox, &format!("{running}{jobs}")),
    ] {
        assert_eq!(
            (billable(&report), kinds(&report["fleet"])),
            (["11.00", "5.00"].map(String::from), vec![])
        );
    }
    sandbox.write(
        "table",
        "JobID           JobName  Partition    Account\n------------ ---------- ---------- ----------\n",
    );
    assert_says(&sandbox.refusal("reconcile table"), &["--parsable2"]);
}

#[test]
#[ignore = "needs the public files in GPULEDGER_CORPUS"]
fn real_exports_give_their_stated_hours() {
    let sonar = corpus("sacct/sonar-2025.txt");
    let multiline = corpus("sacct/gcm-multiline.txt");
    let read = |path: &str| notes(&mut Sandbox::new().command(&format!("import --data ledger {path}")));
    assert_says(&read(&sonar), &["47 finished GPU jobs hold 30.656389 GPU-hours"]);
    assert_says(&read(&multiline), &["2 finished GPU jobs hold 28795.733333 GPU-hours"]);
}

#[test]
fn a_job_across_a_renewal_is_billed_once_to_each_term_and_follows_a_change_of_terms() {
    let sandbox = cluster(&["n"], 2);
    let terms = |day: u8| {
        format!(
            "[[contract]]\nid='a'\nstart=2026-06-01\nend=2026-06-{day}\naccounts=['lab']\n[[contract]]\nid='b'\nstart=2026-06-{day}\naccounts=['lab']"
        )
    };
    let job = format!("{HEADER}1|lab|COMPLETED|2026-06-10T00:00:00|2026-06-13T00:00:00|n|gres/gpu=1|x\n");
    for (day, dues) in [(11, ["24.00", "48.00"]), (20, ["72.00", "0.00"])] {
        june(&sandbox, &terms(day));
        let report = june(&sandbox, &job);
        assert_eq!([0, 1].map(|index| &report["statements"][index]["money"]["due"]), dues);
        assert_eq!(kinds(&report["fleet"]), [""; 0]);
        assert!(!sandbox.ok("import --data ledger input").contains("unmapped"));
    }
}

#[test]
fn a_row_with_an_account_and_no_id_is_one_row_whenever_its_contract_comes() {
    let (sandbox, head) = (cluster(&["n"], 2), "account,node,gpus,start,end\n");
    let [known, later] = ["lab", "later"].map(|account| format!("{account},n,1,2026-06-01,2026-06-02\n"));
    june(&sandbox, &format!("{head}{known}{later}"));
    let report = june(&sandbox, "[[contract]]\nid='b'\nstart=2026-06-01\naccounts=['later']");
    assert_eq!([0, 1].map(|index| &report["statements"][index]["money"]["due"]), ["24.00"; 2]);
    assert_eq!(kinds(&report["fleet"]), [""; 0]);
    sandbox.write("input", format!("{head}{known}{known}"));
    assert_says(&sandbox.refusal("import --data ledger input"), &["input:3", "repeats line 2"]);
}

#[test]
fn the_elapsed_time_settles_a_start_in_a_repeated_hour() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "JobID|Account|Start|End|Elapsed|NodeList|AllocTRES\n1|a|2026-10-25T02:30:00|2026-10-25T04:00:00|01:30:00|n|gres/gpu=1\n");
    assert_says(
        &notes(&mut sandbox.command("reconcile jobs --time-zone Europe/Berlin")),
        &["hold 1.500000 GPU-hours"],
    );
}
