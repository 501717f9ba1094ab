//! The command line, as an operator uses it.

use serde_json::json;

use crate::support::{Sandbox, assert_says, figures};

fn sandbox() -> Sandbox {
    Sandbox::with_copy("tests/cases/every-credit")
}

#[test]
fn the_demo_shows_an_outage_each_credit_and_an_idle_reservation() {
    let output = Sandbox::new().command("demo").output().unwrap();
    assert!(output.status.success());
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        &["simulated", "4 collectors streamed 1205160 samples"],
    );
    let shown = [
        "Amount due: USD 12,714.68",
        "node-2 9.000000 98.7500%",
        "Downtime credit -1,212.52",
        "Concession: Lost training run -500.00",
        "Free credit: welcome -1,000.00",
        "Prepayment: deposit -10,000.00",
        "reserved and unused 3,108.000000",
    ];
    assert_says(&String::from_utf8_lossy(&output.stdout), &shown);
}

#[test]
fn files_a_folder_and_a_server_give_the_same_statements() {
    let sandbox = sandbox();
    let expected = figures(sandbox.json("reconcile in"));
    assert_eq!(
        (&expected["fleet"]["first_period"], &expected["fleet"]["last_period"]),
        (&json!("2026-06"), &json!("2026-06"))
    );
    sandbox.ok("import in --data folder");
    assert_eq!(figures(sandbox.json("statement --data folder")), expected);
    let server = sandbox.serve();
    sandbox.ok(&format!("import in --server {}", server.url));
    assert_eq!(figures(sandbox.json(&format!("statement --server {}", server.url))), expected);
    let usage = sandbox.ok(&format!("usage --server {} --contract acme --period 2026-06", server.url));
    assert_says(&usage, &["2026-06-30 00:00 192.000000 192.000000 192.000000"]);
}

#[test]
fn import_says_what_it_added_amended_and_already_had() {
    let sandbox = sandbox();
    assert_says(
        &sandbox.ok("import in --data ledger --dry-run"),
        &["gpus 8 0 0 0", "acme 2026-06 no statement USD"],
    );
    assert!(!sandbox.path("ledger").exists());
    assert_says(
        &sandbox.ok("import in --data ledger"),
        &["gpus 8 0 0 0", "samples.csv: added", "position 1."],
    );
    assert_says(
        &sandbox.ok("import in --data ledger"),
        &["gpus 0 0 0 8", "samples.csv: already had", "position 1."],
    );
    sandbox.write("new.toml", sandbox.read("in/contracts.toml").replace("\"500\"", "700"));
    let trial = sandbox.json("import new.toml --data ledger --dry-run");
    let due = || sandbox.json("statement --data ledger")["statements"][0]["money"]["due"].take();
    assert_eq!(trial["due_changes"][0]["before"], due());
    assert_says(&sandbox.ok("import new.toml --data ledger"), &["concessions 0 1 0 0", "contracts 0 0 0 1"]);
    assert_eq!(trial["due_changes"][0]["after"], due());
    assert_says(&sandbox.ok("import in --data ledger"), &["a later version stands", "position 2."]);
}

#[test]
fn bad_input_names_file_line_field_and_remedy_and_stores_nothing() {
    let sandbox = sandbox();
    sandbox.write("in/x.csv", "contract,gpu,start,share\nacme,g,2026-06-01,1\nacme,h,2026-06-01,2\n");
    sandbox.write("in/y.toml", "[[price]]\nmodel = 'H100'\nrat = 3\n");
    let complaints = [
        "x.csv:3: field \"share\"",
        "help: write it as 0.25 or 1/7",
        "y.toml:3: field \"rat\"",
        "help: write rate",
    ];
    assert_says(&sandbox.refusal("import in --data ledger"), &complaints);
    assert_eq!(sandbox.json("statement --data ledger --period 2026-06")["fleet"]["method"]["position"], "0");
    assert_eq!(sandbox.path("ledger/segments").read_dir().unwrap().count(), 0);
}

#[test]
fn a_fault_that_only_the_ledger_can_see_is_traced_to_its_line() {
    let sandbox = Sandbox::new();
    let contract = "[[contract]]\nid = 'a'\nstart = 2026-06-01\n";
    sandbox.write("old.toml", format!("{contract}[[contract.credit]]\nid = 'c'\namount = 0.5\n"));
    sandbox.write("new.toml", format!("# In yen from now on.\n{contract}currency = 'JPY'\n"));
    sandbox.ok("import old.toml --data ledger");
    assert_says(&sandbox.refusal("import new.toml --data ledger"), &["new.toml:2:", "credits/a/c", "JPY"]);
}

#[test]
fn product_names_resolve_through_a_table_that_the_operator_extends_and_the_inventory_overrides() {
    let sandbox = Sandbox::new();
    let prices =
        "price = [{ model = 'H100', rate = 3 }, { model = 'X', rate = 5 }, { model = 'Y', rate = 7 }]\n";
    sandbox.write("in/c.toml", format!("{prices}[[contract]]\nid = 'a'\nstart = 2026-06-01\n"));
    sandbox.write("in/a.csv", "contract,node,start,end\na,n,2026-06-01T00:00Z,2026-06-01T01:00Z\n");
    let row = |gpu, name| format!("{gpu},n,{name},2026-06-01T00:00Z,2026-06-01T01:00Z,50\n");
    let rows = row("g", "NVIDIA H100 80GB HBM3") + &row("h", "NVIDIA Z900");
    sandbox.write("in/s.csv", format!("gpu,node,model,start,end,utilization\n{rows}"));
    let draft = || sandbox.json("reconcile in")["statements"][0].take();
    assert_eq!(
        (&draft()["money"]["due"], &draft()["findings"][0]["kind"]),
        (&json!("3.00"), &json!("unpriced_use"))
    );
    sandbox.write("in/m.toml", "[[model]]\nproduct_name = 'NVIDIA Z900'\nmodel = 'X'\n");
    assert_eq!((&draft()["money"]["due"], &draft()["findings"]), (&json!("8.00"), &json!([])));
    sandbox.write("in/g.csv", "gpu,node,model,start\ng,n,Y,2026-01-01\nh,n,X,2026-01-01\n");
    assert_eq!(draft()["money"]["due"], "12.00");
}

#[test]
fn a_server_that_is_not_there_is_named() {
    let sandbox = Sandbox::new();
    let address = sandbox.serve().kill();
    assert_says(
        &sandbox.refusal(&format!("statement --server {address}")),
        &["no server answers at", &address],
    );
}

fn finding_kinds(statement: &serde_json::Value) -> Vec<&str> {
    statement["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn telemetry_under_other_names_adds_no_gpu_to_an_allocated_node() {
    let sandbox = sandbox();
    let before = sandbox.json("reconcile in")["statements"][0].take();
    let log = "timestamp, index, name, utilization.gpu\n2026/06/02 00:00:00, 0, NVIDIA H100, 9\n";
    sandbox.write("n0.csv", log);
    let after = sandbox.json("reconcile in n0.csv --interval 1h")["statements"][0].take();
    assert_eq!((&after["hours"], &after["money"]), (&before["hours"], &before["money"]));
    assert_eq!(finding_kinds(&after), ["unlisted_gpu"]);
}

#[test]
fn a_slip_in_a_name_or_a_period_is_pointed_out() {
    for (right, wrong, kind) in [
        ("id = \"welcome\"", "id = \"welcome\"\nmodels = ['H10']", "unknown_model"),
        ("period = \"2026-06\"", "period = \"2025-06\"", "outside_term"),
    ] {
        let sandbox = sandbox();
        sandbox.write("in/contracts.toml", sandbox.read("in/contracts.toml").replace(right, wrong));
        assert_eq!(finding_kinds(&sandbox.json("reconcile in --period 2026-06")["statements"][0]), [kind]);
    }
    let sandbox = sandbox();
    sandbox.write("in/allocations.csv", sandbox.read("in/allocations.csv").replace("acme", "Acme"));
    assert_says(&sandbox.ok("import in --data ledger"), &["until they are imported: Acme"]);
}
