//! Each thing that blocks a close has a form that mends it, and a form writes only what it showed.

use super::visitor::{Visitor, with};
use crate::desk::Desk;
use crate::guarded::with_tokens;
use crate::support::{Sandbox, assert_says};

const BLOCKERS: &str = "close/contract?contract=acme&period=2026-06&fresh=1";

/// acme has `g1` for June at 2.00, with the further `terms` and `files`.
fn desk_with(terms: &str, files: &[(&str, &str)]) -> (Desk, Visitor) {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/contracts.toml",
        format!("[[price]]\nmodel='H100'\nrate='2'\n[[contract]]\nid='acme'\nstart=2026-06-01\n{terms}"),
    );
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng1,n1,H100,2026-06-01\ng2,n2,T4,2026-06-01\n");
    sandbox.write(
        "in/allocations.csv",
        "contract,gpu,start,end,label:team\nacme,g1,2026-06-01T00:00:00.250Z,2026-07-01,red\n",
    );
    files.iter().for_each(|(name, content)| sandbox.write(&format!("in/{name}"), content));
    sandbox.ok("import --data ledger in");
    let desk = Desk::of(with_tokens(sandbox));
    let operator = Visitor::new(&desk.server, &desk.sandbox.read("operator"));
    (desk, operator)
}

#[test]
fn each_blocker_leads_to_a_form_that_mends_it() {
    let day_on = |target: &str, name: &str| {
        format!("contract,{target},start,end\nacme,{name},2026-06-02,2026-06-03\n")
    };
    let storage =
        |unit: &str| format!("id,contract,item,quantity,unit,start\nu,acme,storage,10,{unit},2026-06-02\n");
    let clash = "contract,gpu,start,end\nother,g1,2026-06-29,2026-06-30\n".to_owned();
    type Typed = &'static [(&'static str, &'static str)];
    let cases: [(&str, String, &str, Typed, &str); 7] = [
        ("", day_on("gpu", "g2"), "Add a price for T4", &[("rate", "0.5")], "1,452.00"),
        ("", storage("GB"), "Add a price for storage", &[("rate", "3"), ("unit", "GB")], "1,470.00"),
        (
            "",
            day_on("node", "n9"),
            "Add node n9 to the inventory",
            &[("id", "x1 x2"), ("model", "H100")],
            "1,536.00",
        ),
        (
            "[[contract]]\nid='other'\nstart=2026-06-01\n",
            clash,
            "Change",
            &[("end_time", "2026-06-29T00:00")],
            "1,344.00",
        ),
        (
            "[contract.sla]\nunit='rack'\nmultiplier='1'\n",
            String::new(),
            "Say where",
            &[("nodes", "n1"), ("rack", "r1")],
            "1,440.00",
        ),
        (
            "[[contract.price]]\nmodel='H100'\nrate='1'\nsite='oslo'\n",
            String::new(),
            "Say where",
            &[("nodes", "n1"), ("site", "oslo")],
            "720.00",
        ),
        (
            "[[contract.price]]\nitem='storage'\nunit='GB'\nrate='1'\n",
            storage("TB"),
            "Change",
            &[("unit", "GB")],
            "1,450.00",
        ),
    ];
    for (terms, rows, label, typed, due) in cases {
        let (_desk, operator) =
            desk_with(terms, &Vec::from_iter((!rows.is_empty()).then_some(("more.csv", rows.as_str()))));
        let blocked = operator.get(BLOCKERS);
        assert_says(&blocked.text(), &["Blocked"]);
        let mended = operator.complete(&blocked.link(label), &[typed, &[("why", "checked")]].concat());
        assert_says(&mended.text(), &["The change is recorded", "Ready", due]);
    }
}

#[test]
fn a_change_keeps_what_its_form_does_not_show_and_yields_to_a_newer_one() {
    let (desk, operator) = desk_with("", &[]);
    let form = "records/edit?name=allocations/acme/gpu/g1/use/2026-06-01T00:00:00.25Z";
    let ending = |day: &'static str| [("end_time", day), ("why", day)];
    assert_says(
        &operator.review(form, &ending("2026-06-30T00:00")).text(),
        &["1,440.00 1,392.00 −48.00 USD"],
    );
    let slower = operator.confirmation(form, &ending("2026-06-20T00:00"));
    operator.complete(form, &ending("2026-06-30T00:00"));
    assert_says(&operator.post(form, &slower).text(), &["has changed this record since"]);

    let row = desk.json("auditor", "facts allocations")["versions"][0]["change"]["fact"]["allocation"].take();
    assert_eq!(
        [&row["start_time"], &row["end_time"], &row["labels"]["team"]],
        ["2026-06-01T00:00:00.250Z", "2026-06-30T00:00:00Z", "red"]
    );
    let wrong = operator.review(form, &ending("2026-05-01T00:00"));
    assert!(
        wrong.status == 400
            && wrong.fields().contains(&("end_time".to_owned(), "2026-05-01T00:00".to_owned())),
        "{}",
        wrong.text()
    );
}

#[test]
fn a_close_issues_only_the_totals_that_it_showed_and_waits_for_an_approval() {
    let (desk, operator) = desk_with("", &[]);
    let form = "close/issue?period=2026-06";
    let confirmation = operator.confirmation(form, &[]);
    let concede = |amount| [("amount", amount), ("reason", "r"), ("why", "w")];
    let concession = "records/edit?new=concessions&contract=acme&period=2026-06";
    operator.complete(concession, &concede("40"));
    assert_says(&operator.post(form, &confirmation).text(), &["has changed since you looked", "1,400.00"]);

    assert_says(
        &operator.complete(concession, &concede("1100")).text(),
        &["waits for a second person", "You proposed this"],
    );
    assert_says(
        &operator.get("close?period=2026-06&fresh=1").text(),
        &["Held back A change awaits approval"],
    );
    assert_says(&operator.post(form, &confirmation).text(), &["No contract is ready"]);
    assert_eq!(desk.statement("acme")["state"], "STATEMENT_STATE_DRAFT");
}

#[test]
fn an_open_server_asks_who_is_writing() {
    let sandbox = Sandbox::with_copy("examples/demo");
    sandbox.ok("import --data ledger in");
    let server = sandbox.serve();
    let visitor = Visitor::new(&server, "");
    let form = "records/edit?name=incidents/firmware-0611";
    let confirmation = visitor.confirmation(form, &[("cause", "CAUSE_PROVIDER"), ("why", "unannounced")]);
    let done = visitor.post(form, &with(confirmation, &[("actor", "ops")]));
    assert_says(
        &visitor.get(done.header("location")).text(),
        &["Recorded by ops", "Cause Provider", "unannounced"],
    );
}

#[test]
fn a_review_warns_of_unknown_hardware_and_of_a_waiver_that_will_wait() {
    let (_desk, operator) =
        desk_with("", &[("more.csv", "contract,gpu,start,end\nacme,g2,2026-06-02,2026-06-03\n")]);
    let outage_on = |node| {
        let typed =
            [("cause", "CAUSE_PROVIDER"), ("start_time", "2026-06-05T00:00"), ("node", node), ("why", "w")];
        operator.review("records/edit?new=incidents", &typed).text()
    };
    assert_says(&outage_on("n"), &["The inventory has no"]);
    assert!(!outage_on("n1").contains("The inventory has no"));

    let renamed = operator.review("records/edit?name=contracts/acme", &[("id", "other"), ("why", "w")]);
    assert_says(&renamed.text(), &["A contract keeps its id"]);
    let withdrawn = operator.review("records/withdraw?name=contracts/acme", &[("why", "w")]);
    assert_says(&withdrawn.text(), &["would no longer be billed"]);

    let waiver =
        operator.review("close/issue?period=2026-06&contract=acme&waive=1", &[("waiver_reason", "r")]);
    assert_says(&waiver.text(), &["It will wait for a second person", "Send for approval"]);
}
