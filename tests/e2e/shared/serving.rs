//! Every server reads and writes as one would, and another takes over.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpuledger_api::v1;
use gpuledger_testkit::engines::Replica;
use rustix::process::Signal;
use serde_json::json;

use super::cable::{Trap, is_signed};
use super::cluster::Cluster;
use crate::deals::ledger_with;
use crate::events::events;
use crate::mocks::serve_http;
use crate::support::{Sandbox, Server, assert_says, eventually, files_under};
use crate::webhooks::{configure, entry, metric};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_through_any_server_is_read_at_once_from_every_other() {
    let cluster = Cluster::sharing(ledger_with(""), Replica::Synchronous, 3, "");
    for round in 0..60 {
        let id = format!("p{round}");
        assert_eq!(cluster.top_up(round % 3, &id).0, 200);
        assert!((0..3).all(|index| cluster.has_top_up(index, &id)), "{id}");
    }

    let roles = [0, 1, 2].map(|index| metric(cluster.server(index), "gpuledger_shared_leader"));
    assert_eq!(roles, [1.0, 0.0, 0.0]);
    assert_eq!([0, 1].map(|index| cluster.health(index, "/health/leader")), [Some(200), Some(503)]);
    for gauge in ["log_up", "log_synchronous", "store_up"] {
        assert_eq!(metric(cluster.server(1), &format!("gpuledger_shared_{gauge}")), 1.0, "{gauge}");
    }

    // The leader's refusals come back as they are, over both protocols.
    let (status, refusal) = cluster.server(1).post("ClosePeriod", "", &json!({ "period": "June" }));
    assert_eq!((status, &refusal["error"]["reason"]), (400, &json!("INVALID_ARGUMENT")));
    let line = format!("close --period 2026-06 --contract nobody --server {}", cluster.url(1));
    assert_says(&cluster.sandbox.refusal(&line), &["nobody"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_that_comes_just_after_the_leader_has_gone_waits_for_the_next() {
    let mut cluster = Cluster::new(ledger_with(""), Replica::None, 2);
    cluster.sandbox.ok(&format!("share --data ledger {}", cluster.parts()));
    // The tests' network would take a connection for a server that is gone, which a real one refuses.
    let line = format!("serve --data direct --listen 127.0.0.1:0 {}", cluster.parts());
    let leader = Server::start(&mut cluster.sandbox.command(&line), Stdio::null());
    assert_eq!(leader.post("GetKeys", "", &json!({})).0, 200);
    cluster.start(1);
    assert_eq!(cluster.top_up(1, "before").0, 200);

    drop(leader);
    // A write that is sent before the follower has seen its connection close counts as under way.
    std::thread::sleep(Duration::from_millis(200));
    let (status, answer) = cluster.top_up(1, "after");
    assert_eq!(status, 200, "{answer}");
    assert!(cluster.has_top_up(1, "after"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_answers_every_read_without_its_leader() {
    let cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "");
    cluster.ok("close --period 2026-06");
    let follower = format!("--server {}", cluster.url(1));
    cluster.server(0).process.signal(Signal::STOP);
    for line in [
        "statement --period 2026-06",
        "key",
        "checkpoint",
        "audit --period 2026-06",
        "events",
        "backup --to out",
    ] {
        cluster.sandbox.ok(&format!("{line} {follower}"));
    }
    cluster.sandbox.ok(&format!("bundle --contract acme --period 2026-06 --out bundle {follower}"));
    cluster.sandbox.write("provider.key", cluster.sandbox.ok(&format!("key {follower}")));
    cluster.sandbox.ok("verify bundle --key provider.key");

    let secret = std::fs::read(&files_under(&cluster.sandbox.path("keys"))[0]).unwrap();
    for path in
        ["store", "cache-0", "cache-1", "out"].iter().flat_map(|it| files_under(&cluster.sandbox.path(it)))
    {
        assert!(!std::fs::read(&path).unwrap().windows(secret.len()).any(|it| it == secret), "{path:?}");
    }
    let sql = format!(
        "SELECT count(*) FROM gpuledger_frames WHERE position('\\x{}' IN payload) > 0",
        hex::encode(secret)
    );
    assert_eq!(cluster.postgres.sql(&sql), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_close_that_a_paused_leader_signed_counts_for_nothing() {
    let cluster = Cluster::sharing(ledger_with(""), Replica::Synchronous, 2, "");
    let key = cluster.ok("key");
    let network = &cluster.nodes[0].network;
    network.set(Trap { matches: is_signed, skip_count: 0, lets_through: false });

    std::thread::scope(|scope| {
        let stale = scope.spawn(|| {
            cluster.sandbox.refusal(&format!("close --period 2026-06 --server {}", cluster.url(0)))
        });
        eventually("it commits", || network.is_cut().then_some(()));
        cluster.server(0).process.signal(Signal::STOP);

        // The write waits for the takeover, and changes what the statement says.
        let fact = json!({ "concession": { "contract": "acme", "id": "c", "period": "2026-06", "amount": "1", "reason": "r" } });
        eventually("it is stored", || {
            let write = json!({ "changes": [{ "fact": fact }] });
            (cluster.server(1).post("WriteFacts", "", &write).0 == 200).then_some(())
        });
        cluster.sandbox.ok(&format!("close --period 2026-06 --server {}", cluster.url(1)));

        network.mend();
        cluster.server(0).process.signal(Signal::CONT);
        stale.join().unwrap();
    });

    eventually("it starts again", || cluster.log(0).contains("starts again").then_some(()));
    assert_eq!(cluster.settle(), 1);
    let [first, second] = [0, 1]
        .map(|index| cluster.sandbox.json(&format!("statement --number 1 --server {}", cluster.url(index))));
    assert_eq!(first, second);
    assert_says(
        &cluster.sandbox.refusal(&format!("statement --number 2 --server {}", cluster.url(0))),
        &["2"],
    );
    assert_eq!(cluster.ok("key"), key);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn events_and_webhooks_go_on_across_a_kill_and_a_handover() {
    let taken: Arc<Mutex<Vec<String>>> = Arc::default();
    let endpoint = serve_http({
        let taken = taken.clone();
        move |head| {
            taken
                .lock()
                .unwrap()
                .extend(head.lines().find_map(|it| it.strip_prefix("webhook-id: ")).map(str::to_owned));
            (200, String::new())
        }
    });
    let sandbox = ledger_with("");
    configure(&sandbox, &entry("billing", &format!("http://{endpoint}/")));
    let mut cluster = Cluster::sharing(sandbox, Replica::None, 3, "--webhooks hooks.toml");
    let request = v1::StreamEventsRequest { follow: true, ..Default::default() };

    let mut numbers = Vec::new();
    for round in 0..3 {
        let leader = cluster.settle();
        let reader =
            (0..3).rfind(|index| *index != leader && cluster.nodes[*index].server.is_some()).unwrap();
        let request =
            v1::StreamEventsRequest { after_number: numbers.last().copied().unwrap_or(0), ..request.clone() };
        let mut stream =
            cluster.server(reader).client().await.stream_events(request).await.unwrap().into_inner();
        let id = format!("p{round}");
        assert_eq!(cluster.top_up(reader, &id).0, 200);
        match round {
            0 => cluster.kill(leader),
            1 => cluster.stop(leader),
            _ => {}
        }

        let event = loop {
            let event = stream.message().await.unwrap().unwrap().event.unwrap();
            numbers.push(event.number);
            if event.subject.ends_with(&id) {
                break event;
            }
        };
        eventually("the webhook comes", || taken.lock().unwrap().contains(&event.id).then_some(()));
        cluster.start_all();
    }
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len() as i64));
    let all = events(cluster.server(0), "");
    assert_eq!(
        all.iter().filter(|event| event["subject"].as_str().unwrap().starts_with("prepayments/")).count(),
        3
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commands_and_collectors_pass_over_a_server_that_is_dead_or_paused() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 3, "");
    cluster.stop(0);
    cluster.settle();
    cluster.sandbox.write("samples.csv", "gpu,start,end,utilization\ng0,2026-06-01,2026-06-02,50\n");
    assert_says(&cluster.ok("collect --spool spool --replay samples.csv"), &["accepted: 1."]);

    cluster.server(1).process.signal(Signal::STOP);
    cluster.leader_among(&[2]);
    assert_says(&cluster.ok("close --period 2026-06"), &["acme"]);
    assert_says(&cluster.ok("collect --spool other --replay samples.csv"), &["Already on the server: 1."]);

    cluster.kill(2);
    let refusal = cluster.sandbox.refusal(&format!("key --server {}", cluster.urls()));
    assert_says(&refusal, &[&cluster.url(0), &cluster.url(1), &cluster.url(2)]);
}

#[test]
fn a_server_with_an_embedded_ledger_passes_every_health_check() {
    let sandbox = Sandbox::new();
    sandbox.ok("token create --data ledger --name admin --role admin");
    let server = sandbox.serve();
    for path in ["/health", "/health/read", "/health/leader"] {
        assert_eq!(server.http_text(&format!("GET {path} HTTP/1.0\nHost: localhost"), "").0, 200);
    }
    assert_eq!(server.http_text("GET /health/other HTTP/1.0\nHost: localhost", "").0, 401);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_without_the_key_says_so_and_lets_another_lead() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "");
    cluster.ok("close --period 2026-06");
    let line = format!(
        "serve --data keyless --listen 127.0.0.1:0 {}",
        cluster.parts().replace("keys keys", "keys other")
    );
    let keyless = Server::start(&mut cluster.sandbox.command(&line), Stdio::null());
    let refusal = cluster.sandbox.refusal(&format!("checkpoint --server {}", keyless.url));
    assert_says(&refusal, &["key is missing", "--keys is the same folder"]);
    eventually("it says so", || (metric(&keyless, "gpuledger_shared_key_up") == 0.0).then_some(()));
    assert_eq!(metric(cluster.server(1), "gpuledger_shared_key_up"), 1.0);

    for _ in 0..3 {
        let leader = cluster.settle();
        cluster.stop(leader);
        cluster.leader_among(&[1 - leader]);
        cluster.start(leader);
    }
}
