//! What an auditor tests: the bridge with its money, a seeded sample, and the manual changes.

use calamine::{Reader, Xlsx};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::desk::Desk;
use crate::guarded::with_tokens;
use crate::support::{Sandbox, assert_says};

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn decimal(printed: &Value) -> Decimal {
    printed.as_str().unwrap().parse().unwrap()
}

#[test]
fn the_bridge_ties_to_the_statement_and_the_findings_and_names_the_worst_gpus() {
    let sandbox = Sandbox::new();
    sandbox.ok("demo --data ledger");
    let server = sandbox.serve();
    let audit = server.post("GetAudit", "", &json!({ "period": "2026-06", "with_details": true })).1;
    assert_eq!(each(&audit["gaps"]).count(), 3);
    for gap in each(&audit["gaps"]) {
        let asked = json!({ "contract": gap["contract"], "period": "2026-06" });
        let statement = server.post("GetStatement", "", &asked).1["statement"].take();
        let (bridge, hours) = (&gap["bridge"], &statement["hours"]);
        let steps = ["reserved", "overage", "unallocated", "idle", "unobserved", "down", "active"];
        for step in steps {
            let billed = &hours[if step == "unallocated" { "reserved_unused" } else { step }];
            assert!(
                (decimal(&bridge[step]["hours"]) - decimal(billed)).abs() <= Decimal::new(2, 6),
                "{step} of {gap}"
            );
        }
        let money = steps.map(|step| decimal(&bridge[step]["amount"]));
        assert_eq!(
            [money[..2].iter().sum::<Decimal>(), money[2..].iter().sum()],
            [decimal(&statement["money"]["gross"]); 2]
        );

        let body = json!({ "statement": asked, "with_spending": true });
        let days = server.post("GetStatementDocument", "", &body).1["document"]["daily_charges"].take();
        assert_eq!(each(&days).map(decimal).sum::<Decimal>(), decimal(&statement["money"]["gross"]));
    }

    let finding = |id: &str| each(&audit["findings"]).find(|it| it["id"] == id).unwrap();
    let borealis = &audit["gaps"][1]["bridge"];
    assert_eq!(
        finding("2026-06/reserved_unallocated/borealis/H100")["amount"],
        borealis["unallocated"]["amount"]
    );
    let idle = finding("2026-06/allocated_idle/borealis/H100");
    assert_eq!(idle["amount"], borealis["idle"]["amount"]);
    assert!(each(&idle["worst_gpus"]).map(|it| -decimal(&it["hours"])).is_sorted());
    assert_says(idle["evidence"][0].as_str().unwrap(), &[idle["worst_gpus"][0]["gpu"].as_str().unwrap()]);
}

#[test]
fn an_outsider_can_draw_the_same_sample() {
    let sandbox = Sandbox::with_copy("examples/demo");
    sandbox.ok("import --data ledger in");
    sandbox.ok("close --data ledger --period 2026-06");
    let statements = sandbox.json("statement --data ledger --period 2026-06")["statements"].take();
    for seed in ["1", "two"] {
        let mut all = Vec::new();
        for statement in each(&statements) {
            for line in each(&statement["lines"]) {
                let [contract, number, id] = [&statement["contract"], &statement["number"], &line["id"]]
                    .map(|it| it.as_str().unwrap());
                all.push((hex::encode(Sha256::digest(format!("{seed}\n{contract}\n{number}\n{id}\n"))), id));
            }
        }
        all.sort();
        let sample = sandbox.json(&format!(
            "sample --data ledger --period 2026-06 --seed {seed} --lines 4 --out sample.xlsx"
        ));
        let drawn = each(&sample["lines"])
            .map(|it| (it["draw"].as_str().unwrap().to_owned(), it["line"]["id"].as_str().unwrap()));
        assert_eq!(Vec::from_iter(drawn), all[..4]);
        assert_eq!(sample["population_count"], all.len().to_string());

        let mut workbook: Xlsx<_> = calamine::open_workbook(sandbox.path("sample.xlsx")).unwrap();
        assert_eq!(workbook.worksheet_range("Sample").unwrap().get((1, 4)).unwrap().to_string(), all[0].1);
        let fact_count: usize = each(&sample["lines"]).map(|it| each(&it["facts"]).count()).sum();
        assert!(fact_count > 0 && workbook.worksheet_range("Facts").unwrap().height() == fact_count + 1);
    }
}

#[test]
fn every_manual_change_of_a_month_is_listed_with_its_people_and_no_ordinary_one() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/contracts.toml",
        "[[price]]\nmodel='H100'\nrate='2'\n[[contract]]\nid='acme'\nstart=2026-06-01\n",
    );
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng1,n1,H100,2026-06-01\ng2,n1,T4,2026-06-01\n");
    sandbox.write(
        "in/allocations.csv",
        "id,contract,gpu,start,end\na,acme,g1,2026-06-01,\nb,acme,g2,2026-06-01,2026-06-02\n",
    );
    sandbox.ok("import --data ledger in --actor loader");
    let desk = Desk::of(with_tokens(sandbox));
    let import = |name: &str, content: &str| {
        desk.sandbox.write(name, content);
        format!("import {name}")
    };
    let stop = |day: &str| {
        import("stop.csv", &format!("id,contract,gpu,start,end\na,acme,g1,2026-06-01,2026-06-{day}\n"))
    };
    let concession = |period: &str, amount: u32| {
        import(
            "gift.toml",
            &format!(
                "[[concession]]\ncontract='acme'\nid='{period}'\nperiod='{period}'\namount='{amount}'\n"
            ),
        )
    };
    desk.ok("billing", &stop("20"));
    desk.waits("billing", &concession("2026-06", 1500));
    desk.ok("operator", "approvals --approve 1");
    desk.ok("billing", &concession("2026-07", 10));
    desk.waits("operator", "close --period 2026-06 --contract acme --waive unpriced");
    desk.ok("admin", "approvals --approve 2");
    desk.ok("billing", &stop("19"));

    let changes =
        desk.json("auditor", "changes --period 2026-06 --contract acme --out changes.xlsx")["changes"].take();
    let brief = |it: &Value| {
        let words =
            ["action", "subject", "proposed_by", "approved_by"].map(|field| it[field].as_str().unwrap());
        format!("{} {}", words.join(" "), it["after_close"])
    };
    assert_eq!(
        Vec::from_iter(each(&changes).map(brief)),
        [
            "added contracts/acme loader  false",
            "added concessions/acme/2026-06 billing operator false",
            "waived 1 operator admin false",
            "amended allocations/a billing  true",
        ]
    );
    assert_says(
        changes[3]["description"].as_str().unwrap(),
        &["end_time from 2026-06-20T00:00:00Z to 2026-06-19"],
    );
    let mut workbook: Xlsx<_> = calamine::open_workbook(desk.sandbox.path("changes.xlsx")).unwrap();
    assert_eq!(workbook.worksheet_range("Changes").unwrap().height(), 5);
}

#[test]
fn late_rows_and_withdrawn_samples_are_manual_changes() {
    let sandbox = Sandbox::with_copy("examples/demo");
    sandbox
        .write("in/samples.csv", "gpu,start,end,utilization\nspare,2026-06-01T00:00,2026-06-01T01:00,50\n");
    sandbox.ok("import --data ledger in");
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.write("late.csv", "id,contract,node,start,end\nlate,acme,node-4,2026-06-02,2026-06-03\n");
    sandbox.ok("import --data ledger late.csv");
    let imports = sandbox.json("facts imports --data ledger");
    let name = imports["versions"][0]["change"]["name"].as_str().unwrap();
    sandbox.ok(&format!("withdraw {name} --reason wrong --data ledger"));
    let changes = sandbox.json("changes --period 2026-06 --data ledger")["changes"].take();
    let subjects =
        Vec::from_iter(changes.as_array().unwrap().iter().map(|it| it["subject"].as_str().unwrap()));
    assert!(subjects.ends_with(&["allocations/late", name]), "{subjects:?}");
}
