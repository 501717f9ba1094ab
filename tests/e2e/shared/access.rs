//! Tokens, sessions and TLS among several servers.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use gpuledger_server::new_secret;
use gpuledger_testkit::engines::{PASSWORD, Postgres, Replica};
use serde_json::json;

use super::cluster::Cluster;
use crate::deals::ledger_with;
use crate::guarded::with_tokens;
use crate::portal::visitor::{Visitor, with};
use crate::support::{Sandbox, Server, assert_says, eventually, refuse};
use crate::tls::certify;

pub(super) fn write_secret(sandbox: &Sandbox, name: &str, secret: &str) {
    sandbox.write(name, secret);
    std::fs::set_permissions(sandbox.path(name), Permissions::from_mode(0o600)).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_revoked_token_stops_working_on_every_server_at_once() {
    let cluster = Cluster::sharing(with_tokens(ledger_with("")), Replica::None, 3, "");
    let admin = cluster.sandbox.read("admin");
    for round in 0..9 {
        let request = json!({ "token": { "name": format!("a{round}"), "role": "ROLE_AUDITOR" } });
        let (_, created) = cluster.server(round % 3).post("CreateToken", &admin, &request);
        let secret = created["secret"].as_str().unwrap();
        let statuses =
            || [0, 1, 2].map(|index| cluster.server(index).post("ListContracts", secret, &json!({})).0);
        assert_eq!(statuses(), [200; 3]);
        cluster.server(round / 3).post("RevokeToken", &admin, &json!({ "id": created["token"]["id"] }));
        assert_eq!(statuses(), [401; 3]);
    }
    assert_eq!(cluster.top_up(1, "anonymous").0, 401);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_that_is_cut_off_from_postgresql_alone_asks_the_leader() {
    let cluster = Cluster::sharing(with_tokens(ledger_with("")), Replica::None, 2, "");
    cluster.nodes[1].network.cut();
    eventually("it knows", || (cluster.health(1, "/health") == Some(503)).then_some(()));
    let auditor = cluster.sandbox.read("auditor");
    let status = || cluster.server(1).post("ListContracts", &auditor, &json!({})).0;
    assert_eq!(status(), 200);
    cluster.sandbox.ok(&format!("token revoke {} {}", &auditor[4..20], cluster.server(1).flags("admin")));
    assert_eq!(status(), 401);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_portal_works_through_followers_and_its_session_is_still_no_token() {
    let cluster = Cluster::sharing(with_tokens(ledger_with("")), Replica::None, 3, "");
    let token = with(Vec::new(), &[("token", cluster.sandbox.read("operator").trim())]);
    let session = Visitor::new(cluster.server(1), "").post("sign-in", &token).cookie();
    let [at_leader, first, second] = [0, 1, 2].map(|index| Visitor::new(cluster.server(index), &session));

    let form = "records/edit?new=concessions&contract=acme&period=2026-06";
    first.complete(form, &[("amount", "40"), ("reason", "goodwill"), ("why", "asked")]);
    let line = format!("facts concessions {}", cluster.server(2).flags("auditor"));
    assert_says(&cluster.sandbox.ok(&line), &["concessions/acme"]);
    for page in ["", "close?period=2026-06", "collectors"] {
        assert_eq!(second.get(page).status, 200, "{page}");
    }

    for (index, mark) in
        [(0, ""), (1, ""), (0, "\ngpuledger-forwarded: yes"), (1, "\ngpuledger-forwarded: guess")]
    {
        let head = format!(
            "POST /v1/ListContracts HTTP/1.1\nHost: localhost\nContent-Type: application/json\nAuthorization: Bearer {session}{mark}"
        );
        assert_eq!(cluster.server(index).http(&head, "{}").0, 401);
    }
    assert_eq!(cluster.server(1).post("ListCollectors", &session, &json!({})).0, 401);

    second.post("sign-out", &Vec::new());
    assert_eq!([at_leader, first].map(|visitor| visitor.get("contracts").status), [401; 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_reach_postgresql_and_each_other_over_tls_and_log_no_password() {
    let sandbox = Sandbox::new();
    ["database", "server", "stranger"].into_iter().for_each(|name| certify(&sandbox, name));
    write_secret(&sandbox, "admin", &new_secret());
    let postgres = Postgres::start(Replica::None, "");
    let plain = format!("postgres://ledger@127.0.0.1:{}/ledger", postgres.ports[0]);
    let serve = |cache: &str, url: &str| {
        let mut command = sandbox.command(&format!(
            "serve --data {cache} --shared-store store --keys keys --listen 127.0.0.1:0 --ensure-token admin=admin \
             --tls-cert server.pem --tls-key server.key --tls-client-ca server.ca"
        ));
        command
            .env("GPULEDGER_SHARED_LOG", url)
            .env("PGPASSWORD", format!("{PASSWORD}\n"))
            .env("RUST_LOG", "trace");
        command
    };
    let refusal =
        |url: &str| Some(refuse(&mut serve("refused", url))).filter(|it| !it.contains(PASSWORD)).unwrap();
    assert_says(
        &refusal(&format!("{plain}?sslmode=require")),
        &["TLS with PostgreSQL", "does not support TLS"],
    );

    postgres.crash();
    postgres.write("server.crt", sandbox.read("database.pem").as_bytes());
    postgres.write("server.key", sandbox.read("database.key").as_bytes());
    postgres.write(
        "pg_hba.conf",
        b"host all admin 127.0.0.1/32 trust\nhostssl all ledger 127.0.0.1/32 scram-sha-256\n",
    );
    postgres.configure("ssl = on");
    postgres.recover();
    assert_says(
        &refusal(&format!("{plain}?sslrootcert=stranger.ca")),
        &["TLS with PostgreSQL", "certificate"],
    );
    assert_says(&refusal(&plain), &["refuses", "no encryption"]);
    let secured = format!("{plain}?sslmode=verify-full&sslrootcert=database.ca");
    assert_says(
        &refusal(&secured.replace("ledger@", &format!("ledger:{PASSWORD}x@"))),
        &["password authentication failed"],
    );

    let servers = ["first", "second"].map(|name| {
        let server = Server::start(
            &mut serve(name, &secured),
            File::create(sandbox.path(&format!("{name}.log"))).unwrap(),
        );
        let flags = format!(
            "{} --tls-ca server.ca --tls-cert server.pem --tls-key server.key",
            server.flags("admin")
        );
        sandbox.ok(&format!("token create --name {name} --role auditor {flags}"));
        assert_says(&sandbox.ok(&format!("token list {flags}")), &["admin", "first", name]);
        server
    });
    drop(servers);
    for log in ["first.log", "second.log"].map(|name| sandbox.read(name)) {
        assert!(!log.contains(PASSWORD) && !log.contains(sandbox.read("admin").as_str()));
    }
}

#[test]
fn a_server_creates_the_tokens_that_it_is_given_once_and_revives_none() {
    let sandbox = Sandbox::new();
    ["admin", "collector"].into_iter().for_each(|name| write_secret(&sandbox, name, &new_secret()));
    let line = "serve --data ledger --listen 127.0.0.1:0 --ensure-token admin=admin --ensure-token collector=collector";
    let start = || Server::start(&mut sandbox.command(line), Stdio::null());

    let server = start();
    assert_eq!(server.post("GetCaller", "", &json!({})).0, 401);
    let (_, caller) = server.post("GetCaller", &sandbox.read("collector"), &json!({}));
    assert_eq!(caller["token"]["node"], "*");
    sandbox.ok(&format!(
        "token revoke {} {}",
        caller["token"]["id"].as_str().unwrap(),
        server.flags("admin")
    ));
    drop(server);

    let server = start();
    assert_eq!(server.post("GetCaller", &sandbox.read("collector"), &json!({})).0, 401);
    assert_eq!(
        sandbox.json(&format!("token list {}", server.flags("admin")))["tokens"].as_array().unwrap().len(),
        2
    );
    write_secret(&sandbox, "short", "glt_1");
    assert_says(
        &sandbox.refusal("serve --data other --check --ensure-token admin=short"),
        &["short", "form of a token"],
    );
}

#[test]
fn settings_that_would_lose_a_key_or_a_ledger_are_refused_before_anything_is_called() {
    let sandbox = ledger_with("");
    let refusal = |flags: &str| {
        sandbox.refusal(&format!("serve --check --shared-log postgres://u:hunter2@127.0.0.1:1/l {flags}"))
    };
    for (flags, words) in [
        ("--data cache --shared-store store", "--keys"),
        ("--data ledger --shared-store store --keys keys", "gpuledger share"),
        ("--data . --shared-store /nowhere/store --keys /nowhere/keys", "other files"),
        ("--data cache --shared-store postgres://u:hunter2@h/l --keys keys", "not a folder or a bucket"),
        ("--data cache --shared-store store --keys cache/keys", "only a cache"),
        ("--data cache --shared-store cache/store --keys keys", "only a cache"),
        ("--data cache --shared-store store --keys store/keys", "no key belongs"),
        ("--data cache --shared-store store --keys keys --backup-to store", "of their own"),
        ("--data cache --shared-store store --keys keys --tls-by-proxy", "--advertise"),
        ("--data cache --shared-store store --keys keys --advertise https://127.0.0.1:1", "http://"),
    ] {
        let refusal = refusal(flags);
        assert!(refusal.contains(words) && !refusal.contains("hunter2"), "{flags}: {refusal}");
    }
    assert!(!sandbox.path("cache").exists() && !sandbox.path("store").exists());
}
