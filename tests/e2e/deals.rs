//! The terms of common deals through a ledger: what the worked cases cannot show, since they never close.

use gpuledger_testkit::worlds::name;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::support::{Sandbox, assert_says};

const GPUS: &str = "gpu,node,model,site,start\ng0,n0,H100,dallas,2026-01-01\ng1,n1,H100,dallas,2026-01-01\n";

/// A ledger with two H100s, a list price of 3.00, and the contract `acme` with these `terms`.
pub(crate) fn ledger_with(terms: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, "gpus.csv", GPUS);
    let price = "[[price]]\nmodel = \"H100\"\nrate = \"3.00\"\n";
    let contract = "[[contract]]\nid = \"acme\"\ncustomer = \"Acme\"\nstart = 2026-06-01\n";
    import(&sandbox, "contracts.toml", &format!("{price}{contract}{terms}\n"));
    sandbox
}

#[track_caller]
pub(crate) fn import(sandbox: &Sandbox, file: &str, content: &str) {
    sandbox.write(file, content);
    sandbox.ok(&format!("import --data ledger {file}"));
}

fn statements(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let mut answer = sandbox.json(&format!("statement --data ledger --contract acme {flags}"));
    serde_json::from_value(answer["statements"].take()).unwrap()
}

fn dues(statements: &[Value]) -> Vec<&str> {
    statements.iter().map(|statement| statement["money"]["due"].as_str().unwrap()).collect()
}

fn parts(statement: &Value) -> Vec<[&str; 2]> {
    let all = statement["breakdown"].as_array().unwrap().iter();
    all.map(|part| [&part["value"], &part["money"]["due"]].map(|text| text.as_str().unwrap())).collect()
}

#[test]
fn a_quarter_that_is_paid_from_its_forecast_leaves_only_the_overage_due() {
    let sandbox = ledger_with(r#"reservation = [{ model = "H100", gpus = 1, rate = "2.00" }]"#);
    let far_ahead = sandbox.json("forecast --data ledger --contract acme --period 2040-01..2040-03");
    let far_ahead = far_ahead["statements"].as_array().unwrap();
    assert_eq!(dues(far_ahead), ["1488.00", "1392.00", "1488.00"]);
    assert!(
        far_ahead.iter().all(
            |statement| statement["state"] == "STATEMENT_STATE_FORECAST" && statement["number"].is_null()
        )
    );
    assert_says(&sandbox.ok("forecast --data ledger --contract acme --period 2040-01"), &["FORECAST"]);

    let quarter = sandbox.json("forecast --data ledger --contract acme --period 2026-06..2026-08");
    assert_eq!(dues(quarter["statements"].as_array().unwrap()), ["1440.00", "1488.00", "1488.00"]);
    let paid = sandbox.read("contracts.toml") + "prepayment = [{ id = \"q\", amount = \"4416\" }]\n";
    import(&sandbox, "contracts.toml", &paid);
    import(
        &sandbox,
        "use.csv",
        "contract,gpu,start,end\nacme,g0,2026-06-01,2026-06-02\nacme,g1,2026-06-01,2026-06-02\n",
    );
    assert_eq!(dues(&statements(&sandbox, "--period 2026-06..2026-08")), ["0.00", "0.00", "72.00"]);

    sandbox.ok("close --data ledger --period 2026-06");
    assert_says(
        &sandbox.refusal("forecast --data ledger --contract acme --period 2026-06..2026-08"),
        &["closed"],
    );
}

#[test]
fn a_credit_note_is_numbered_and_signed_and_month_end_does_not_repeat_it() {
    let sandbox = ledger_with("");
    import(&sandbox, "use.csv", "id,contract,gpu,start,end\nrun,acme,g0,2026-06-01,2026-06-03\n");
    sandbox.ok("close --data ledger --period 2026-06");
    import(&sandbox, "use.csv", "id,contract,gpu,start,end\nrun,acme,g0,2026-06-01,2026-06-02\n");
    assert_eq!(dues(&statements(&sandbox, "--period 2026-07")), ["-72.00"]);

    for _retry in 0..2 {
        sandbox.ok("close --data ledger --corrections --contract acme");
    }
    sandbox.ok("close --data ledger --period 2026-07");
    let all = statements(&sandbox, "--period 2026-06..2026-07");
    assert_eq!(dues(&all), ["144.00", "-72.00", "0.00"]);
    assert_eq!((&all[1]["number"], &all[1]["corrections_only"]), (&"2".into(), &true.into()));

    for (invoices, is_right) in [("acme,144.00\nacme,-72.00\n", true), ("acme,144.00\n", false)] {
        sandbox.write("invoices.csv", format!("contract,amount\n{invoices}"));
        let audit = sandbox.ok("audit --data ledger --period 2026-06 --against invoices.csv");
        assert_eq!(audit.contains("invoice_differs"), !is_right, "{audit}");
    }

    sandbox.write("key", sandbox.ok("key --data ledger"));
    sandbox.ok("bundle --data ledger --number 2 --out note");
    assert_says(&sandbox.ok("verify note --key key"), &["statement 2 for acme"]);
    assert_eq!(sandbox.json("verify --data ledger")["statement_count"], 3);
}

#[test]
fn a_late_hour_that_crosses_a_volume_tier_reprices_the_month() {
    let tiers = r#"[{ up_to = 24, rate = "3.00" }, { rate = "2.00" }]"#;
    let sandbox =
        ledger_with(&format!(r#"price = [{{ model = "H100", tiering = "volume", tiers = {tiers} }}]"#));
    import(&sandbox, "use.csv", "contract,gpu,start,end\nacme,g0,2026-06-01,2026-06-02\n");
    sandbox.ok("close --data ledger --period 2026-06");
    import(&sandbox, "late.csv", "contract,gpu,start,end\nacme,g1,2026-06-09T00:00,2026-06-09T01:00\n");
    // 25 hours at 2.00, less the 72.00 that was billed.
    assert_eq!(dues(&statements(&sandbox, "--period 2026-06..2026-07")), ["72.00", "-22.00"]);
}

/// A reservation of 1,440, of which `ads` fills 480 and `labs` 240. `labs` also stores 100 GB-months at 0.10.
fn subsidiaries() -> Sandbox {
    let sandbox = ledger_with(
        r#"reservation = [{ model = "H100", gpus = 1, rate = "2.00" }]
        price = [{ item = "storage", unit = "GB-month", rate = "0.10" }]"#,
    );
    let rows = "a,acme,g0,2026-06-01,2026-06-11,ads\nb,acme,g0,2026-06-11,2026-06-16,labs\n";
    import(&sandbox, "use.csv", &format!("id,contract,gpu,start,end,label:team\n{rows}"));
    import(
        &sandbox,
        "items.csv",
        "id,contract,item,quantity,start,label:team\n1,acme,storage,100,2026-06-30,labs\n",
    );
    sandbox
}

#[test]
fn labels_reach_every_export_and_a_part_is_a_document_of_its_own() {
    let sandbox = subsidiaries();
    sandbox.ok("close --data ledger --period 2026-06");
    let june = "--period 2026-06 --by team";
    assert_eq!(
        parts(&statements(&sandbox, june)[0]),
        [["ads", "480.00"], ["labs", "250.00"], ["(unused)", "720.00"]]
    );

    let print = |flags: &str| sandbox.ok(&format!("statement --data ledger {june} {flags}"));
    assert_says(&print("--format csv"), &["label:team", ",ads", "GB-month"]);
    assert_says(&print("--format focus"), &[r#"{""team"":""labs""}"#]);
    for format in ["text", "html"] {
        let document = print(&format!("--part labs --audience customer --format {format}"));
        assert_says(&document, &["team labs", "250.00"]);
        assert!(!document.contains("480.00") && !document.contains("1,450.00"), "{document}");
    }
    assert_says(
        &sandbox.refusal(&format!("statement --data ledger {june} --part sales")),
        &["no statement has"],
    );
}

#[test]
fn relabelling_a_closed_month_moves_money_between_parts_and_bills_nothing() {
    let sandbox = subsidiaries();
    sandbox.ok("close --data ledger --period 2026-06");
    import(&sandbox, "use.csv", &sandbox.read("use.csv").replace("ads", "labs"));

    let [june, july] = &statements(&sandbox, "--period 2026-06..2026-07 --by team")[..] else { panic!() };
    assert_eq!(parts(june)[0], ["ads", "480.00"]);
    assert_eq!(july["money"]["corrections"], "0.00");
    assert_eq!(parts(july), [["ads", "-480.00"], ["labs", "480.00"], ["(unused)", "1488.00"]]);
}

#[test]
fn an_item_that_takes_the_id_of_last_months_is_a_loose_end() {
    let sandbox = subsidiaries();
    sandbox.ok("close --data ledger --period 2026-06");
    import(&sandbox, "items.csv", "id,contract,item,quantity,start\n1,acme,storage,120,2026-07-31\n");
    assert_says(&sandbox.ok("close --data ledger --period 2026-07 --dry-run"), &["items/1", "its own id"]);
}

#[test]
fn an_item_with_no_price_blocks_the_close() {
    let sandbox = ledger_with("");
    import(&sandbox, "items.csv", "id,contract,item,quantity,start\n1,acme,egress,5,2026-06-30\n");
    assert_eq!(
        sandbox.command("close --data ledger --period 2026-06").output().unwrap().status.code(),
        Some(3)
    );
    assert_says(&sandbox.ok("audit --data ledger --period 2026-06"), &["unpriced_item", "egress"]);
}

#[test]
fn items_that_name_a_node_are_not_gpus_and_must_be_in_the_prices_unit() {
    let sandbox = ledger_with(r#"price = [{ item = "storage", unit = "GB", rate = "1" }]"#);
    let rows = "id,contract,item,quantity,unit,start,node\n1,acme,storage,5,gb,2026-06-02,n0\n2,acme,storage,5,TB,2026-07-02,n0\n";
    import(&sandbox, "items.csv", rows);

    let [june, july] = &statements(&sandbox, "--period 2026-06..2026-07")[..] else { panic!() };
    assert_eq!((&june["money"]["due"], june["findings"].as_array().unwrap().len()), (&"5.00".into(), 0));
    assert_eq!(
        (&july["findings"][0]["kind"], &july["findings"][0]["blocks_close"]),
        (&"unit_mismatch".into(), &true.into())
    );
}

#[test]
fn a_reservation_at_a_site_that_was_never_used_verifies() {
    let sandbox =
        ledger_with(r#"reservation = [{ model = "H100", gpus = 1, rate = "2.00", site = "dallas" }]"#);
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.write("key", sandbox.ok("key --data ledger"));
    sandbox.ok("bundle --data ledger --number 1 --out bundle");
    assert_says(&sandbox.ok("verify bundle --key key"), &["statement 1 for acme"]);
}

#[test]
fn items_of_many_different_lengths_are_billed_in_full_over_their_months() {
    let sandbox = ledger_with(r#"price = [{ item = "storage", unit = "GB", rate = "1000000" }]"#);
    let row = |index: usize| {
        format!(
            "{index},acme,storage,0.7,2026-06-30T00:00:00.{:03},2026-07-02T00:{:02}\n",
            index % 1000,
            index / 1000
        )
    };
    import(
        &sandbox,
        "items.csv",
        &format!("id,contract,item,quantity,start,end\n{}", String::from_iter((0..5000).map(row))),
    );

    let months = statements(&sandbox, "--period 2026-06..2026-07");
    let total: Decimal = dues(&months).into_iter().map(name::<Decimal>).sum();
    assert_eq!(total, Decimal::from(3_500_000_000_i64));
}
