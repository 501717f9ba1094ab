//! Sessions end on the server, and a link works once.

use serde_json::json;

use super::visitor::{Page, Visitor, with};
use crate::desk::Desk;
use crate::support::{Sandbox, assert_says};

fn sign_in(desk: &Desk, role: &str, next: &str) -> Page {
    Visitor::new(&desk.server, "")
        .post("sign-in", &with(Vec::new(), &[("token", desk.sandbox.read(role).trim()), ("next", next)]))
}

fn status(desk: &Desk, session: &str) -> u16 {
    Visitor::new(&desk.server, session).get("contracts").status
}

fn revoke(desk: &Desk, role: &str) {
    desk.ok("admin", &format!("token revoke {}", &desk.sandbox.read(role)[4..20]));
}

#[test]
fn a_session_is_no_token_and_ends_with_a_sign_out_or_with_its_token() {
    let desk = Desk::new();
    let entered = sign_in(&desk, "auditor", "//site.example/portal/");
    assert_eq!(
        (entered.header("location"), entered.header("set-cookie").contains("HttpOnly")),
        ("/portal/", true)
    );
    let [first, second] = [entered.cookie(), sign_in(&desk, "auditor", "").cookie()];
    assert!(first.starts_with("gls_") && desk.server.post("GetCaller", &first, &json!({})).0 == 401);

    Visitor::new(&desk.server, &first).post("sign-out", &Vec::new());
    let desk = desk.restarted();
    assert_eq!([status(&desk, &first), status(&desk, &second)], [401, 200]);
    revoke(&desk, "auditor");
    assert_eq!(status(&desk, &second), 401);

    let stranger = Visitor::new(&desk.server, "");
    let foreign =
        stranger.posting("sign-in", &with(Vec::new(), &[("token", desk.sandbox.read("admin").trim())]));
    assert_eq!(stranger.send(foreign.header("sec-fetch-site", "cross-site")).header("set-cookie"), "");
}

#[test]
fn a_link_signs_one_customer_in_once() {
    let desk = Desk::new();
    let make = |desk: &Desk| desk.ok("signup", "link --name buyer --contract borealis").trim().to_owned();
    let link = make(&desk);
    assert_eq!(status(&desk, link.split_once("code=").unwrap().1), 401);
    let stranger = Visitor::new(&desk.server, "");
    assert_eq!(stranger.head(&link).header("set-cookie"), "");
    let tries = std::thread::scope(|scope| {
        [0; 6].map(|_| scope.spawn(|| stranger.get(&link).cookie())).map(|it| it.join().unwrap())
    });
    let [session] = Vec::from_iter(tries.into_iter().filter(|it| !it.is_empty())).try_into().unwrap();

    let desk = desk.restarted();
    assert_says(&Visitor::new(&desk.server, "").get(&link).text(), &["has been used"]);
    let buyer = Visitor::new(&desk.server, &session);
    assert_says(&buyer.get("").text(), &["Borealis Research"]);
    assert_eq!(["contract?contract=acme", "close"].map(|page| buyer.get(page).status), [403; 2]);
    buyer.complete("disputes/open?contract=borealis&period=2026-06", &[("amount", "1"), ("reason", "r")]);
    assert_says(&desk.ok("billing", "disputes show 1"), &["buyer, for the customer"]);

    let ask = |name: &str, expiry: &str| {
        desk.server
            .post(
                "CreatePortalLink",
                &desk.sandbox.read("signup"),
                &json!({ "name": name, "contracts": ["acme"], "expire_time": expiry }),
            )
            .0
    };
    let soon = |millis| (gpuledger_api::clock::now() + millis).to_string();
    assert_eq!([ask("buyer", &soon(7_200_000)), ask("Operator", &soon(60_000))], [400; 2]);
    let unused = make(&desk);
    revoke(&desk, "signup");
    assert_eq!((status(&desk, &session), Visitor::new(&desk.server, "").get(&unused).status), (401, 401));
}

#[test]
fn signing_in_on_the_way_to_a_file_leads_to_its_page() {
    let desk = Desk::new();
    let asked = Visitor::new(&desk.server, "glt_0_0").get("download?contract=acme&period=2026-06&format=pdf");
    let (_, next) = asked.fields().into_iter().find(|(name, _)| name == "next").unwrap();
    let entered = sign_in(&desk, "customer", &next);
    let page = Visitor::new(&desk.server, &entered.cookie()).get(entered.header("location"));
    assert_says(&page.text(), &["You are signed in", "Statement for June 2026"]);
}

#[test]
fn an_open_server_passes_over_another_servers_cookie() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    for secret in ["glt_0_0", "gls_0_0"] {
        assert_says(
            &Visitor::new(&server, secret).get("").text(),
            &["no contract yet", &format!("import books --server {}", server.url)],
        );
    }
}

#[test]
fn a_file_of_sign_in_rules_is_checked_before_anything_starts() {
    let sandbox = Sandbox::new();
    let good = "issuer = 'https://id.example'\nclient_id = 'c'\nclient_secret = 'hunter2'\n[[grant]]\ngroups = ['g']\nrole = 'auditor'\n";
    let check = "serve --data ledger --check --oidc oidc.toml";
    let write = |text: &str| {
        sandbox.write("oidc.toml", text);
        std::fs::set_permissions(
            sandbox.path("oidc.toml"),
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        )
        .unwrap();
    };
    for (from, to, complaint) in [
        ("https", "http", "issuer"),
        ("auditor", "collector", "oidc.toml:4"),
        ("auditor", "customer", "names its contracts"),
        ("groups", "group", "no key \"group\""),
        ("groups = ['g']", "addresses = ['*@a.example']", "@example.com for a whole domain"),
    ] {
        write(&good.replace(from, to));
        let refusal = sandbox.refusal(&format!("{check} --public-url https://ledger.example"));
        assert!(refusal.contains(complaint) && !refusal.contains("hunter2"), "{refusal}");
    }
    write(good);
    assert_says(&sandbox.refusal(check), &["--public-url"]);
}
