//! What a contract can still spend, how fast it is spending, and whether a launch is covered.

use serde_json::{Value, json};

use crate::deals::{import, ledger_with};
use crate::support::{Sandbox, assert_says};

/// `spendable`, `burn_per_hour` and `run_out_time`, from all that the ledger now knows.
fn at(sandbox: &Sandbox, time: &str) -> [String; 3] {
    let server = sandbox.serve();
    let position =
        server.post("GetSpendable", "", &json!({ "contract": "acme" })).1["as_of"]["position"].take();
    let asked =
        json!({ "contract": "acme", "as_of": { "position": position, "time": format!("{time}:00:00Z") } });
    let (status, answer) = server.post("GetSpendable", "", &asked);
    assert_eq!(status, 200, "{answer}");
    ["spendable", "burn_per_hour", "run_out_time"]
        .map(|field| answer[field].as_str().unwrap_or_default().to_owned())
}

fn running(terms: &str, rows: &str) -> Sandbox {
    let sandbox = ledger_with(terms);
    import(&sandbox, "use.csv", &format!("contract,gpu,start,end\n{rows}\n"));
    sandbox
}

#[test]
fn a_later_top_up_does_not_hide_what_is_unpaid_even_once_that_is_closed() {
    for wallet in [false, true] {
        let paid = r#"prepayment = [{ id = "a", amount = "100" }, { id = "b", amount = "100", start = 2026-07-10 }]"#;
        let sandbox =
            running(&format!("wallet = {wallet}\n{paid}"), "acme,g0,2026-06-01T00:00,2026-06-07T16:00");
        assert_eq!(at(&sandbox, "2026-07-09T00"), ["-380.00", "0.00", ""], "{wallet}");
        assert_eq!(at(&sandbox, "2026-07-10T00"), ["-280.00", "0.00", ""], "{wallet}");

        let now = || sandbox.json("spendable --contract acme --data ledger")["spendable"].take();
        for period in ["2026-06", "2026-07"] {
            sandbox.ok(&format!("close --period {period} --data ledger"));
            assert_eq!(now(), "-280.00", "{wallet}");
        }
        import(&sandbox, "late.csv", "contract,gpu,start,end\nacme,g1,2026-06-01T00:00,2026-06-01T10:00\n");
        assert_eq!(now(), "-310.00", "{wallet}");
    }
}

#[test]
fn it_runs_out_at_the_pace_of_this_moment() {
    let sandbox =
        running(r#"prepayment = [{ id = "a", amount = "24" }]"#, "acme,g0,2026-06-20,\nacme,g1,2026-06-20,");
    assert_eq!(at(&sandbox, "2026-06-19T00"), ["24.00", "0.00", ""]);
    assert_eq!(at(&sandbox, "2026-06-20T00"), ["24.00", "6.00", "2026-06-20T04:00:00Z"]);
    assert_eq!(at(&sandbox, "2026-06-20T01"), ["18.00", "6.00", "2026-06-20T04:00:00Z"]);
    assert_eq!(at(&sandbox, "2026-06-20T05"), ["-6.00", "6.00", "2026-06-20T05:00:00Z"]);
}

#[test]
fn the_burn_has_the_reservation_the_present_tier_and_spread_items() {
    let sandbox = running(
        r#"netting = "period"
        reservation = [{ model = "H100", gpus = 1, rate = "2.00" }]
        price = [
            { model = "H100", tiers = [{ up_to = 48, rate = "3.00" }, { rate = "2.50" }] },
            { item = "storage", unit = "GB-month", rate = "0.10" },
        ]"#,
        "acme,g0,2026-06-01,\nacme,g1,2026-06-02,",
    );
    import(
        &sandbox,
        "items.csv",
        "id,contract,item,quantity,start,end\n1,acme,storage,2400,2026-06-10,2026-06-20\n",
    );
    let burns = ["2026-06-01T12", "2026-06-03T00", "2026-06-05T00", "2026-06-11T00"]
        .map(|time| at(&sandbox, time)[1].clone());
    assert_eq!(burns, ["2.00", "5.00", "4.50", "5.50"]);
}

#[test]
fn only_credit_that_can_be_used_counts_and_it_lasts_no_longer_than_its_end() {
    let sandbox = running(
        r#"prepayment = [{ id = "a", amount = "30" }]
        credit = [
            { id = "ending", amount = "900", end = 2026-06-02 },
            { id = "other", amount = "5000", models = ["A100"] },
            { id = "later", amount = "7000", start = 2026-06-25 },
            { id = "hours", hours = 5, priority = 999 },
        ]"#,
        "acme,g0,2026-06-01,",
    );
    // 24 hours of `ending`, 5 of `hours`, and 10 that are prepaid.
    assert_eq!(at(&sandbox, "2026-06-01T00"), ["945.00", "3.00", "2026-06-02T15:00:00Z"]);
    assert_eq!(at(&sandbox, "2026-06-02T00"), ["45.00", "3.00", "2026-06-02T15:00:00Z"]);
}

fn launch(sandbox: &Sandbox, flags: &str) -> Value {
    let mut check =
        sandbox.json(&format!("spendable --contract acme --data ledger {flags}"))["launch"].take();
    json!([check["covered"].take(), check["cost"].take()])
}

#[test]
fn a_launch_is_judged_with_its_minimum_and_with_what_runs_already() {
    let sandbox = ledger_with("minimum = \"1h\"\nprepayment = [{ id = \"a\", amount = \"20\" }]");
    assert_eq!(launch(&sandbox, "--model H100 --gpus 6 --for 1m"), json!([true, "18.00"]));
    assert_eq!(launch(&sandbox, "--model H100 --gpus 7 --for 1m"), json!([false, "21.00"]));
    assert_eq!(launch(&sandbox, "--node n0 --for 4h"), json!([true, "12.00"]));

    for unpriced in ["--model B200 --for 1h", "--model H100 --spot --for 1h"] {
        let said = sandbox.ok(&format!("spendable --contract acme --data ledger {unpriced}"));
        assert_says(&said, &["NOT covered", "no price"]);
    }
    assert_says(
        &sandbox.refusal("spendable --contract acme --data ledger --node n9 --for 1h"),
        &["no node n9"],
    );

    sandbox.ok("report-use --id vm --contract acme --gpu g1 --start now --data ledger");
    assert_eq!(launch(&sandbox, "--node n0 --for 4h")[0], false);
    assert_eq!(sandbox.json("facts allocations --data ledger")["versions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_launch_within_the_reservation_costs_nothing() {
    let sandbox = ledger_with(r#"reservation = [{ model = "H100", gpus = 2, rate = "2.00" }]"#);
    assert_eq!(launch(&sandbox, "--model H100 --gpus 2 --for 10h"), json!([true, "0.00"]));
    assert_eq!(launch(&sandbox, "--model H100 --gpus 3 --for 10h"), json!([false, "30.00"]));
}

#[test]
fn a_launch_is_not_covered_by_money_that_is_spoken_for_or_has_not_come() {
    let sandbox = ledger_with("minimum = \"10h\"\nprepayment = [{ id = \"a\", amount = \"45\" }]");
    assert_eq!(launch(&sandbox, "--node n0 --for 1m"), json!([true, "30.00"]));
    sandbox.ok("report-use --id vm --contract acme --gpu g1 --start now --data ledger");
    assert_eq!(launch(&sandbox, "--node n0 --for 1m"), json!([false, "30.00"]));

    let tomorrow = gpuledger_api::clock::now() + gpuledger_core::DAY;
    let sandbox = ledger_with(&format!(
        "wallet = true\nprepayment = [{{ id = \"a\", amount = \"900\", start = {tomorrow} }}]"
    ));
    assert_eq!(launch(&sandbox, "--node n0 --for 48h"), json!([false, "144.00"]));
}

#[test]
fn a_launch_that_would_not_be_billed_in_full_is_not_covered() {
    let sandbox = running("prepayment = [{ id = \"a\", amount = \"9000000\" }]", "acme,g0,2026-06-01,");
    assert_eq!(launch(&sandbox, "--node n0 --for 1h")[0], false);
    assert_eq!(launch(&sandbox, "--node n1 --gpus 2 --for 1h")[0], false);
    assert_eq!(launch(&sandbox, "--node n1 --for 1h")[0], true);
    assert_eq!(launch(&ledger_with("billing_start = \"2099-01\""), "--node n1 --for 1h")[0], false);
}

#[test]
fn credit_for_such_use_covers_a_launch_in_spite_of_an_old_debt() {
    let terms = r#"credit = [{ id = "h", amount = "50", models = ["H100"], start = 2026-07-01 }]"#;
    let sandbox = running(terms, "acme,g0,2026-06-01,2026-06-02T00:00");
    assert_eq!(launch(&sandbox, "--node n0 --for 10h"), json!([true, "30.00"]));
    assert_eq!(launch(&sandbox, "--node n0 --for 20h"), json!([false, "60.00"]));
}

#[test]
fn it_says_when_use_has_no_price_and_refuses_a_withdrawn_contract() {
    let sandbox = ledger_with("prepayment = [{ id = \"a\", amount = \"20\" }]");
    import(&sandbox, "use.csv", "contract,gpu,start,kind\nacme,g0,2026-06-01,spot\n");
    assert_says(
        &sandbox.ok("spendable --contract acme --data ledger"),
        &["Warning: Some GPU time has no price"],
    );
    sandbox.ok("close --period 2026-06 --contract acme --waive free --data ledger");
    sandbox.ok("withdraw contracts/acme --data ledger");
    assert_says(&sandbox.refusal("spendable --contract acme --data ledger"), &["withdrawn"]);
}
