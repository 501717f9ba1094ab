//! What callers are told while PostgreSQL or the store is away.

use std::process::Stdio;

use gpuledger_api::client::AGE_HEADER;
use gpuledger_api::v1;
use gpuledger_testkit::engines::Replica;
use serde_json::json;

use super::cluster::Cluster;
use crate::deals::ledger_with;
use crate::portal::visitor::Visitor;
use crate::support::{Process, assert_says, eventually, notes, reason};
use crate::webhooks::metric;

const SAMPLES: &str = "gpu,start,end,utilization\ng0,2026-06-01,2026-06-02,50\n";

fn read(cluster: &Cluster, index: usize) -> (u16, String) {
    let head = "POST /v1/ListContracts HTTP/1.1\nHost: localhost\nContent-Type: application/json";
    cluster.server(index).http_text(head, "{}")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_postgresql_writes_are_to_be_retried_collectors_spool_and_reads_say_their_age() {
    let cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "--read-age-max 20s");
    assert!(!read(&cluster, 1).1.contains(AGE_HEADER));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let request = v1::StreamStatementsRequest { follow: true, ..Default::default() };
    let following = async { cluster.server(1).client().await.stream_statements(request).await };
    let mut statements = runtime.block_on(following).unwrap().into_inner();

    cluster.postgres.crash();
    cluster.sandbox.write("samples.csv", SAMPLES);
    let line = format!("collect --spool spool --replay samples.csv --server {}", cluster.urls());
    let mut collector = Process::start(cluster.sandbox.command(&line).stdout(Stdio::null()));
    for index in 0..2 {
        let (status, refusal) = cluster.top_up(index, "refused");
        assert_eq!((status, &refusal["error"]["status"]), (503, &json!("UNAVAILABLE")));
        eventually("it knows", || (cluster.health(index, "/health") == Some(503)).then_some(()));
        assert_eq!(cluster.top_up(index, "refused").1["error"]["reason"], "SHARED_STORAGE_AWAY");
        assert_eq!(cluster.health(index, "/health/read"), Some(200));
        assert_eq!(metric(cluster.server(index), "gpuledger_shared_log_up"), 0.0);
    }
    assert_says(&read(&cluster, 1).1, &["200 OK", AGE_HEADER, "acme"]);
    assert_says(
        &notes(&mut cluster.sandbox.command(&format!("facts contracts --server {}", cluster.url(1)))),
        &["s old"],
    );
    assert_says(&Visitor::new(cluster.server(1), "").get("contracts").text(), &["seconds old"]);

    // A stream that would never hear of more is ended, and in time old reads are refused too.
    assert_eq!(reason(runtime.block_on(statements.message())), "SHARED_STORAGE_AWAY");
    eventually("it is too old", || (read(&cluster, 1).0 == 503).then_some(()));
    assert_eq!(cluster.health(1, "/health/read"), Some(503));
    assert!(metric(cluster.server(1), "gpuledger_shared_lag_seconds") > 20.0);
    assert!(collector.exit().is_none());

    cluster.postgres.recover();
    assert_eq!(cluster.settle(), 0);
    assert!(collector.wait().success());
    assert!(!cluster.has_top_up(1, "refused") && !read(&cluster, 1).1.contains(AGE_HEADER));
    assert!(!cluster.log(0).contains("starts again"), "{}", cluster.log(0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_acknowledged_while_the_synchronous_replica_is_away() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::Synchronous, 2, "");
    // The servers must raise this for themselves.
    cluster.postgres.sql("ALTER ROLE ledger SET synchronous_commit = off");
    [1, 0].into_iter().for_each(|index| cluster.stop(index));
    cluster.start_all();

    cluster.postgres.stop_replica();
    assert_eq!(cluster.top_up(0, "unsure").0, 503);
    // A restart makes the waiting commit visible, though the replica lacks it. No server may take it in.
    cluster.postgres.crash();
    cluster.postgres.recover();
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(!cluster.has_top_up(1, "unsure"));

    cluster.postgres.crash();
    cluster.postgres.start_replica();
    cluster.postgres.promote();
    cluster.settle();
    assert!(!cluster.has_top_up(0, "unsure"));
    assert_says(&cluster.ok("close --period 2026-06"), &["acme"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_the_store_facts_and_samples_go_on_and_nothing_is_signed() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "");
    let [store, away] = ["store", "away"].map(|name| cluster.sandbox.path(name));
    std::fs::rename(&store, &away).unwrap();
    cluster.sandbox.write("samples.csv", SAMPLES);
    cluster.kill(0);
    cluster.settle();

    assert_eq!(cluster.top_up(1, "taken").0, 200);
    let (status, refusal) =
        cluster.server(1).post("ClosePeriod", "", &json!({ "period": "2026-06", "actor": "a" }));
    assert_eq!((status, &refusal["error"]["reason"]), (503, &json!("SHARED_STORAGE_AWAY")));
    assert_says(
        &cluster.sandbox.refusal(&format!("import samples.csv --server {}", cluster.url(1))),
        &["try again"],
    );
    cluster.ok("collect --spool spool --replay samples.csv");
    assert_eq!(metric(cluster.server(1), "gpuledger_shared_store_up"), 0.0);

    std::fs::rename(&away, &store).unwrap();
    assert_says(&cluster.ok("close --period 2026-06"), &["acme"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_that_cannot_reach_the_leader_says_that_it_is_not_ready() {
    let mut cluster = Cluster::new(ledger_with(""), Replica::None, 2);
    let nowhere = gpuledger_testkit::engines::reserved_port();
    let line = format!(
        "serve --data misled --listen 127.0.0.1:0 --advertise http://127.0.0.1:{nowhere} {}",
        cluster.parts()
    );
    let leader = crate::support::Server::start(&mut cluster.sandbox.command(&line), Stdio::null());
    assert_eq!(leader.post("GetKeys", "", &json!({})).0, 200);
    cluster.start(1);

    assert_eq!(cluster.top_up(1, "refused").1["error"]["reason"], "NO_LEADER");
    eventually("it is not ready", || (cluster.health(1, "/health") == Some(503)).then_some(()));
    assert_says(&cluster.log(1), &["check its --advertise"]);
}
