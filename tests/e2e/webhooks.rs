//! Deliveries to endpoints that work, fail and hang. The specification's own library checks signatures in
//! `examples/billing`.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::deals::ledger_with;
use crate::events::events;
use crate::mocks::{serve_http, serve_https};
use crate::support::{Sandbox, Server, assert_says, eventually};

const SECRET: &str = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=";

/// Answers with `status`, and keeps the id and the status of each attempt.
#[derive(Clone)]
struct Endpoint {
    status: Arc<AtomicU16>,
    attempts: Arc<Mutex<Vec<(String, u16)>>>,
}

impl Endpoint {
    fn new(status: u16) -> Self {
        Self { status: Arc::new(status.into()), attempts: Arc::default() }
    }

    fn answers(&self) -> impl FnMut(&str) -> (u16, String) + Send + 'static {
        let Self { status, attempts } = self.clone();
        move |head| {
            let id = head.lines().find_map(|line| line.strip_prefix("webhook-id: ")).unwrap();
            let status = status.load(Ordering::Relaxed);
            attempts.lock().unwrap().push((id.to_owned(), status));
            (status, String::new())
        }
    }

    fn listen(&self) -> SocketAddr {
        serve_http(self.answers())
    }

    /// The ids that it has answered with `status`, once there are `count`.
    #[track_caller]
    fn answered(&self, status: u16, count: usize) -> Vec<String> {
        eventually("the attempts come", || {
            let attempts = self.attempts.lock().unwrap();
            let ids = attempts.iter().filter(|attempt| attempt.1 == status).map(|attempt| attempt.0.clone());
            Some(Vec::from_iter(ids)).filter(|ids| ids.len() >= count)
        })
    }
}

pub(crate) fn entry(name: &str, url: &str) -> String {
    format!("[[webhook]]\nname = \"{name}\"\nurl = \"{url}\"\nsecret = \"{SECRET}\"\n")
}

pub(crate) fn configure(sandbox: &Sandbox, text: &str) {
    sandbox.write("hooks.toml", text);
    std::fs::set_permissions(sandbox.path("hooks.toml"), std::fs::Permissions::from_mode(0o600)).unwrap();
}

fn serve(sandbox: &Sandbox) -> Server {
    let mut command = sandbox.command("serve --data ledger --listen 127.0.0.1:0 --webhooks hooks.toml");
    let log = std::fs::File::options().create(true).append(true).open(sandbox.path("log")).unwrap();
    Server::start(command.env("SSL_CERT_FILE", sandbox.path("hook.ca")), Stdio::from(log))
}

/// Returns the id of its event.
fn top_up(server: &Server, id: &str) -> String {
    let fact = json!({ "prepayment": { "contract": "acme", "id": id, "amount": "10" } });
    assert_eq!(server.post("WriteFacts", "", &json!({ "changes": [{ "fact": fact }] })).0, 200);
    let is_its = |event: &serde_json::Value| event["subject"] == format!("prepayments/acme/{id}");
    eventually("it is stored", || events(server, "").into_iter().find(is_its))["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub(crate) fn metric(server: &Server, series: &str) -> f64 {
    let (_, page) = server.http_text("GET /metrics HTTP/1.0\nHost: localhost", "");
    page.lines()
        .find(|line| line.starts_with(series))
        .map_or(0.0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
}

#[test]
fn every_event_is_delivered_in_order_through_failures_and_kills_and_a_dead_endpoint_holds_up_no_other() {
    let sandbox = ledger_with("");
    let old = top_up(&sandbox.serve(), "old");

    let [well, sick, gone, choosy] = [200, 500, 410, 200].map(Endpoint::new);
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let hooks = [
        entry("hanging", &format!("http://{}/", hanging.local_addr().unwrap())),
        entry("sick", &format!("http://{}/hush-hush", sick.listen())),
        entry("gone", &format!("http://{}/", gone.listen())),
        entry("well", &format!("https://{}/", serve_https(&sandbox, "hook", well.answers()))),
        entry("choosy", &format!("http://{}/", choosy.listen())) + "kinds = [\"statement_closed\"]\n",
    ];
    configure(&sandbox, &hooks.concat());
    let server = serve(&sandbox);
    let mut ids = vec![top_up(&server, "a"), top_up(&server, "b")];
    assert_eq!(well.answered(200, 2), ids);
    assert!(!ids.contains(&old));
    assert_eq!(sick.answered(500, 2)[..2], [ids[0].clone(), ids[0].clone()]);
    eventually("the lag shows", || {
        (metric(&server, "gpuledger_webhook_lag_seconds{endpoint=\"sick\"") >= 1.0).then_some(())
    });
    assert!(metric(&server, "gpuledger_webhook_failures_total{endpoint=\"sick\"") >= 2.0);
    assert_eq!(gone.answered(410, 1).len(), 1);

    server.kill();
    sick.status.store(204, Ordering::Relaxed);
    let mut server = serve(&sandbox);
    ids.push(top_up(&server, "c"));
    assert_eq!(sick.answered(204, 3), ids);
    eventually("the lag ends", || {
        (metric(&server, "gpuledger_webhook_lag_seconds{endpoint=\"sick\"") == 0.0).then_some(())
    });

    // After an orderly stop, nothing comes twice.
    assert!(server.process.terminate().success());
    let server = serve(&sandbox);
    ids.push(top_up(&server, "d"));
    assert_eq!(sick.answered(204, 4), ids);
    sandbox.ok(&format!("close --period 2026-06 --server {}", server.url));
    assert!(!ids.contains(&choosy.answered(200, 1)[0]));

    let log = sandbox.read("log");
    assert!(log.contains("500") && !log.contains("hush-hush") && !log.contains("whsec"), "{log}");
}

#[test]
fn settings_that_are_wrong_are_refused_without_quoting_a_secret() {
    let sandbox = Sandbox::new();
    let good = entry("billing", "http://127.0.0.1:1/");
    let check = "serve --data ledger --check --webhooks hooks.toml";
    sandbox.write("hooks.toml", &good);
    assert_says(&sandbox.refusal(check), &["chmod 600"]);
    configure(&sandbox, &good);
    sandbox.ok(check);

    let faults = [
        (good.replace("whsec_", ""), "secret: it is not whsec_"),
        (good.replace("127.0.0.1", "billing.invalid"), "in the clear"),
        (good.replace("url", "uri"), "there is no key \"uri\""),
        (good.replace("[[webhook]]", "[webhook]"), "begin each with [[webhook]]"),
        (good.clone() + "kinds = [\"low\"]", "balance_low"),
        (good.repeat(2), "hooks.toml:5: name: an earlier endpoint has it"),
    ];
    for (text, complaint) in faults {
        configure(&sandbox, &text);
        let said = sandbox.refusal(check);
        assert_says(&said, &[complaint]);
        assert!(!said.contains("MDEy"), "{said}");
    }
}
