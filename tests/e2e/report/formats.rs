//! The report in each format, as each role gets it.

use calamine::{Data, Reader, Xlsx};
use serde_json::{Value, json};

use super::import;
use crate::guarded::ledger_with_tokens;
use gpuledger_testkit::worlds::name;

#[test]
fn a_customer_gets_the_buyers_view_of_its_own_contracts_and_every_format_agrees() {
    let sandbox = ledger_with_tokens();
    import(
        &sandbox,
        "odd.toml",
        "[[contract]]\nid = 'odd'\ncustomer = '=1+1 <script>'\nstart = 2026-06-01\n",
    );
    let server = sandbox.serve();
    let ask = |role: &str, flags: &str| {
        sandbox.ok(&format!("report --period 2026-06 {} {flags}", server.flags(role)))
    };
    let (own, whole): (Value, Value) =
        (name(ask("customer", "--format json")), name(ask("auditor", "--format json")));
    assert_eq!(own["buyers"], json!([whole["buyers"][0]]));
    let shown: Vec<&String> = own
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, it)| it.is_object() || it[0].is_object())
        .map(|it| it.0)
        .collect();
    assert_eq!(shown, ["money", "buyers", "method"]);
    assert!(
        !ask("customer", "").contains("cobalt")
            && ask("auditor", "--format html").contains("=1+1 &lt;script&gt;")
    );

    ask("auditor", "--format xlsx --out report.xlsx");
    let mut book: Xlsx<_> = calamine::open_workbook(sandbox.path("report.xlsx")).unwrap();
    let figures = book.worksheet_range("Figures").unwrap();
    let row = figures.rows().find(|row| row[1] == "Top customer").unwrap();
    assert_eq!(row[2], Data::Float(name(whole["concentration"]["top_customer"]["value"].as_str().unwrap())));
    assert!(book.worksheet_formula("Customers").unwrap().is_empty());
    let parts = zip::ZipArchive::new(std::fs::File::open(sandbox.path("report.xlsx")).unwrap()).unwrap();
    assert!(parts.index_for_name("xl/charts/chart2.xml").is_some());
    for sheet in ["Stages", "Generations", "Trend", "Cost levels", "Assets", "Stress", "Weeks", "Advice"] {
        assert!(book.worksheet_range(sheet).unwrap().height() > 1, "{sheet}");
    }
}
