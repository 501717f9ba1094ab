//! Every page and form admits only the roles that the API does.

use regex::Regex;
use sha2::{Digest, Sha256};

use super::visitor::{Visitor, with};
use crate::desk::Desk;
use crate::guarded::ROLES;
use crate::support::{Sandbox, in_project};

const STAFF: &str = "billing operator auditor admin";
const READERS: &str = "billing operator auditor admin customer";
const WRITERS: &str = "billing operator admin";
const FINDING: &str = "2026-06/reserved_unallocated/borealis/H100";

const PAGES: [(&str, &str); 28] = [
    ("", READERS),
    ("search?q=nothing", READERS),
    ("contracts", READERS),
    ("contract?contract=acme", READERS),
    ("statements", READERS),
    ("statement?contract=acme&period=2026-06", READERS),
    ("statement/outages?contract=acme&period=2026-06", READERS),
    ("line?contract=acme&period=2026-06&line=downtime_credit", READERS),
    ("download?contract=acme&period=2026-06&format=html", READERS),
    ("bundle?number=1", READERS),
    ("key", READERS),
    ("disputes", READERS),
    ("dispute?id=1", READERS),
    ("report?contract=acme&period=2026-06", READERS),
    ("map?contract=acme&period=2026-06", READERS),
    ("fleet?period=2026-06", STAFF),
    ("collectors", "billing operator auditor admin collector"),
    ("record?name=contracts/acme", STAFF),
    ("audit?period=2026-06", STAFF),
    ("findings?period=2026-06", STAFF),
    ("finding?id=2026-06/reserved_unallocated/borealis/H100", STAFF),
    ("sample?period=2026-06&seed=1", STAFF),
    ("changes?period=2026-06", STAFF),
    ("close?period=2026-06", STAFF),
    ("close/contract?contract=acme&period=2026-07", STAFF),
    ("outages?period=2026-06", STAFF),
    ("approvals", STAFF),
    ("approval?id=1", STAFF),
];

/// Each form's address, who may send it, and what to type. Sending one again does no harm.
type Form = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const FORMS: [Form; 9] = [
    (
        "disputes/open?contract=acme&period=2026-07",
        "billing operator admin customer",
        &[("amount", "1"), ("reason", "r")],
    ),
    ("disputes/reply?id=1", "billing operator admin customer", &[("message", "m")]),
    ("disputes/decide?id=1", WRITERS, &[("decision", "reject"), ("answer", "a")]),
    ("approvals/decide?id=1", "operator admin", &[("decision", "reject")]),
    ("findings/acknowledge?id=x", "operator admin", &[("id", FINDING), ("note", "n")]),
    (
        "records/edit?new=concessions&contract=acme&period=2026-07",
        WRITERS,
        &[("amount", "1"), ("reason", "r"), ("why", "w")],
    ),
    ("records/withdraw?name=incidents/firmware-0611", WRITERS, &[("why", "w")]),
    ("records/place", WRITERS, &[("nodes", "node-1"), ("rack", "r"), ("site", "s"), ("why", "w")]),
    ("close/issue?period=2026-07&contract=acme", WRITERS, &[]),
];

/// June is closed, and has a dispute and an approval.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.sandbox.write("more.csv", "gpu,node,model,start\nspare,node-1,H100,2020-01-01\n");
    desk.ok("billing", "import more.csv");
    desk.ok("billing", "close --period 2026-06");
    desk.ok("customer", "disputes open --contract acme --period 2026-06 --amount 5 --reason r");
    desk.waits("billing", "withdraw contracts/cobalt --reason gone");
    desk
}

/// The routes that the arms of a `match` in one of the portal's files name.
fn routes_in(file: &str) -> Vec<String> {
    let source = std::fs::read_to_string(in_project(&format!("crates/portal/src/{file}"))).unwrap();
    Regex::new(r#"(?m)^ +"([a-z/]*)" =>"#)
        .unwrap()
        .captures_iter(&source)
        .map(|it| it[1].to_owned())
        .collect()
}

fn route(address: &str) -> &str {
    address.split('?').next().unwrap()
}

#[test]
fn every_page_admits_only_the_roles_that_the_api_does() {
    assert_eq!(routes_in("pages/mod.rs"), PAGES.map(|(page, _)| route(page)));
    let desk = desk();
    for (page, allowed) in PAGES {
        let status = |secret: &str| Visitor::new(&desk.server, secret).get(page).status;
        assert_eq!([status(""), status("glt_0_0"), status("gls_0_0")], [401; 3], "{page}");
        for role in ROLES {
            assert_eq!(
                status(&desk.sandbox.read(role)),
                if allowed.contains(role) { 200 } else { 403 },
                "{role} opens {page}"
            );
        }
    }

    desk.ok("billing", "disputes open --contract borealis --period 2026-06 --amount 5 --reason r");
    let customer = Visitor::new(&desk.server, &desk.sandbox.read("customer"));
    let theirs = PAGES.iter().filter(|(page, _)| page.contains("acme") || page.ends_with("=1"));
    for page in theirs
        .map(|(page, _)| page.replace("acme", "borealis").replace("=1", "=2"))
        .chain(["sample".to_owned()])
    {
        let refused = customer.get(&page);
        assert!(refused.status == 403 && !refused.html.contains("Borealis"), "{page}");
    }

    let with_cookie = format!(
        "POST /v1/GetKeys HTTP/1.1\nHost: localhost\nContent-Type: application/json\nCookie: gpuledger={}",
        desk.sandbox.read("admin").trim()
    );
    assert_eq!(desk.server.http(&with_cookie, "{}").0, 401);
    let open = Sandbox::new();
    let server = open.serve();
    let status = |host: &str| server.http_text(&format!("GET /portal/fleet HTTP/1.1\nHost: {host}"), "").0;
    assert_eq!([status("localhost"), status("site.example")], [200, 403]);
}

#[test]
fn every_form_is_taken_only_from_its_roles_and_from_the_portals_own_pages() {
    assert_eq!(routes_in("forms/mod.rs"), FORMS.map(|(page, ..)| route(page)));
    let desk = desk();
    let visitor = |role: &str| Visitor::new(&desk.server, &desk.sandbox.read(role));
    let admin = visitor("admin");
    for (page, allowed, typed) in FORMS {
        let confirmation = admin.confirmation(page, typed);
        assert_eq!(Visitor::new(&desk.server, "").post(page, &confirmation).status, 401, "{page}");
        assert_eq!(
            visitor("operator").post(page, &confirmation).status,
            403,
            "another session's key, for {page}"
        );
        assert_eq!(
            admin.post(page, &with(confirmation.clone(), &[("key", "")])).status,
            403,
            "no key, for {page}"
        );
        for (header, value) in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "http://site.example"),
        ] {
            assert_eq!(
                admin.send(admin.posting(page, &confirmation).header(header, value)).status,
                403,
                "{value}, for {page}"
            );
        }

        for role in ROLES {
            let own = visitor(role);
            assert_eq!(
                own.get(page).status,
                if allowed.contains(role) { 200 } else { 403 },
                "{role} opens {page}"
            );
            if !allowed.contains(role) {
                // With its own key, only the API stands in its way.
                let key = hex::encode(Sha256::digest(format!("form {}", own.secret)));
                let refused = own.post(page, &with(confirmation.clone(), &[("key", &key)]));
                assert!(
                    refused.status == 403 && refused.text().contains("may not"),
                    "{role} sends {page}: {}",
                    refused.text()
                );
            }
        }
        assert_eq!([0; 2].map(|_| admin.post(page, &confirmation).status), [303; 2], "{page}");
    }

    let count = |command: &str, list: &str| desk.json("admin", command)[list].as_array().unwrap().len();
    assert_eq!([count("disputes list --all", "disputes"), count("facts concessions", "versions")], [2, 2]);
    assert_eq!(desk.json("admin", "disputes show 1")["dispute"]["history"].as_array().unwrap().len(), 3);
    for name in ["incidents/firmware-0611", "gpus/spare/2020-01-01T00:00:00Z"] {
        assert_eq!(count(&format!("history {name}"), "versions"), 2, "{name}");
    }
    assert_eq!(desk.ok("admin", "changes --period 2026-06").matches("Acknowledges").count(), 1);
}
