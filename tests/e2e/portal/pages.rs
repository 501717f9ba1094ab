//! What the pages say of ledgers that are awkward to show.

use gpuledger_api::clock;
use gpuledger_api::fields::stamp;
use gpuledger_api::{json, v1};
use gpuledger_core::DAY;

use super::visitor::Visitor;
use crate::support::{Sandbox, Server, assert_says};

const PRICE: &str = "[[price]]\nmodel='H100'\nrate='2'\n";
const SLA: &str = "[contract.sla]\nunit='gpu'\ntiers=[{below='99.9',credit='10'}]\n";

/// An open server. Its GPUs are in nodes of eight, with long names that differ only at their ends.
fn serving(contracts: &str, gpu_count: usize, files: &[(&str, String)]) -> (Sandbox, Server, Visitor) {
    let sandbox = Sandbox::new();
    let row = |gpu: usize| {
        format!("nrt1-hgx-h100-{0:03}-gpu-{1},nrt1-hgx-h100-{0:03},H100,2026-06-01,nrt1\n", gpu / 8, gpu % 8)
    };
    sandbox.write(
        "in/gpus.csv",
        format!("gpu,node,model,start,site\n{}", String::from_iter((0..gpu_count).map(row))),
    );
    sandbox.write("in/contracts.toml", format!("{PRICE}{contracts}"));
    files.iter().for_each(|(name, content)| sandbox.write(&format!("in/{name}"), content));
    sandbox.ok("import --data ledger in");
    let server = sandbox.serve();
    let visitor = Visitor::new(&server, "");
    (sandbox, server, visitor)
}

/// Each node goes to the contract that `holder` names, for good.
fn allocations(node_count: usize, holder: impl Fn(usize) -> String) -> (&'static str, String) {
    let row = |node| format!("{},nrt1-hgx-h100-{node:03},2026-06-01\n", holder(node));
    ("allocations.csv", format!("contract,node,start\n{}", String::from_iter((0..node_count).map(row))))
}

#[test]
fn a_correction_says_why_and_the_month_that_it_corrects_says_so() {
    let (sandbox, server, visitor) = serving(
        &format!("[[contract]]\nid='c'\nstart=2026-06-01\n{SLA}"),
        8,
        &[allocations(1, |_| "c".into())],
    );
    let run = |line: &str| sandbox.ok(&format!("{line} --server {}", server.url));
    run("close --period 2026-06");
    sandbox.write("late.csv", "node,start,end\nnrt1-hgx-h100-000,2026-06-10T02:00,2026-06-10T12:00\n");
    run("import late.csv");
    let june = "statement?contract=c&period=2026-06";
    assert_says(
        &visitor.get(june).text(),
        &["A correction of −1,152.00 USD to this month waits on the draft for July 2026"],
    );
    run("close --period 2026-07");
    let june = visitor.get(june);
    assert_says(&june.text(), &["This month was corrected by −1,152.00 USD, on statement 2"]);

    let correction = visitor.get(&june.link("See why"));
    assert_says(
        &correction.text(),
        &["nrt1-hgx-h100-000", "10 Jun 2026, 02:00 10 Jun 2026, 12:00", "98.6111% 10% 1,440.00 144.00"],
    );
    assert_eq!(correction.link("The statement for June 2026"), "statement?contract=c&period=2026-06");
}

#[test]
fn a_prepaid_contracts_home_has_its_spending_its_terms_and_what_is_about_to_expire() {
    let contract = format!(
        "[[contract]]\nid='c'\nstart=2026-06-01\n{SLA}[[contract.price]]\nmodel='H100'\nrate='1.5'\n\
         [[contract.credit]]\nid='grant'\namount='90000'\nend={}\n",
        clock::now() + 21 * DAY
    );
    let rows =
        "contract,node,start,end,label:team\nc,nrt1-hgx-h100-000,2026-06-01,2026-06-03,<b>red\n".to_owned();
    let (_sandbox, _server, visitor) = serving(&contract, 8, &[("allocations.csv", rows)]);
    let home = visitor.get("contract?contract=c&period=2026-06");
    let expected = [
        "Spent so far 576.00 USD",
        "Due so far 0.00 USD After 576.00 from free credit",
        "Left now 89,424.00 USD",
        "has 89,424.00 USD left, and expires on",
        "in 20 days",
        "2 Jun 288.00 192.0",
        "<b>red 576.00",
        "1.50 USD a GPU-hour",
        "10% below 99.9% uptime",
    ];
    assert_says(&home.text(), &expected);
    assert!(!home.html.contains("<b>red"));
}

#[test]
fn an_outage_of_many_gpus_is_summed_up_and_each_can_be_found() {
    let row = |gpu: usize| format!("nrt1-hgx-h100-{:03}-gpu-{},2026-06-10,2026-06-11\n", gpu / 8, gpu % 8);
    let incidents = ("incidents.csv", format!("gpu,start,end\n{}", String::from_iter((0..400).map(row))));
    let (_sandbox, _server, visitor) = serving(
        &format!("[[contract]]\nid='c'\nstart=2026-06-01\n{SLA}"),
        400,
        &[allocations(50, |_| "c".into()), incidents],
    );
    let statement = visitor.get("statement?contract=c&period=2026-06");
    assert_says(&statement.text(), &["400 incidents alike", "400 alike"]);
    assert!(statement.html.len() < 30_000);
    assert_says(&visitor.get(&statement.link("400 outages")).text(), &["Page 1 of 16"]);
    let line = statement.link("Downtime credit");
    for view in ["units", "times"] {
        let found = visitor.get(&format!("{line}&view={view}&find=h100-049"));
        assert_says(&found.text(), &["8 of 400", "nrt1-hgx-h100-049-gpu-7"]);
    }
    let node = visitor.get("map?contract=c&period=2026-06&node=nrt1-hgx-h100-049");
    assert_says(&node.text(), &[" gpu-6 ", " gpu-7 ", "8 outages"]);
}

#[test]
fn many_contracts_are_counted_found_sorted_and_paged() {
    let contract = |index: usize| {
        format!(
            "[[contract]]\nid='c{index}'\ncustomer='Customer {index:02}'\nstart=2026-06-01\n[[contract.reservation]]\nmodel='H100'\ngpus={}\nrate='1'\n",
            8 + index % 7
        )
    };
    let (_sandbox, _server, visitor) = serving(
        &String::from_iter((0..60).map(contract)),
        800,
        &[allocations(60, |node| format!("c{node}"))],
    );
    assert_says(
        &visitor.get("contracts?at=3&sort=-1").text(),
        &["60 contracts", "Page 3 of 3", "Customer 09 c9"],
    );
    assert_says(&visitor.get("contracts?find=mer+4").text(), &["10 of 60"]);
    assert_eq!(visitor.get("search?q=customer+42").header("location"), "/portal/contract?contract=c42");
    assert_says(&visitor.get("search?q=H100-05").text(), &["Nodes (10)", "GPUs (80)"]);

    let audit = visitor.get("audit?period=2026-06");
    let listed = audit.text().split("largest gap first").nth(1).unwrap().to_owned();
    assert!(
        listed.find("Customer 13").unwrap() < listed.find("Customer 12").unwrap()
            && !listed.contains("Customer 00")
    );
    let unused = visitor.get(&audit.link("Reserved, not allocated"));
    assert_says(&unused.text(), &["51 of 111 findings"]);
    assert_says(
        &visitor.get(&unused.link("Reserved, not allocated")).text(),
        &["4,320.00 USD", "Timeline", "Contract: c", "Recorded by"],
    );
    let report = visitor.get("report?period=2026-06&site=nrt1").text();
    assert!(!report.contains("The buyer's view") && report.contains("Name a contract"));
}

#[test]
fn a_finding_of_a_missing_contract_opens() {
    let (_sandbox, _server, visitor) =
        serving("[[contract]]\nid='c'\nstart=2026-06-01\n", 8, &[allocations(1, |_| "ghost".into())]);
    let finding = visitor.get(&visitor.get("findings?period=2026-06").link("Outside the contract"));
    assert_says(&finding.text(), &["Add a contract", "Allocation: nrt1-hgx-h100-000 for ghost"]);
}

#[test]
fn collectors_in_trouble_come_first_and_no_node_is_missing() {
    let (_sandbox, server, visitor) = serving("", 320, &[]);
    for node in 1..40 {
        let status = v1::CollectorStatus {
            run_id: "run".into(),
            node: format!("nrt1-hgx-h100-{node:03}"),
            send_time: stamp(clock::now()),
            backlog_bytes: if node == 39 { 900_000_000 } else { 0 },
            ..Default::default()
        };
        server.post(
            "ReportStatus",
            "",
            &json::to_json(&v1::ReportStatusRequest { status: Some(status) }).unwrap(),
        );
    }
    let text = visitor.get("collectors").text();
    assert_says(&text, &["Version nrt1-hgx-h100-039 Behind", "900 MB", "nrt1-hgx-h100-000 No collector"]);
}

#[test]
fn a_month_that_is_mistyped_keeps_its_form_and_follows_nobody() {
    let (_sandbox, _server, visitor) = serving(
        "[[contract]]\nid='c'\nstart=2026-06-15\nbilling_day=15\n",
        8,
        &[allocations(1, |_| "c".into())],
    );
    for page in ["report", "close", "fleet"] {
        let refused = visitor.get(&format!("{page}?period=November"));
        assert!(
            refused.status == 400 && refused.fields().contains(&("period".to_owned(), "November".to_owned())),
            "{page}"
        );
        assert!(!refused.html.contains("period=November"), "{page}");
    }
    assert_says(
        &visitor.get("report?period=2026-07&contract=c").text(),
        &["From 2026-07-15 00:00 to 2026-08-15"],
    );
}

#[test]
fn a_pdf_that_cannot_show_a_name_says_so_and_keeps_the_name_in_its_own() {
    let (_sandbox, _server, visitor) = serving("[[contract]]\nid='東京'\nstart=2026-06-01\n", 8, &[]);
    let warning = visitor.get(&visitor.get("statement?contract=東京&period=2026-06").link("PDF"));
    assert_says(&warning.text(), &["cannot show everything", "Download the HTML"]);
    let file = visitor.get(&warning.link("Download this file anyway"));
    assert_says(
        file.header("content-disposition"),
        &["filename*=UTF-8''statement-%E6%9D%B1%E4%BA%AC-2026-06-draft.pdf"],
    );
}

#[test]
fn a_sites_outage_counts_all_its_nodes_and_a_late_delivery_is_beside_it() {
    let contract = format!(
        "[[contract]]\nid='c'\nstart=2026-06-01\ndelay_credit='25'\n{SLA}\
         [[contract.reservation]]\nmodel='H100'\ngpus=408\nrate='2'\n"
    );
    let files = [
        allocations(50, |_| "c".into()),
        ("incidents.csv", "site,start,end\nnrt1,2026-06-10,2026-06-11\n".to_owned()),
        (
            "late.csv",
            "contract,model,gpus,start,end,cause\nc,H100,8,2026-06-01,2026-06-02,capacity\n".to_owned(),
        ),
    ];
    let (_sandbox, _server, visitor) = serving(&contract, 400, &files);
    for page in ["statement", "statement/outages"] {
        let text = visitor.get(&format!("{page}?contract=c&period=2026-06")).text();
        assert_says(&text, &["and 46 more", ": 96.00 USD."]);
    }
}

#[test]
fn a_wallet_says_when_its_money_expires_and_use_that_was_not_seen_is_unknown() {
    let contracts = format!(
        "[[contract]]\nid='plain'\nstart=2026-06-01\n[[contract]]\nid='c'\nstart=2026-06-01\nwallet=true\n\
         [[contract.prepayment]]\nid='top-up'\namount='90000'\nend={}\n",
        clock::now() + 21 * DAY
    );
    let (_sandbox, _server, visitor) = serving(&contracts, 8, &[allocations(1, |_| "plain".into())]);
    let home = visitor.get("contract?contract=c").text();
    assert_says(&home, &["A top-up in it expires on", "A top-up in the wallet expires"]);
    assert!(!home.to_lowercase().contains("runs out"), "{home}");
    assert_says(&visitor.get("contract?contract=plain&period=2026-06").text(), &["Active Unknown"]);
}

#[test]
fn a_record_gives_its_lengths_of_time_as_people_write_them() {
    let contract = format!("[[contract]]\nid='c'\nstart=2026-06-01\n{SLA}claim_window='90d'\n");
    let (_sandbox, _server, visitor) = serving(&contract, 8, &[]);
    assert_says(&visitor.get("record?name=contracts/c").text(), &["SLA claim window 90d"]);
}
