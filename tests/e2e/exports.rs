//! Every format of a statement has the same figures, and keeps text as text.

use std::collections::BTreeMap;

use calamine::{Data, Reader, Xlsx};
use gpuledger_api::v1;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::guarded::ledger_with_tokens;
use crate::support::{Sandbox, assert_says};

const ACME: &str = "statement --data ledger --period 2026-06 --contract acme --provider Nimbus";

type Record = BTreeMap<String, String>;

fn records(text: &str) -> Vec<Record> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn sum<'a>(records: impl IntoIterator<Item = &'a Record>, column: &str) -> Decimal {
    records.into_iter().filter_map(|it| it[column].parse::<Decimal>().ok()).sum()
}

fn figure(statement: &Value, pointer: &str) -> Decimal {
    statement.pointer(pointer).unwrap().as_str().unwrap().parse().unwrap()
}

/// The validator checks the shape of FOCUS, and none of this.
pub(crate) fn assert_exports_add_up(sandbox: &Sandbox, command: &str) {
    let [mut lines, mut charges] =
        ["csv", "focus"].map(|format| records(&sandbox.ok(&format!("{command} --format {format}"))));
    for statement in sandbox.json(command)["statements"].as_array().unwrap() {
        // Such a draft was left out of its close, and has no rows.
        if statement["number"].is_null() && statement["lines"] == serde_json::json!([]) {
            continue;
        }
        let of = |pointer: &str| figure(statement, pointer);
        let is_own =
            |it: &mut Record| statement["contract"] == it["contract"] && statement["number"] == it["number"];
        assert_eq!(
            sum(&Vec::from_iter(lines.extract_if(.., is_own)), "amount"),
            of("/money/due"),
            "{statement}"
        );
        let invoice = format!("statement-{}", statement["number"].as_str().unwrap());
        let own: Vec<Record> = charges.extract_if(.., |it| it["InvoiceId"] == invoice).collect();
        let having =
            |column: &'static str, value: &'static str| own.iter().filter(move |it| it[column] == value);
        let usage = || having("ChargeCategory", "Usage");
        let sums = [
            (sum(&own, "BilledCost"), of("/money/due")),
            (sum(&own, "EffectiveCost"), of("/money/net") + of("/money/corrections")),
            (sum(having("ChargeClass", "Correction"), "BilledCost"), of("/money/corrections")),
            (sum(usage(), "EffectiveCost"), of("/money/gross")),
            (sum(usage(), "ListCost"), of("/money/list")),
        ];
        assert!(sums.iter().all(|(ours, theirs)| ours == theirs), "{sums:?} in {own:?}");
        for charge in own.iter().filter(|it| !it["PricingQuantity"].is_empty()) {
            let of = |column: &str| charge[column].parse::<Decimal>().unwrap();
            for (price, cost) in [("ListUnitPrice", "ListCost"), ("ContractedUnitPrice", "ContractedCost")] {
                let error = of(price) * of("PricingQuantity") - of(cost);
                assert!(error.abs() < Decimal::new(5, 5), "{charge:?}");
            }
            assert!(!charge["SkuPriceId"].is_empty() && !charge["SkuMeter"].is_empty());
        }
        let hours = [
            (
                sum(usage().filter(|it| it["PricingUnit"] == "GPU-Hours"), "PricingQuantity"),
                of("/hours/billable"),
            ),
            (
                sum(having("CommitmentDiscountStatus", "Unused"), "PricingQuantity"),
                of("/hours/reserved_unused"),
            ),
            (sum(&own, "x_ActiveGpuHours"), of("/hours/active")),
        ];
        assert!(
            hours.iter().all(|(ours, theirs)| (ours - theirs).abs() < Decimal::new(1, 5)),
            "{hours:?} in {own:?}"
        );
        for purchase in having("ChargeCategory", "Purchase") {
            let is_alike = |it: &&Record| it["CommitmentDiscountId"] == purchase["CommitmentDiscountId"];
            let drawn = || usage().filter(is_alike);
            let bought = || having("ChargeCategory", "Purchase").filter(is_alike);
            assert_eq!(sum(drawn(), "EffectiveCost"), sum(bought(), "BilledCost"));
            assert_eq!(
                sum(drawn(), "CommitmentDiscountQuantity"),
                sum(bought(), "CommitmentDiscountQuantity")
            );
        }
    }
    assert_eq!((lines, charges), (vec![], vec![]));
}

fn sheet(sandbox: &Sandbox, command: &str, name: &str) -> Vec<Vec<Data>> {
    sandbox.ok(&format!("{command} --format xlsx --out book.xlsx"));
    let mut book: Xlsx<_> = calamine::open_workbook(sandbox.path("book.xlsx")).unwrap();
    assert!(book.worksheet_formula(name).unwrap().is_empty());
    book.worksheet_range(name).unwrap().rows().map(<[Data]>::to_vec).collect()
}

#[test]
fn every_format_has_the_same_figures_and_a_closed_one_never_changes() {
    let sandbox = ledger_with_tokens();
    assert_says(&sandbox.ok(&format!("{ACME} --format html")), &["DRAFT", "You owe so far"]);
    sandbox.ok("close --data ledger --period 2026-06");
    assert_exports_add_up(&sandbox, "statement --data ledger --period 2026-06");
    let html = sandbox.ok(&format!("{ACME} --format html"));
    assert_says(
        &html,
        &[
            "Nimbus",
            "Acme AI",
            "Statement 1 for 2026-06",
            "12,714.68",
            "1,712.52",
            "node-2: 8 GPUs",
            "gpuledger verify",
        ],
    );
    assert!(["DRAFT", "useful", "<script", "src=", "href=", "url("].iter().all(|word| !html.contains(word)));
    let (lines, cells) =
        (records(&sandbox.ok(&format!("{ACME} --format csv"))), sheet(&sandbox, ACME, "Lines"));
    assert_eq!(lines.len() + 1, cells.len());
    for (line, cells) in lines.iter().zip(&cells[1..]) {
        assert_eq!(
            (&cells[4], &cells[10]),
            (&Data::String(line["line_id"].clone()), &Data::Float(line["amount"].parse().unwrap()))
        );
    }
    let days = sheet(&sandbox, ACME, "Days");
    assert_eq!((days.len(), &days[17][10]), (31, &Data::Float(72.0)));
    sandbox.ok("withdraw --data ledger incidents/nvswitch-0617");
    assert_eq!(sandbox.ok(&format!("{ACME} --format html")), html);
    assert_says(
        &sandbox.ok(&format!("{ACME} --format html").replace("06", "07")),
        &["Correction of 2026-06", "1,212.52"],
    );
}

#[tokio::test]
async fn the_customers_copy_has_no_costs_in_any_format() {
    let sandbox = ledger_with_tokens();
    for (format, cost) in
        [("text", "after support"), ("html", "after support"), ("json", "\"effective_after_support\": {")]
    {
        let [own, theirs] = ["provider", "customer"]
            .map(|it| sandbox.ok(&format!("statement --data ledger --format {format} --audience {it}")));
        assert!(own.contains(cost) && !theirs.contains(cost) && !theirs.contains("The fleet"), "{format}");
    }
    // A draft prints its position, which moves as the server stores events.
    let position = sandbox.json("spendable --contract acme --data ledger")["as_of"]["position"].take();
    let as_of = Some(v1::AsOf { position: position.as_str().unwrap().parse().ok(), time: None });
    let server = sandbox.serve();
    for format in 1..=7 {
        let export = async |role: &str, audience: v1::Audience| {
            let statement = Some(v1::GetStatementRequest {
                contract: "acme".into(),
                period: "2026-06".into(),
                as_of,
                ..Default::default()
            });
            let request = v1::ExportStatementRequest { statement, format, audience: audience.into() };
            let file = server
                .client_with(&sandbox.read(role))
                .await
                .export_statement(request)
                .await
                .unwrap()
                .into_inner();
            if !file.file_name.ends_with("xlsx") {
                return file.content;
            }
            let ratios =
                Xlsx::new(std::io::Cursor::new(file.content)).unwrap().worksheet_range("Ratios").unwrap();
            format!("{ratios:?}").into_bytes()
        };
        let given = export("customer", v1::Audience::Provider).await;
        assert!(given == export("auditor", v1::Audience::Customer).await, "{format}");
        let has_ratios = ![v1::ExportFormat::Csv as i32, v1::ExportFormat::Focus as i32].contains(&format);
        assert_eq!(given != export("auditor", v1::Audience::Provider).await, has_ratios, "{format}");
    }
}

#[test]
fn a_name_stays_text_and_a_missing_glyph_is_reported() {
    let (sandbox, command) = (Sandbox::new(), "reconcile contracts.toml --period 2026-06 --provider @Nimbus");
    let name_it = |name: &str| {
        let reservation = "[[contract.reservation]]\nmodel='H100'\ngpus=1\nrate='2'";
        sandbox.write(
            "contracts.toml",
            format!("[[contract]]\nid='c'\ncustomer='{name}'\nstart=2026-06-01\n{reservation}"),
        );
    };
    for name in ["=1+1", "+1", "-1", "@SUM(1)"] {
        name_it(name);
        assert_eq!(
            records(&sandbox.ok(&format!("{command} --format csv")))[0]["customer"],
            format!("'{name}")
        );
        assert_eq!(
            records(&sandbox.ok(&format!("{command} --format focus")))[0]["BillingAccountName"],
            format!("'{name}")
        );
        assert_eq!(sheet(&sandbox, command, "Summary")[1][5], Data::String(name.to_owned()));
    }
    name_it("<img src=x>");
    assert_says(&sandbox.ok(&format!("{command} --format html")), &["&lt;img src=x&gt;"]);
    let warnings = |name: &str, flags: &str| {
        name_it(name);
        let output = sandbox.command(&format!("{command} --format pdf {flags}")).output().unwrap();
        assert!(output.stdout.starts_with(b"%PDF"));
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(warnings("Société Ελληνική Вычисления Łódź", ""), "");
    assert_says(&warnings("算 ⌓", ""), &["U+7B97", "U+2313", "--font"]);
    sandbox.write("mono.ttf", dejavu::sans_mono::regular());
    assert_eq!(warnings("⌓", "--font mono.ttf"), "");
    assert_says(&sandbox.refusal(&format!("{command} --format pdf --font contracts.toml")), &["not a font"]);
}

#[test]
fn focus_follows_the_billing_day_and_each_reservations_own_use() {
    let sandbox = Sandbox::new();
    let reserve = |id: &str, rate: u32, when: &str| {
        format!(
            "[[contract.reservation]]\nid='{id}'\nmodel='H100'\ngpus=1\nrate='{rate}'\n{when}=2026-06-30\n"
        )
    };
    let contract = "[[contract]]\nid='c'\ncurrency='JPY'\nstart=2026-06-15\nbilling_day=15\n";
    sandbox.write(
        "contracts.toml",
        format!("{contract}{}{}", reserve("used", 1, "end"), reserve("unused", 9, "start")),
    );
    sandbox.write("gpus.csv", "gpu,node,model,start\ng,n,H100,2026-06-01\n");
    sandbox.write("allocations.csv", "contract,gpu,start,end\nc,g,2026-06-15,2026-06-30\n");
    let charges = records(&sandbox.ok("reconcile . --period 2026-06 --format focus"));
    let drawn = charges.iter().filter(|it| it["ChargeCategory"] == "Usage");
    let mut drawn = Vec::from_iter(drawn.map(|it| {
        ["x_LineId", "CommitmentDiscountStatus", "EffectiveCost"].map(|column| &*it[column]).join(" ")
    }));
    drawn.sort();
    assert_eq!(drawn, ["reservation/unused Unused 3240.00", "reservation/used Used 360.00"]);
    assert!(charges.iter().all(|it| it["BillingPeriodStart"] == "2026-06-15T00:00:00Z"
        && it["ChargePeriodEnd"] == "2026-07-15T00:00:00Z"));
}
