//! Under `--approval-scope all`, whatever lowers a customer's bills by much waits for a second person.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::deals::{import, ledger_with};
use crate::support::{Sandbox, Server, assert_says};

const TERMS: &str = r#"price = [{ model = "H100", rate = "3.00" }]
sla = { unit = "gpu", multiplier = 10 }"#;

/// A server with a limit of 100, where `acme` has used g0 for the first ten days of June.
struct Desk {
    server: Server,
    sandbox: Sandbox,
}

fn serve(sandbox: &Sandbox) -> Server {
    let line = "serve --data ledger --listen 127.0.0.1:0 --approval-above 100 --approval-scope all";
    Server::start(&mut sandbox.command(line), Stdio::null())
}

fn job(id: &str, end_day: Option<u8>) -> Value {
    let end_time = end_day.map(|day| format!("2026-06-{day:02}T00:00:00Z"));
    json!({ "id": id, "contract": "acme", "gpu": "g0", "start_time": "2026-06-01T00:00:00Z", "end_time": end_time })
}

fn credit(id: &str, amount: &str) -> Value {
    json!({ "credit": { "contract": "acme", "id": id, "amount": amount } })
}

impl Desk {
    fn new(terms: &str) -> Self {
        let sandbox = ledger_with(terms);
        import(&sandbox, "use.csv", "id,contract,gpu,start,end\nvm,acme,g0,2026-06-01,2026-06-11T00:00\n");
        Self { server: serve(&sandbox), sandbox }
    }

    /// Why the write waits, or nothing if it is stored.
    #[track_caller]
    fn write(&self, facts: &[Value]) -> String {
        let changes = Vec::from_iter(facts.iter().map(|fact| json!({ "fact": fact })));
        let (status, answer) =
            self.server.post("WriteFacts", "", &json!({ "changes": changes, "actor": "ann" }));
        assert!(status == 200 || answer["error"]["reason"] == "APPROVAL_REQUIRED", "{answer}");
        answer["error"]["message"].as_str().unwrap_or_default().to_owned()
    }

    fn amended(&self, amend: impl FnOnce(&mut Value)) -> String {
        let mut fact = self.server.post("GetFact", "", &json!({ "name": "contracts/acme" })).1["version"]["change"]["fact"].take();
        amend(&mut fact["contract"]);
        self.write(&[fact])
    }

    fn run(&self, line: &str) -> String {
        self.sandbox.ok(&format!("{line} --server {}", self.server.url))
    }

    fn june_due(&self) -> Value {
        self.server.post("GetStatement", "", &json!({ "contract": "acme", "period": "2026-06" })).1["statement"]["money"]["due"].take()
    }
}

#[test]
fn each_way_of_lowering_a_bill_waits_and_changes_nothing() {
    let desk = Desk::new(TERMS);
    let outage = |cause: &str| json!({ "incident": { "id": "i", "gpu": "g0", "cause": cause, "start_time": "2026-06-02T00:00:00Z", "end_time": "2026-06-02T10:00:00Z" } });
    assert_eq!(desk.write(&[outage("CAUSE_CUSTOMER")]), "");
    let mut halved = job("vm", Some(11));
    halved["share"] = "0.5".into();
    let waiting = [
        (credit("big", "1000000"), "1000000.00"),
        (
            json!({ "credit": { "contract": "acme", "id": "h", "hours": "50", "start_time": "2099-01-01T00:00:00Z" } }),
            "150.00",
        ),
        (json!({ "prepayment": { "contract": "acme", "id": "p", "amount": "101" } }), "101.00"),
        (json!({ "allocation": job("vm", Some(6)) }), "360.00"),
        (json!({ "allocation": halved }), "360.00"),
        (outage("CAUSE_PROVIDER"), "300.00"),
        (
            json!({ "gpu": { "id": "g0", "node": "n0", "model": "H100", "start_time": "2026-01-01T00:00:00Z", "end_time": "2026-06-02T00:00:00Z" } }),
            "648.00",
        ),
        (
            json!({ "price": { "model": "H100", "rate": "2.99", "start_time": "2099-01-01T00:00:00Z" } }),
            "no final value",
        ),
    ];
    for (fact, why) in waiting {
        assert_says(&desk.write(&[fact]), &[why]);
    }
    assert_says(
        &desk.amended(|terms| terms["prices"][0]["rate"] = "2.99".into()),
        &["from 3.00 USD to 2.99 USD"],
    );
    assert_says(&desk.amended(|terms| terms["sla"]["multiplier"] = "20".into()), &["the SLA changes"]);
    assert_says(&desk.amended(|terms| terms["end_time"] = "2026-06-02T00:00:00Z".into()), &["648.00"]);
    assert_eq!(desk.june_due(), "720.00");

    assert_eq!(desk.amended(|terms| terms["purchase_order"] = "PO 7".into()), "");
    assert_eq!(desk.amended(|terms| terms["prices"][0]["rate"] = "3.50".into()), "");
    assert_eq!(
        desk.write(&[json!({ "contract": { "id": "new", "start_time": "2026-06-01T00:00:00Z" } })]),
        ""
    );
}

#[test]
fn what_is_promised_counts_and_so_does_a_claim() {
    let desk = Desk::new(
        r#"reservation = [{ model = "H100", gpus = 1, rate = "2.00", start = 2030-01-01, end = 2030-02-01T00:00:00Z }]
        sla = { unit = "gpu", multiplier = 10, claim_window = "30d" }"#,
    );
    assert_says(&desk.amended(|terms| terms["reservations"][0]["rate"] = "1.00".into()), &["744.00"]);
    assert_eq!(desk.amended(|terms| terms["reservations"][0]["rate"] = "1.99".into()), "");

    let outage =
        json!({ "gpu": "g0", "start_time": "2026-06-02T00:00:00Z", "end_time": "2026-06-02T10:00:00Z" });
    let claim = |decision: &str| json!({ "claim": { "contract": "acme", "period": "2026-06", "claim_time": "2026-07-02T00:00:00Z", "decision": decision } });
    assert_eq!(desk.write(&[json!({ "incident": outage }), claim("DECISION_PENDING")]), "");
    assert_says(&desk.write(&[claim("DECISION_APPROVED")]), &["300.00"]);
}

#[test]
fn small_writes_add_up_across_a_kill_and_a_customers_contracts_until_one_is_approved() {
    let desk = Desk::new("[[contract]]\nid = \"acme-eu\"\ncustomer = \"Acme\"\nstart = 2026-06-01");
    for _retry in 0..3 {
        assert_eq!(desk.write(&[credit("a", "40")]), "");
    }
    assert_eq!(desk.write(&[json!({ "credit": { "contract": "acme-eu", "id": "b", "amount": "40" } })]), "");

    let Desk { server, sandbox } = desk;
    server.kill();
    let desk = Desk { server: serve(&sandbox), sandbox };
    assert_says(&desk.write(&[credit("c", "40")]), &["40.00", "makes 120.00 USD"]);
    desk.run("approvals --approve 1 --actor bob");
    assert_eq!(desk.write(&[credit("d", "40")]), "");
    assert_eq!(desk.june_due(), "600.00");
}

#[test]
fn starts_and_stops_never_wait_and_offset_nothing() {
    let desk = Desk::new("");
    let on_g1 = |id: &str, end_day| {
        let mut row = job(id, end_day);
        row["gpu"] = "g1".into();
        row
    };
    assert_says(
        &desk.write(&[json!({ "allocation": on_g1("decoy", None) }), credit("big", "5000")]),
        &["5000.00"],
    );
    assert_eq!(desk.write(&[json!({ "allocation": on_g1("a", None) })]), "");
    assert_eq!(desk.write(&[json!({ "allocation": on_g1("a", Some(2)) })]), "");
    assert_eq!(
        desk.run("report-use --id b --contract acme --gpu g1 --start 2026-06-03 --actor r").lines().count(),
        1
    );
    assert_eq!(desk.run("report-use --id b --end 2026-06-13T00:00 --actor r").lines().count(), 1);
    assert_eq!(desk.june_due(), "1512.00");

    // A second stop shortens what was billed.
    assert_says(&desk.run("report-use --id b --end 2026-06-12T23:00 --actor r"), &["second_stop"]);
    assert_says(
        &desk.run("report-use --id b --end 2026-06-04T00:00 --actor r"),
        &["awaiting_approval", "--approve 2"],
    );
    assert_eq!(desk.june_due(), "1509.00");
    assert_says(&desk.run("close --period 2026-06 --dry-run"), &["awaiting_approval", "allocations/b"]);
    desk.run("approvals --approve 2 --actor bob");
    assert_eq!(desk.june_due(), "864.00");
}

#[test]
fn a_favour_cannot_be_split_hidden_or_given_ahead_of_its_use() {
    let desk = Desk::new(TERMS);
    assert_says(&desk.write(&[json!({ "allocation": job("vm", None) })]), &["loses its stop"]);
    let charge = json!({ "charge": { "contract": "acme", "id": "c", "period": "2030-01", "amount": "900", "reason": "Fee" } });
    let mut more_use = job("more", Some(21));
    more_use["gpu"] = "g1".into();
    for mask in [charge, json!({ "allocation": more_use })] {
        assert_says(&desk.write(&[mask, credit("big", "900")]), &["900.00"]);
    }
    let mut expired = credit("old", "900");
    expired["credit"]["start_time"] = "2026-07-01T00:00:00Z".into();
    expired["credit"]["end_time"] = "2026-08-01T00:00:00Z".into();
    assert_says(&desk.write(&[expired]), &["900.00"]);

    let free =
        json!([{ "model": "H100", "gpu_count": 8, "rate": "0", "start_time": "2099-01-01T00:00:00Z" }]);
    assert_says(&desk.amended(|terms| terms["reservations"] = free), &["reserved below the on-demand rate"]);
    assert_eq!(desk.amended(|terms| terms["end_time"] = "2099-01-01T00:00:00Z".into()), "");
    let renewed = desk.amended(|terms| {
        terms["end_time"].take();
        let cheap = json!({ "model": "H100", "rate": "0.01", "start_time": "2099-01-01T00:00:00Z" });
        terms["prices"].as_array_mut().unwrap().push(cheap);
    });
    assert_says(&renewed, &["to 0.01 USD"]);
}

#[test]
fn a_rise_in_prices_does_not_wait_and_a_stop_in_a_closed_month_counts_only_for_that_month() {
    let desk = Desk::new(
        r#"price = [{ model = "H100", tiers = [{ up_to = 5000, rate = "3.00" }, { rate = "2.00" }] }]
        credit = [{ id = "hours", hours = 5000, start = 2099-01-01 }]"#,
    );
    let dearer = json!([{ "up_to": "6000", "rate": "3.20" }, { "rate": "2.50" }]);
    assert_eq!(desk.amended(|terms| terms["prices"][0]["tiers"] = dearer), "");
    assert_eq!(desk.write(&[json!({ "price": { "model": "B200", "rate": "6.00" } })]), "");

    desk.run("report-use --id a --contract acme --gpu g0 --start 2026-06-20");
    desk.run("report-use --id b --contract acme --gpu g1 --start 2026-06-20");
    desk.run("close --period 2026-06");
    let stop = |id: &str, time: &str| {
        let request = json!({ "allocations": [{ "id": id, "end_time": time }] });
        desk.server.post("ReportUse", "", &request).1["problems"][0]["message"].clone()
    };
    assert!(stop("a", "2026-06-30T23:00:00Z").is_null());
    assert_says(stop("b", "2026-06-29T00:00:00Z").as_str().unwrap(), &["by 153.60", "--approve 1"]);
}

#[test]
fn an_approver_reads_the_change_and_what_it_is_worth_now() {
    let desk = Desk::new(TERMS);
    desk.amended(|terms| terms["prices"][0]["rate"] = "2.00".into());
    assert_says(
        &desk.run("approvals"),
        &["Amends contracts/acme: prices[0].rate from 3.00 to 2.00.", "acme would owe 240.00 USD less"],
    );
    desk.run("report-use --id more --contract acme --gpu g1 --start 2026-06-01 --end 2026-06-02T00:00");
    assert_says(&desk.run("approvals"), &["acme would owe 264.00 USD less"]);
    desk.run("approvals --approve 1 --actor bob");
    assert_says(&desk.run("approvals --all"), &["approved", "from 3.00 to 2.00", "264.00 USD less"]);
    assert_says(&desk.sandbox.refusal("serve --data other --approval-scope all"), &["--approval-above"]);
}

#[test]
fn the_audit_lists_large_grants_and_rate_cuts_with_no_approvals_at_all() {
    let sandbox = ledger_with(TERMS);
    import(&sandbox, "use.csv", "contract,gpu,start,end\nacme,g0,2026-06-01,2026-06-11T00:00\n");
    let found = |flags: &str| {
        let audit = sandbox.json(&format!("audit --kind large_grant --kind rate_cut --data ledger {flags}"));
        let findings = audit["findings"].as_array().unwrap().iter();
        Vec::from_iter(findings.map(|finding| {
            format!("{} {}", finding["id"].as_str().unwrap(), finding["amount"].as_str().unwrap())
        }))
    };
    assert_eq!(found("--period 2026-06"), [""; 0]);

    let cut = sandbox.read("contracts.toml").replace("rate = \"3.00\" }", "rate = \"2.00\" }");
    import(
        &sandbox,
        "contracts.toml",
        &(cut + r#"credit = [{ id = "big", amount = "5000" }, { id = "small", amount = "50" }]"#),
    );
    assert_eq!(
        found("--period 2026-06"),
        ["2026-06/large_grant/acme/big 5000.00", "2026-06/rate_cut/acme 240.00"]
    );
    assert_eq!(found("--period 2026-06 --grant-amount 50").len(), 3);
    assert_eq!(found("--period 2026-05"), [""; 0]);
    let present = gpuledger_core::Period::containing(gpuledger_api::clock::now(), &Default::default());
    assert_eq!(found(&format!("--period {present}")).len(), 2);
    assert_says(
        &sandbox.ok("audit --period 2026-06 --data ledger"),
        &["At risk in these findings: 5,240.00 USD.", "from 3.00 USD to 2.00 USD"],
    );
}
