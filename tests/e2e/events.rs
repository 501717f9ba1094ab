//! Events: each crossing once, whether a write or time alone causes it, and across kills.

use std::process::Stdio;

use gpuledger_api::{clock, v1};
use gpuledger_core::Zone;
use gpuledger_import::parse_time;
use serde_json::{Value, json};

use crate::clock::{set_lead, under_the_clock};
use crate::deals::{import, ledger_with};
use crate::guarded::ledger_with_tokens;
use crate::support::{Sandbox, Server, assert_says, eventually, reason};

/// All the events that `secret` may see.
pub(crate) fn events(server: &Server, secret: &str) -> Vec<Value> {
    let mut all = Vec::new();
    let mut answer = json!({ "last_number": 0, "more": true });
    while answer["more"] == true {
        let status;
        (status, answer) =
            server.post("ListEvents", secret, &json!({ "after_number": answer["last_number"] }));
        assert_eq!(status, 200, "{answer}");
        all.append(answer["events"].as_array_mut().unwrap());
    }
    all
}

fn kinds(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["kind"].as_str().unwrap()).collect()
}

/// A server whose clock is in June 2040, where `acme` has these terms and an H100 costs 3.00.
struct June {
    server: Option<Server>,
    sandbox: Sandbox,
    seen_count: usize,
}

impl June {
    fn new(terms: &str) -> Self {
        let sandbox = Sandbox::new();
        import(
            &sandbox,
            "gpus.csv",
            "gpu,node,model,start\ng0,n0,H100,2026-01-01\ng1,n1,H100,2026-01-01\ng9,n9,H100,2026-01-01\n",
        );
        let price = "[[price]]\nmodel = \"H100\"\nrate = \"3.00\"\n";
        import(
            &sandbox,
            "terms.toml",
            &format!("{price}[[contract]]\nid = \"acme\"\nstart = 2040-06-01\n{terms}\n"),
        );
        let mut june = Self { server: None, sandbox, seen_count: 0 };
        june.at("01T00:00");
        june.restart();
        june
    }

    fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    fn restart(&mut self) {
        self.server = None;
        let line = "serve --data ledger --listen 127.0.0.1:0";
        self.server = Some(Server::start(&mut under_the_clock(&self.sandbox, line), Stdio::null()));
    }

    /// The clock is then up to two seconds past that day and time.
    fn at(&self, time: &str) {
        let wanted = parse_time(&format!("2040-06-{time}"), &Zone::default()).unwrap();
        set_lead(&self.sandbox, wanted - clock::now() + 2000);
    }

    #[track_caller]
    fn write(&self, fact: Value) {
        let (status, answer) =
            self.server().post("WriteFacts", "", &json!({ "changes": [{ "fact": fact }] }));
        assert_eq!(status, 200, "{answer}");
    }

    fn hold(&self, gpu: &str, start: &str, end: Option<&str>) {
        let row = json!({ "id": format!("{gpu}-{start}"), "contract": "acme", "gpu": gpu, "start_time": in_june(start), "end_time": end.map(in_june) });
        self.write(json!({ "allocation": row }));
    }

    fn outage(&self, start: &str, end: Option<&str>) {
        self.write(json!({ "incident": { "id": start, "node": "n0", "start_time": in_june(start), "end_time": end.map(in_june) } }));
    }

    /// Waits for these events, and checks that no other has come since the last call.
    #[track_caller]
    fn expect(&mut self, expected: &[&str]) -> Vec<Value> {
        let is_marker = |event: &Value| event["message"].as_str().unwrap().contains("GPU g9");
        let real = |all: Vec<Value>| Vec::from_iter(all.into_iter().filter(|event| !is_marker(event)));
        let wanted_count = self.seen_count + expected.len();
        eventually(&format!("{expected:?} come"), || {
            (real(events(self.server(), "")).len() >= wanted_count).then_some(())
        });

        // An incident on a GPU that nobody holds shows that the search has gone round again.
        let id = format!("marker-{}", events(self.server(), "").len());
        self.write(json!({ "incident": { "id": id, "gpu": "g9", "start_time": "2030-01-01T00:00:00Z" } }));
        let has_marker =
            |all: &Vec<Value>| all.iter().any(|event| event["subject"] == format!("incidents/{id}"));
        let new =
            real(eventually("the search goes round", || Some(events(self.server(), "")).filter(has_marker)))
                .split_off(self.seen_count);
        assert_eq!(kinds(&new), expected);
        self.seen_count = wanted_count;
        new
    }
}

fn in_june(time: &str) -> String {
    format!("2040-06-{time}:00Z")
}

#[test]
fn time_alone_takes_a_wallet_to_low_and_to_empty_once_for_each_top_up() {
    let mut june = June::new("wallet = true\nlow_balance = \"30\"\nspending_limit = \"150\"");
    june.expect(&[]);
    june.write(json!({ "prepayment": { "id": "a", "contract": "acme", "amount": "90" } }));
    assert_eq!(june.expect(&["balance_topped_up"])[0]["amount"], "90.00");
    june.hold("g0", "01T00:00", None);

    june.at("01T19:50");
    june.expect(&[]);
    june.at("01T20:00");
    assert_eq!(june.expect(&["balance_low"])[0]["contract"], "acme");
    june.restart();
    june.at("02T05:50");
    june.expect(&[]);
    june.at("02T06:00");
    june.expect(&["balance_empty"]);

    // This one does not pay the debt, so the wallet has not been anything but empty.
    june.at("02T12:00");
    june.write(json!({ "prepayment": { "id": "b", "contract": "acme", "amount": "5" } }));
    june.expect(&["balance_topped_up"]);
    june.write(json!({ "prepayment": { "id": "c", "contract": "acme", "amount": "100", "start_time": in_june("02T13:00") } }));
    june.expect(&[]);
    june.at("02T13:00");
    june.expect(&["balance_topped_up"]);

    // All of these happen while no server runs.
    june.server = None;
    june.at("05T00:00");
    june.restart();
    june.expect(&["balance_low", "balance_empty", "spending_limit_reached"]);
    june.restart();
    june.expect(&[]);
}

#[test]
fn by_default_a_balance_is_low_a_day_before_it_runs_out_however_often_use_stops_and_starts() {
    let mut june = June::new(r#"credit = [{ id = "trial", amount = "300", end = 2040-06-20 }]"#);
    june.expect(&["balance_topped_up"]);
    june.hold("g0", "01T00:00", Some("04T06:00"));
    june.at("04T03:00");
    june.expect(&[]);
    june.at("04T05:00");
    june.expect(&["balance_low"]);
    june.at("04T07:00");
    june.expect(&[]);
    june.hold("g0", "04T07:00", Some("04T08:00"));
    june.expect(&[]);

    june.at("13T00:00");
    let expiring = &june.expect(&["balance_expiring"])[0];
    assert_eq!([&expiring["amount"], &expiring["currency_code"]], ["63.00", "USD"]);
    june.at("20T00:00");
    june.expect(&["balance_empty"]);
}

#[test]
fn hours_of_credit_are_not_an_empty_balance_while_nothing_runs() {
    let mut june = June::new(r#"credit = [{ id = "trial", hours = 100 }]"#);
    assert_eq!(june.expect(&["balance_topped_up"])[0]["currency_code"], "");
    june.write(json!({ "charge": { "contract": "acme", "id": "fee", "period": "2040-06", "amount": "5", "reason": "Fee" } }));
    june.expect(&["balance_low", "balance_empty"]);
}

#[test]
fn an_sla_is_breached_only_once_the_whole_month_cannot_meet_it() {
    for unit in ["node", "pool"] {
        let sla = format!("sla = {{ unit = \"{unit}\", tiers = [{{ below = 99, credit = 10 }}] }}");
        let mut june = June::new(&sla);
        june.hold("g0", "01T00:00", None);
        june.outage("01T01:00", None);
        june.expect(&[]);

        // A month of 720 hours may lose 7 hours and 12 minutes.
        june.at("01T08:10");
        assert_eq!(june.expect(&["incident_opened"])[0]["affected_contracts"], json!(["acme"]));
        june.at("01T08:13");
        assert_eq!(june.expect(&["sla_breached"])[0]["period"], "2040-06");
        june.restart();
        june.outage("01T01:00", Some("01T09:00"));
        june.at("02T00:00");
        june.expect(&["incident_ended"]);
    }
}

#[test]
fn an_sla_is_breached_once_too_little_of_the_month_is_left_to_be_used() {
    let mut june = June::new("sla = { unit = \"node\", tiers = [{ below = 99, credit = 10 }] }");
    june.hold("g0", "01T00:00", Some("02T00:00"));
    june.outage("01T01:00", Some("01T02:00"));
    june.at("03T00:00");
    june.expect(&["incident_opened", "incident_ended"]);
    // An hour's outage needs 100 hours of use, and 24 have been had.
    june.at("27T19:50");
    june.expect(&[]);
    june.at("27T20:01");
    june.expect(&["sla_breached"]);
}

#[test]
fn a_chargeback_empties_a_balance_and_a_new_threshold_is_a_new_line() {
    let mut june = June::new("low_balance = \"500\"\nprepayment = [{ id = \"a\", amount = \"400\" }]");
    june.expect(&["balance_topped_up", "balance_low"]);
    june.write(json!({ "contract": { "id": "acme", "start_time": in_june("01T00:00") } }));
    june.expect(&[]);
    june.sandbox.ok(&format!("withdraw prepayments/acme/a --server {}", june.server().url));
    june.expect(&["balance_low", "balance_empty"]);
}

#[test]
fn a_collector_that_falls_silent_is_reported_once_until_it_is_heard_again() {
    let mut june = June::new("");
    let registration = json!({ "gpu": "g0", "node": "n0", "start_time": in_june("01T00:00"), "live": true });
    june.write(json!({ "registration": registration }));
    let present = |june: &June| {
        june.server().post("GetSpendable", "", &json!({ "contract": "acme" })).1["as_of"].take()
    };
    let beat = |june: &June| {
        let status = json!({ "status": { "node": "n0", "run_id": "r", "send_time": present(june)["time"] } });
        assert_eq!(june.server().post("ReportStatus", "", &status).0, 200);
    };
    beat(&june);
    june.expect(&[]);
    june.at("01T00:05");
    assert_eq!(june.expect(&["collector_silent"])[0]["subject"], "n0");
    june.restart();
    june.at("01T00:10");
    june.expect(&[]);

    let before = present(&june)["position"].take();
    beat(&june);
    eventually("its mark is cleared", || (present(&june)["position"] != before).then_some(()));
    june.at("01T00:15");
    june.expect(&["collector_silent"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_customer_is_given_only_its_own_events_and_a_stream_resumes() {
    let sandbox = ledger_with_tokens();
    let line = "serve --data ledger --listen 127.0.0.1:0 --approval-above 10";
    let server = Server::start(&mut sandbox.command(line), Stdio::null());
    let [auditor, customer, billing] = ["auditor", "customer", "billing"].map(|role| sandbox.read(role));
    let write =
        |fact: Value| server.post("WriteFacts", &billing, &json!({ "changes": [{ "fact": fact }] })).0;
    let concession =
        json!({ "contract": "acme", "id": "c", "period": "2026-06", "amount": "50", "reason": "Sorry" });
    assert_eq!(write(json!({ "concession": concession })), 400);
    sandbox.ok(&format!("approvals --reject 1 {}", server.flags("operator")));
    sandbox.ok(&format!("close --period 2026-06 {}", server.flags("billing")));
    let has = |kind: &str| {
        eventually(kind, || Some(events(&server, &auditor)).filter(|all| kinds(all).contains(&kind)))
    };
    has("statement_closed");
    let all = has("approval_decided");
    assert!(kinds(&all).contains(&"approval_waiting"));
    assert!(all.iter().zip(1..).all(|(event, number)| event["number"] == json!(number.to_string())));

    let own = events(&server, &customer);
    assert_eq!(kinds(&own).iter().filter(|kind| **kind == "statement_closed").count(), 1);
    assert!(
        own.iter().all(|event| event["contract"] == "acme" || event["affected_contracts"] == json!(["acme"]))
    );
    assert!(json!(all).to_string().contains("cobalt") && !json!(own).to_string().contains("cobalt"));
    assert_eq!(server.post("ListEvents", &customer, &json!({ "contract": "cobalt" })).0, 403);
    assert_eq!(server.post("ListEvents", &customer, &json!({ "kinds": ["closed"] })).0, 400);

    let mut client =
        gpuledger_api::v1::ledger_service_client::LedgerServiceClient::new(server.link(&customer).await);
    let asked = |after_number| v1::StreamEventsRequest {
        after_number,
        kinds: vec!["balance_topped_up".into()],
        follow: true,
        ..Default::default()
    };
    let mut too_far = client.stream_events(asked(9999)).await.unwrap().into_inner();
    assert_eq!(reason(too_far.message().await), "NO_SUCH_NUMBER");
    let mut stream = client.stream_events(asked(all.len() as i64)).await.unwrap().into_inner();
    for (contract, amount) in [("cobalt", "1"), ("acme", "2")] {
        assert_eq!(
            write(json!({ "prepayment": { "contract": contract, "id": "top", "amount": amount } })),
            200
        );
    }
    assert_eq!(stream.message().await.unwrap().unwrap().event.unwrap().amount(), "2.00");
}

#[test]
fn a_command_finds_the_events_with_no_server_and_a_restore_uses_no_number_again() {
    let sandbox = ledger_with("sla = { unit = \"gpu\", multiplier = 1, claim_window = \"30d\" }");
    import(&sandbox, "use.csv", "contract,gpu,start,end\nacme,g0,2026-06-01,2026-06-02\n");
    sandbox.ok("close --period 2026-06 --data ledger");
    sandbox.ok("backup --data ledger --to backups");
    let first = sandbox.ok("events --data ledger");
    assert_says(
        &first,
        &["1 ", "statement_closed acme: Statement 1 for 2026-06 is closed, with 72.00 USD due."],
    );
    assert_eq!(sandbox.ok("events --data ledger"), first);

    let terms = sandbox.read("contracts.toml");
    for (number, decision, kind) in [(1, "pending", "dispute_waiting"), (2, "rejected", "dispute_decided")] {
        let claim =
            format!("claim = [{{ period = \"2026-06\", claimed = 2026-07-02, decision = \"{decision}\" }}]");
        import(&sandbox, "contracts.toml", &format!("{terms}{claim}"));
        assert_eq!(sandbox.json(&format!("events --after {number} --data ledger"))["kind"], kind);
    }
    sandbox.ok("verify --data ledger");

    sandbox.ok("restore --from backups --data restored");
    assert_eq!(sandbox.ok("events --data restored"), "");
    sandbox.ok("resume --last-statement 1 --data restored --key-lost");
    assert_eq!(sandbox.json("events --after 3 --data restored")["kind"], "statement_closed");
}
