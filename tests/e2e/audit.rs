//! The audit finds what was planted, and nothing else.

use std::collections::BTreeSet;

use gpuledger_api::fields::stamp;
use gpuledger_api::{clock, v1};
use gpuledger_core::Zone;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::planted::{Findings, PLANTS, grow};
use crate::support::{Sandbox, assert_says};

const AUDIT: &str = "audit --data ledger --period 2026-06";

fn number(value: &Value) -> Option<Decimal> {
    value.as_str().map(|text| text.parse().unwrap())
}

fn list<'a>(audit: &'a Value, field: &str) -> &'a [Value] {
    audit[field].as_array().unwrap()
}

fn findings(audit: &Value) -> Findings {
    let entry = |it: &Value| {
        (it["id"].as_str().unwrap().to_owned(), (number(&it["hours"]).unwrap(), number(&it["amount"])))
    };
    list(audit, "findings").iter().map(entry).collect()
}

/// Within the rounding of each printed figure.
pub(crate) fn assert_gaps_are_accounted_for(audit: &Value, statements: &[Value]) {
    let is_near = |a: Decimal, b: Decimal| (a - b).abs() <= Decimal::new(1, 5);
    for gap in list(audit, "gaps") {
        let of = |field: &str| number(&gap[field]).unwrap();
        let parts = of("in_findings") + of("below_thresholds") + of("credited_down") - of("overage");
        assert!(is_near(of("gap"), parts), "{gap}");
        let own = list(audit, "findings")
            .iter()
            .filter(|it| it["contract"] == gap["contract"] && it["in_gap"] == true);
        assert!(is_near(own.map(|it| number(&it["hours"]).unwrap()).sum(), of("in_findings")), "{gap}");
        let hours = &statements.iter().find(|it| it["contract"] == gap["contract"]).unwrap()["hours"];
        assert!(
            is_near(number(&hours["reserved"]).unwrap() - number(&hours["active"]).unwrap(), of("gap")),
            "{gap}"
        );
    }
}

#[test]
fn a_seeded_fleet_yields_exactly_what_was_planted() {
    for seed in 0..6 {
        let sandbox = Sandbox::new();
        let plants: Vec<&str> = (0..)
            .zip(PLANTS)
            .filter(|(index, _)| seed < 2 || (index + seed) % seed == 0)
            .map(|it| it.1)
            .collect();
        let (expected, audit) = (grow(&sandbox, seed, &plants), sandbox.json(AUDIT));
        assert_eq!(findings(&audit), expected, "seed {seed}");
        assert_eq!(expected.len(), plants.len());
        let all = list(&audit, "findings");
        assert!(all.is_sorted_by_key(|it| std::cmp::Reverse(number(&it["amount"]))), "seed {seed}");
        assert!(all.iter().all(|it| !list(it, "evidence").is_empty()
            && it["start_time"].is_string()
            && it["next_step"] != ""));
    }
}

#[test]
fn a_clean_fleet_yields_nothing_and_no_threshold_loses_an_hour() {
    for seed in 0..3 {
        let sandbox = Sandbox::new();
        grow(&sandbox, seed, &[]);
        assert_eq!(findings(&sandbox.json(AUDIT)), Findings::new());
        assert_says(&sandbox.ok(AUDIT), &["0 findings", "idle-percent=30"]);
        let all = sandbox.json(&format!("{AUDIT} --idle-percent 0 --min-hours 0"));
        assert!(list(&all, "gaps").iter().all(|gap| number(&gap["below_thresholds"]) == Some(Decimal::ZERO)));
        assert_eq!(list(&all, "findings").len(), list(&all, "gaps").len());
    }
    let sandbox = Sandbox::new();
    grow(&sandbox, 7, &PLANTS[..13]);
    let statements = sandbox.json("statement --data ledger --period 2026-06");
    assert_gaps_are_accounted_for(&sandbox.json(AUDIT), list(&statements, "statements"));
    let one = findings(&sandbox.json(&format!("{AUDIT} --contract guest")));
    assert_eq!(Vec::from_iter(one.keys()), ["2026-06/shares_above_one/guest+shares_above_one"]);
}

#[tokio::test]
async fn a_skewed_clock_is_found_after_a_restart() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    for (node, skew) in [("right", 0), ("fast", 90_000)] {
        let (node, send_time) = (node.to_owned(), stamp(clock::now() + skew));
        let status =
            Some(v1::CollectorStatus { node, run_id: "run".to_owned(), send_time, ..Default::default() });
        server.client().await.report_status(v1::ReportStatusRequest { status }).await.unwrap();
    }
    server.kill();
    let period = gpuledger_core::Period::containing(clock::now(), &Zone::default());
    let audit = format!("audit --data ledger --period {period}");
    assert_eq!(
        Vec::from_iter(findings(&sandbox.json(&audit)).into_keys()),
        [format!("{period}/skewed_clock/fast")]
    );
    assert_eq!(findings(&sandbox.json(&format!("{audit} --skew-seconds 100"))), Findings::new());
}

#[test]
fn an_acknowledgement_stays_with_its_finding_and_says_if_it_has_grown() {
    let (sandbox, id) = (Sandbox::new(), "2026-06/down_uncredited/down_uncredited/H100");
    grow(&sandbox, 1, &["down_uncredited"]);
    assert_says(&sandbox.refusal(&format!("{AUDIT} --acknowledge {id}0 --note no")), &["has no finding"]);
    sandbox.ok(&format!("{AUDIT} --acknowledge {id} --note agreed --actor controller"));
    assert_says(&sandbox.ok(AUDIT), &["by controller: agreed"]);
    sandbox.write("more.csv", "gpu,start,end,cause\ndown_uncredited-0,2026-06-30,2026-07-01,provider\n");
    sandbox.ok("import --data ledger more.csv");
    assert_says(&sandbox.ok(AUDIT), &["by controller, and it has GROWN since: agreed"]);
}

#[test]
fn invoices_are_compared_with_the_statements() {
    let sandbox = Sandbox::with_copy("examples/demo");
    sandbox.ok("import --data ledger .");
    let differences = |invoices: &str| {
        sandbox.write("invoices.csv", invoices);
        let found = findings(&sandbox.json(&format!("{AUDIT} --against invoices.csv")));
        let found = found.into_iter().filter(|(id, _)| id.contains("/invoice_"));
        found
            .map(|(id, (hours, amount))| format!("{id} {} {}", hours.normalize(), amount.unwrap_or_default()))
            .collect::<BTreeSet<_>>()
    };
    let right = "Contract,Month,Total\nacme,2026-06,\"$12,714.68\"\nborealis,2026-06,13000\nborealis,2026-06,824\ncobalt,2026-06,2158.79\nacme,2026-07,5\n";
    assert_eq!(differences(right), BTreeSet::new());
    let by_model = "contract,model,Amount (USD),Amount due\nacme,H100,24427.20,\nacme,,-11712.52,\nborealis,H100,13824,\ncobalt,,€2158.79,\n";
    assert_eq!(differences(by_model), ["2026-06/invoice_differs/cobalt 0 0".to_owned()].into());
    let wrong =
        "contract;hours;amount;currency\nborealis;5750;13.823,99;USD\ncobalt;;2158,79;EUR\nghost;3;7;USD\n";
    let found = differences(wrong);
    for line in
        ["invoice_differs/borealis -10 -0.01", "invoice_differs/cobalt 0 0", "invoice_unmatched/ghost 3 7.00"]
    {
        assert!(found.contains(&format!("2026-06/{line}")), "{line}: {found:?}");
    }
    assert!(
        found.len() == 4
            && found.iter().any(|it| it.contains("invoice_missing/acme") && it.ends_with("-12714.68")),
        "{found:?}"
    );
    sandbox.write("invoices.csv", "contract,amount\nacme,lots\n");
    assert_says(
        &sandbox.refusal(&format!("{AUDIT} --against invoices.csv")),
        &["invoices.csv:2", "amount", "1234.50"],
    );
}

#[test]
fn a_gpu_that_works_on_after_its_service_is_found_and_one_on_trial_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write("gpus.csv", "gpu,node,model,start,end\ng,n,H100,2026-06-10,2026-06-20\n");
    sandbox.write(
        "samples.csv",
        "gpu,start,end,utilization\ng,2026-06-08,2026-06-09,90\ng,2026-06-22T00:00,2026-06-22T07:00,90\n",
    );
    sandbox.ok("import --data ledger .");
    assert_eq!(
        findings(&sandbox.json(AUDIT)),
        [("2026-06/unknown_gpu/gpu:g".to_owned(), (7.into(), None))].into()
    );
}

#[test]
fn only_the_time_that_an_sla_paid_for_is_credited_and_spot_has_its_own_rate() {
    let sandbox = Sandbox::new();
    let prices = "[[price]]\nmodel='H100'\nrate='3'\n[[price]]\nmodel='H100'\nrate='1'\nkind='spot'\n";
    let sla = "[contract.sla]\nunit='gpu'\ntiers=[{below='99.99',credit='10'}]\n";
    sandbox.write("contracts.toml", format!("{prices}[[contract]]\nid='c'\nstart=2026-06-01\n{sla}"));
    sandbox.write("gpus.csv", "gpu,node,model,start\nfirm,n,H100,2026-06-01\nspot,n,H100,2026-06-01\n");
    sandbox
        .write("allocations.csv", "contract,gpu,start,kind\nc,firm,2026-06-01,use\nc,spot,2026-06-01,spot\n");
    sandbox.write("incidents.csv", "gpu,start,end,cause\nfirm,2026-06-01,2026-06-11,maintenance\nfirm,2026-06-02,2026-06-11T01:00,provider\n");
    sandbox.ok("import --data ledger .");
    let expected = [("down_uncredited", 240, 720), ("unobserved", 479 + 720, 479 * 3 + 720)];
    let expected = expected
        .map(|(kind, hours, amount)| (format!("2026-06/{kind}/c/H100"), (hours.into(), Some(amount.into()))));
    assert_eq!(findings(&sandbox.json(AUDIT)), expected.into());
}
