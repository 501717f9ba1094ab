//! From a customer's query or claim to its credit note.

use gpuledger_api::clock;
use gpuledger_core::{Period, Zone};
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::guarded::with_tokens;
use crate::support::{Sandbox, assert_says, eventually};

const LINE: &str = "--contract acme --period 2026-06 --line on_demand/H100/2.00";
const CLAIM: &str = "disputes open --contract acme --period 2026-06 --claim --reason outage";

/// In June, acme has one GPU for 720 hours at 2.00, and loses it for 10. `terms` are added to its contract.
fn desk_with(terms: &str) -> Desk {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/contracts.toml",
        format!(
            "[[price]]\nmodel='H100'\nrate='2'\n[[contract]]\nid='other'\nstart=2026-06-01\n\
             [[contract]]\nid='acme'\nstart=2026-06-01\n{terms}"
        ),
    );
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng1,n1,H100,2026-06-01\ng2,n2,H100,2026-06-01\n");
    sandbox.write(
        "in/allocations.csv",
        "id,contract,gpu,start,end\na,acme,g1,2026-06-01,2026-07-01\nb,other,g2,2026-06-01,2026-06-02\n",
    );
    sandbox.write("in/incidents.csv", "id,gpu,start,end\ni,g1,2026-06-10T00:00,2026-06-10T10:00\n");
    sandbox.ok("import --data ledger in");
    sandbox.ok("close --data ledger --period 2026-06");
    Desk::of(with_tokens(sandbox))
}

fn claim_terms(window: &str) -> String {
    format!("[contract.sla]\nunit='gpu'\ntiers=[{{below='99.9',credit='10'}}]\nclaim_window='{window}'\n")
}

/// So long that June's credit can be claimed whenever this runs.
fn open_window() -> String {
    let end = "2026-07".parse::<Period>().unwrap().span(&Zone::default()).start;
    claim_terms(&format!("{}d", (clock::now() - end) / gpuledger_core::DAY + 2))
}

impl Desk {
    fn dispute(&self, role: &str, id: i64) -> Value {
        self.json(role, &format!("disputes show {id}"))["dispute"].take()
    }

    /// The amount due on the statement that carries the dispute's credit.
    fn credit_note(&self, id: i64) -> Value {
        let number = self.dispute("customer", id)["credit_statement_number"].take();
        let mut note =
            self.server.post("GetStatement", &self.sandbox.read("customer"), &json!({ "number": number })).1;
        assert_eq!(note["statement"]["corrections_only"], true, "{note}");
        note["statement"]["money"]["due"].take()
    }

    fn import(&self, name: &str, content: &str) {
        self.sandbox.write(name, content);
        self.ok("billing", &format!("import {name}"));
    }

    fn july_corrections(&self) -> Value {
        self.json("auditor", "statement --contract acme --period 2026-07")["statements"][0]["money"]["corrections"].take()
    }
}

fn actions(dispute: &Value) -> String {
    let names = dispute["history"].as_array().unwrap().iter().map(|step| step["action"].as_str().unwrap());
    Vec::from_iter(names.map(|name| name.trim_start_matches("DISPUTE_ACTION_").to_lowercase())).join(" ")
}

#[test]
fn a_line_that_is_upheld_in_part_is_credited_once_on_a_credit_note() {
    let desk = desk_with("");
    let open = format!("disputes open {LINE} --reason idle --request-id r1");
    assert_eq!(desk.json("customer", &open)["dispute"]["amount"], "1440.00");
    assert_eq!(desk.json("customer", &open)["dispute"]["id"], "1");
    assert_says(
        &desk.refusal("customer", &format!("disputes open {LINE} --reason again")),
        &["dispute 1 is about the same"],
    );
    desk.ok("billing", "disputes reply 1 --text which-days");
    assert_eq!(desk.dispute("customer", 1)["state"], "DISPUTE_STATE_ANSWERED");
    desk.ok("customer", "disputes reply 1 --text the-tenth");

    let uphold = "disputes uphold 1 --amount 20.50 --text sorry --request-id r2";
    assert_says(
        &desk.ok("billing", &format!("{uphold} --dry-run")),
        &["credited 20.50 USD", "20.50 USD owed to the customer"],
    );
    assert_eq!(desk.dispute("billing", 1)["state"], "DISPUTE_STATE_OPEN");
    desk.ok("billing", uphold);
    let desk = desk.restarted();
    desk.ok("billing", uphold);
    assert_says(&desk.refusal("billing", "disputes uphold 1 --text again"), &["is over"]);
    for other in ["uphold 1 --amount 30", "uphold 1", "reject 1"] {
        let reused = format!("disputes {other} --text sorry --request-id r2");
        assert_says(&desk.refusal("billing", &reused), &["was used for another step"]);
    }

    let dispute = desk.dispute("customer", 1);
    assert_eq!(actions(&dispute), "opened replied replied partly_upheld");
    assert_eq!(
        (&dispute["upheld_amount"], desk.credit_note(1), desk.july_corrections()),
        (&json!("20.50"), json!("-20.50"), json!("0.00"))
    );
    assert_says(
        &desk.refusal("customer", &format!("disputes open {LINE} --amount 1440 --reason all")),
        &["at most 1419.50"],
    );

    let kinds = eventually("the decision has its event", || {
        let lines = desk.ok("customer", "events --format json");
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let kinds = Vec::from_iter(events.filter(|it| it["dispute_id"] == "1").map(|it| it["kind"].clone()));
        (kinds.len() >= 4).then_some(kinds)
    });
    assert_eq!(kinds, ["dispute_waiting", "dispute_answered", "dispute_waiting", "dispute_decided"]);

    desk.sandbox.write("key", desk.ok("customer", "key"));
    desk.ok("customer", "bundle --number 3 --out note");
    desk.sandbox.ok("verify note --key key");
    desk.ok("operator", "withdraw concessions/acme/dispute-1 --reason mistake");
    assert_says(&desk.ok("customer", "disputes show 1"), &["changed after the decision"]);
    drop(desk.server);
    desk.sandbox.ok("verify --data ledger --key key");
}

#[test]
fn a_large_amount_waits_for_a_second_person_and_the_customer_sees_only_the_outcome() {
    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --reason idle"));
    desk.waits("billing", "disputes uphold 1 --text first-try");
    assert_eq!(desk.dispute("billing", 1)["state"], "DISPUTE_STATE_AWAITING_APPROVAL");
    for shown in [
        desk.ok("customer", "disputes show 1 --format json"),
        desk.ok("customer", "disputes list --format json"),
    ] {
        assert!(
            shown.contains("DISPUTE_STATE_OPEN") && !shown.contains("first-try") && !shown.contains("PROPOS"),
            "{shown}"
        );
    }
    assert_says(
        &desk.refusal("billing", "disputes uphold 1 --amount 5 --text small"),
        &["waits as approval 1"],
    );
    desk.refusal("customer", "disputes reply 1 --text never-mind --withdraw");
    desk.ok("operator", "approvals --reject 1 --note too-much");
    assert_eq!(desk.july_corrections(), "0.00");

    desk.waits("operator", "disputes uphold 1 --amount 1200 --text second-try");
    desk.refusal("operator", "approvals --approve 2");
    let desk = desk.restarted();
    desk.ok("admin", "approvals --approve 2");
    desk.ok("admin", "approvals --approve 2");
    let dispute = desk.dispute("auditor", 1);
    assert_eq!(actions(&dispute), "opened proposed proposal_rejected proposed partly_upheld");
    assert_eq!(
        [&dispute["history"][4]["actor"], &dispute["history"][4]["approved_by"]],
        ["operator", "admin"]
    );
    assert_eq!(actions(&desk.dispute("customer", 1)), "opened partly_upheld");
    assert_eq!((desk.credit_note(1), desk.july_corrections()), (json!("-1200.00"), json!("0.00")));
}

#[test]
fn a_claim_is_paid_by_the_sla_and_only_once() {
    let desk = desk_with(&open_window());
    desk.ok("customer", CLAIM);
    desk.ok("customer", "disputes reply 1 --text later --withdraw");
    assert_eq!(desk.json("customer", CLAIM)["dispute"]["amount"], "144.00");
    desk.refusal("billing", "disputes uphold 2 --amount 144.01 --text more");
    desk.ok("billing", "disputes uphold 2 --text yes");
    assert_eq!(desk.credit_note(2), "-144.00");
    assert_says(&desk.refusal("customer", CLAIM), &["has been claimed"]);
    assert_eq!(desk.json("customer", "balances")["contracts"][0]["claims"][0]["approved"], "144.00");
    assert_says(
        &desk_with(&claim_terms("1d")).refusal("customer", CLAIM),
        &["had to be claimed before 2026-07-02"],
    );
}

#[test]
fn a_claim_that_is_decided_as_a_fact_cannot_be_upheld_again() {
    let desk = desk_with(&open_window());
    desk.ok("customer", CLAIM);
    let claim = json!({
        "contract": "acme", "period": "2026-06", "claim_time": "2026-07-01T00:00:00Z",
        "decision": "DECISION_APPROVED", "approved_amount": "100",
    });
    let changes = json!({ "changes": [{ "fact": { "claim": claim } }] });
    assert_eq!(desk.server.post("WriteFacts", &desk.sandbox.read("billing"), &changes).0, 200);
    let dispute = desk.dispute("customer", 1);
    assert_eq!([&dispute["state"], &dispute["upheld_amount"]], ["DISPUTE_STATE_PARTLY_UPHELD", "100.00"]);
    assert_says(&desk.refusal("billing", "disputes uphold 1 --text again"), &["is over"]);
    assert_eq!(desk.json("billing", "disputes list")["disputes"], json!([]));

    desk.ok("billing", "withdraw claims/acme/2026-06 --reason mistake");
    desk.ok("customer", CLAIM);
    desk.ok("billing", "disputes uphold 2 --text yes");
    assert_eq!(desk.dispute("customer", 1)["state"], "DISPUTE_STATE_WITHDRAWN");
    desk.import("longer.csv", "id,gpu,start,end\ni,g1,2026-06-10T00:00,2026-06-10T00:30\n");
    assert_says(&desk.ok("customer", "disputes show 2"), &["now stands at 0.00 USD"]);
}

#[test]
fn a_claim_is_decided_only_once_its_month_is_over() {
    let desk = desk_with(&claim_terms("30d"));
    let now = clock::now();
    let period = Period::containing(now, &Zone::default());
    let start = period.span(&Zone::default()).start;
    desk.import("use.csv", &format!("id,contract,gpu,start\nnow,acme,g1,{start}\n"));
    desk.import("out.csv", &format!("id,gpu,start\nnow,g1,{start}\n"));
    desk.ok("customer", &format!("disputes open --contract acme --period {period} --claim --reason outage"));
    for decision in ["uphold", "reject"] {
        assert_says(
            &desk.refusal("billing", &format!("disputes {decision} 1 --text early")),
            &["over the whole of"],
        );
    }
}

#[test]
fn corrected_facts_are_not_credited_a_second_time() {
    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason a-day"));
    desk.ok("customer", "disputes open --contract acme --period 2026-06 --amount 48 --reason the-same-day");
    assert_says(
        &desk.refusal("billing", "disputes uphold 1 --by-correction --text done"),
        &["lowered 2026-06 by 0.00"],
    );
    desk.import("mended.csv", "id,contract,gpu,start,end\na,acme,g1,2026-06-01,2026-06-30\n");
    assert_says(&desk.refusal("billing", "disputes uphold 1 --text done"), &["on top of 48.00 USD"]);
    desk.ok("billing", "disputes uphold 1 --by-correction --text done");
    assert_eq!(desk.credit_note(1), "-48.00");
    assert_says(
        &desk.refusal("billing", "disputes uphold 2 --by-correction --text done"),
        &["lowered 2026-06 by 0.00"],
    );
}

#[test]
fn what_is_upheld_goes_back_the_way_that_it_was_paid() {
    let desk = desk_with(
        "[[contract.credit]]\nid='trial'\namount='5000'\n[[contract.charge]]\nid='fee'\nperiod='2026-06'\namount='300'\n",
    );
    desk.ok("customer", "disputes open --contract acme --period 2026-06 --line charge/fee --reason no-fee");
    desk.ok("billing", "disputes uphold 1 --text waived");
    assert_eq!(desk.credit_note(1), "-300.00");

    desk.ok("customer", &format!("disputes open {LINE} --amount 40 --reason idle"));
    assert_says(
        &desk.ok("billing", "disputes uphold 2 --text yes --dry-run"),
        &["40.00 USD of that goes back"],
    );
    desk.ok("billing", "disputes uphold 2 --text yes");
    assert_eq!(desk.credit_note(2), "0.00");
    assert_eq!(desk.json("customer", "balances")["contracts"][0]["balances"][0]["left"], "3600.00");
}

#[test]
fn two_disputes_cannot_be_upheld_for_more_than_was_charged() {
    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --amount 900 --reason one"));
    desk.ok("customer", "disputes open --contract acme --period 2026-06 --amount 900 --reason two");
    desk.ok("billing", "disputes uphold 1 --text yes");
    assert_says(&desk.refusal("billing", "disputes uphold 2 --text yes"), &["only 540.00"]);
}

#[test]
fn a_customer_reaches_no_other_customers_dispute() {
    let desk = desk_with("");
    desk.ok("billing", "disputes open --contract other --period 2026-06 --amount 1 --reason by-mail");
    let refusals = ["show 1", "show 2", "reply 1 --text x", "list --contract other"]
        .map(|it| desk.refusal("customer", &format!("disputes {it}")));
    assert_eq!(refusals[0].replace('1', "2"), refusals[1]);
    for subject in ["--contract other --period 2026-06", "--contract acme --number 2"] {
        desk.refusal("customer", &format!("disputes open {subject} --amount 1 --reason x"));
    }
    assert_eq!(desk.json("customer", "disputes list --all")["disputes"], json!([]));
    let found = |query: &str| {
        desk.server.post("Search", &desk.sandbox.read("customer"), &json!({ "query": query })).1["hits"]
            .take()
    };
    assert_eq!([found("other"), found("2"), found("n2")], [json!([]), json!([]), json!([])]);
    assert_eq!(found("#1")[0]["kind"], "statement");
}

const A_DAY_LESS: &str = "id,contract,gpu,start,end\na,acme,g1,2026-06-01,2026-06-30\n";
const FEE: &str = "[[contract.charge]]\nid='fee'\nperiod='2026-06'\namount='5000'\n";
const FEE_LINE: &str = "--contract acme --period 2026-06 --line charge/fee";

#[test]
fn what_was_credited_before_a_dispute_or_by_hand_is_not_credited_again_unawares() {
    let by_hand = "[[concession]]\ncontract='acme'\nid='sorry'\nperiod='2026-06'\namount='48'\n";
    for (name, content) in [("mended.csv", A_DAY_LESS), ("sorry.toml", by_hand)] {
        let desk = desk_with("");
        desk.import(name, content);
        desk.ok("billing", "close --corrections --contract acme");
        desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason a-day"));
        assert_says(&desk.refusal("billing", "disputes uphold 1 --text yes"), &["on top of 48.00 USD"]);
        desk.ok("billing", "disputes uphold 1 --by-correction --text done");
        assert_eq!((desk.credit_note(1), desk.july_corrections()), (json!("-48.00"), json!("0.00")));
    }

    let desk = desk_with(&open_window());
    desk.ok("customer", "disputes open --contract acme --period 2026-06 --amount 144 --reason outage");
    desk.ok("billing", "disputes uphold 1 --text yes");
    desk.ok("customer", CLAIM);
    assert_says(&desk.refusal("billing", "disputes uphold 2 --text yes"), &["144.00 USD for dispute 1"]);
    desk.ok("billing", "disputes uphold 2 --text yes --accept-cautions");
    assert_says(&desk.ok("auditor", "disputes show 2"), &["Accepted: It comes on top"]);
    assert!(!desk.ok("customer", "disputes show 2 --format json").contains("on top"));
}

#[test]
fn a_correction_after_the_decision_is_a_loose_end_until_the_concession_goes() {
    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason a-day"));
    desk.ok("billing", "disputes uphold 1 --text yes");
    let close = "close --period 2026-07 --contract acme --strict";
    assert!(!desk.ok("billing", &format!("{close} --dry-run")).contains("credited_twice"));

    desk.import("mended.csv", A_DAY_LESS);
    assert_says(&desk.ok("billing", "disputes show 1"), &["48.00 USD may be credited twice"]);
    assert_says(
        &desk.ok("auditor", "audit --period 2026-06 --format json"),
        &["2026-06/credited_twice/acme/1"],
    );
    assert_says(&desk.ok("billing", "close --corrections --contract acme"), &["credited_twice"]);
    let blocked = desk.sandbox.command(&desk.line("billing", close)).output().unwrap();
    assert!(!blocked.status.success() && String::from_utf8_lossy(&blocked.stdout).contains("credited_twice"));

    desk.ok("operator", "withdraw concessions/acme/dispute-1 --reason twice");
    desk.ok("billing", close);
}

#[test]
fn an_approval_is_refused_if_the_decision_would_no_longer_be_the_same() {
    let smaller_fee = FEE.replace("contract.charge]]", "charge]]\ncontract='acme'").replace("5000", "4500");
    for (subject, name, content) in [(LINE, "mended.csv", A_DAY_LESS), (FEE_LINE, "fee.toml", &smaller_fee)] {
        let desk = desk_with(FEE);
        desk.ok("customer", &format!("disputes open {subject} --amount 1200 --reason r"));
        desk.waits("billing", "disputes uphold 1 --text yes");
        desk.import(name, content);
        assert_says(
            &desk.refusal("operator", "approvals --approve 1"),
            &["has changed since this was proposed"],
        );
    }

    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --reason one"));
    desk.ok("customer", "disputes open --contract acme --period 2026-06 --amount 1440 --reason two");
    desk.waits("billing", "disputes uphold 1 --text yes");
    desk.waits("billing", "disputes uphold 2 --text yes");
    desk.ok("operator", "approvals --approve 1");
    assert_says(&desk.refusal("operator", "approvals --approve 2"), &["only 0.00"]);
}

#[test]
fn a_charge_is_upheld_in_parts_only_up_to_the_limit_and_to_its_amount() {
    let desk = desk_with(&FEE.replace("2026-06", "2026-07").replace("5000", "1500"));
    let open = format!("disputes open {} --reason r", FEE_LINE.replace("2026-06", "2026-07"));
    desk.ok("customer", &format!("{open} --amount 900"));
    desk.ok("billing", "disputes uphold 1 --text yes");
    assert_eq!(desk.json("customer", &open)["dispute"]["amount"], "600.00");
    assert_says(&desk.waits("billing", "disputes uphold 2 --text yes --accept-cautions"), &["1500.00"]);
}

#[test]
fn a_credit_that_would_go_to_an_expired_or_another_balance_has_a_caution() {
    for (terms, caution) in [
        (
            "[[contract.prepayment]]\nid='p'\namount='1440'\nend=2026-07-01\n",
            "40.00 USD goes back to a balance that may have ended",
        ),
        ("[[contract.credit]]\nid='c'\namount='5000'\nmodels=['H100']\n", "whichever way this line was paid"),
    ] {
        let desk = desk_with(terms);
        desk.ok("customer", &format!("disputes open {LINE} --amount 40 --reason idle"));
        assert_says(&desk.refusal("billing", "disputes uphold 1 --text yes"), &[caution]);
        desk.ok("billing", "disputes uphold 1 --text yes --accept-cautions");
        assert_eq!(desk.dispute("customer", 1)["history"][1]["returned_amount"], "40.00");
    }
}

#[test]
fn use_that_is_added_hides_no_correction() {
    let more = "id,contract,gpu,start,end\nlate,acme,g2,2026-06-10,2026-06-12\n";
    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason a-day"));
    desk.import("late.csv", more);
    desk.import("mended.csv", A_DAY_LESS);
    assert_says(&desk.refusal("billing", "disputes uphold 1 --text yes"), &["on top of 48.00 USD"]);
    let by_correction = "disputes uphold 1 --by-correction --text done";
    assert_says(&desk.refusal("billing", by_correction), &["have been added"]);
    desk.ok("billing", &format!("{by_correction} --accept-cautions"));
    desk.import("undone.csv", &A_DAY_LESS.replace("06-30", "06-30T12:00"));
    assert_says(&desk.ok("customer", "disputes show 1"), &["again by 24.00 USD"]);

    let desk = desk_with("");
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason a-day"));
    desk.ok("billing", "disputes uphold 1 --text yes");
    desk.import("late.csv", more);
    assert!(!desk.ok("billing", "disputes show 1").contains("twice"));
    desk.import("mended.csv", A_DAY_LESS);
    assert_says(&desk.ok("billing", "disputes show 1"), &["48.00 USD may be credited twice"]);
}

#[test]
fn a_stop_in_a_running_month_is_no_correction() {
    let desk = desk_with("");
    let period = Period::containing(clock::now(), &Zone::default());
    let start = period.span(&Zone::default()).start;
    // So many GPUs make a few milliseconds worth a cent.
    desk.import("use.csv", &format!("id,contract,model,gpus,start,kind\nnow,acme,H100,100000,{start},use\n"));
    desk.ok("customer", &format!("disputes open --contract acme --period {period} --amount 1 --reason r"));
    let stop = json!({ "allocations": [{ "id": "now", "end_time": clock::now().to_string() }] });
    assert_eq!(desk.server.post("ReportUse", &desk.sandbox.read("billing"), &stop).0, 200);
    desk.ok("billing", "disputes uphold 1 --text yes");
}

#[test]
fn a_correction_settles_only_its_own_kind_of_line_and_a_claim_may_overlap_any_use() {
    let desk = desk_with(&format!("{FEE}{}", open_window()));
    desk.ok("customer", &format!("disputes open {FEE_LINE} --amount 48 --reason r"));
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason r"));
    desk.import("mended.csv", A_DAY_LESS);
    assert_says(&desk.refusal("billing", "disputes uphold 1 --by-correction --text done"), &["by 0.00"]);
    desk.ok("billing", "disputes uphold 1 --text yes");
    desk.ok("billing", "disputes uphold 2 --by-correction --text done");

    desk.ok("customer", CLAIM);
    let refusal = desk.refusal("billing", "disputes uphold 3 --text yes");
    assert!(refusal.contains("for dispute 2") && !refusal.contains("for dispute 1"), "{refusal}");
}

#[test]
fn only_what_goes_to_an_ended_balance_is_lost_and_by_a_correction_too() {
    let prepaid = |id: &str, amount: &str, end: &str| {
        format!("[[contract.prepayment]]\nid='{id}'\namount='{amount}'\n{end}\n")
    };
    let desk = desk_with(&(prepaid("old", "10", "end=2026-06-15") + &prepaid("live", "5000", "")));
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason r"));
    desk.ok("billing", "disputes uphold 1 --text yes");

    let desk = desk_with(&prepaid("old", "1440", "end=2026-07-01"));
    desk.ok("customer", &format!("disputes open {LINE} --amount 48 --reason r"));
    desk.import("mended.csv", A_DAY_LESS);
    let refusal = desk.refusal("billing", "disputes uphold 1 --by-correction --text done");
    assert_says(&refusal, &["48.00 USD goes back to a balance that may have ended"]);
}
