//! A database that comes back with less than was acknowledged.

use gpuledger_bucket::{Bucket, Target};
use gpuledger_testkit::engines::{Postgres, Replica};
use serde_json::json;

use super::cluster::Cluster;
use crate::deals::ledger_with;
use crate::support::{Server, assert_says, eventually};
use crate::webhooks::metric;

/// June is closed on both PostgreSQLs. July's statement, number 2, and a top-up are only on the primary.
fn with_replica_behind(flags: &str) -> Cluster {
    let cluster = Cluster::sharing(ledger_with(""), Replica::Asynchronous, 2, flags);
    cluster.ok("close --period 2026-06");
    cluster.postgres.stop_replica();
    assert_eq!(cluster.top_up(0, "lost").0, 200);
    cluster.ok("close --period 2026-07");
    assert!(cluster.has_top_up(1, "lost"));
    assert_says(&cluster.log(0), &["no synchronous replica"]);
    cluster
}

fn fail_over(cluster: &mut Cluster) {
    cluster.postgres.crash();
    cluster.postgres.start_replica();
    cluster.postgres.promote();
}

/// The ledger must be held, and know that statement 2 was issued.
#[track_caller]
fn assert_held_and_resume(cluster: &Cluster) {
    let leader = cluster.settle();
    let refusal = |line: &str| cluster.sandbox.refusal(&format!("{line} --server {}", cluster.urls()));
    assert_says(&refusal("close --period 2026-07"), &["signs nothing yet"]);
    assert_eq!(metric(cluster.server(leader), "gpuledger_held"), 1.0);
    assert!(!cluster.has_top_up(leader, "lost"));

    assert_says(&refusal("resume --last-statement 1"), &["reached 2"]);
    assert_says(&cluster.ok("resume --last-statement 2"), &["Statements 2 to 2 were lost"]);
    cluster.ok("close --period 2026-07");
    assert_says(&cluster.ok("statement --number 3"), &["2026"]);
}

fn kept_folder(cluster: &Cluster, index: usize) -> String {
    let names =
        cluster.sandbox.path(&format!("cache-{index}")).read_dir().unwrap().map(|it| it.unwrap().path());
    names.map(|it| it.display().to_string()).find(|it| it.contains("/lost-")).unwrap()
}

/// The frame numbers of the marks. They are read as a server reads them, so a file that is still being written is none.
fn marked_numbers(cluster: &Cluster) -> Vec<i64> {
    let store = Bucket::open(&Target::Folder(cluster.sandbox.path("store"))).unwrap();
    let number_in = |name: String| {
        let text = String::from_utf8(store.read_whole(&name).unwrap()).unwrap();
        text.split(' ').next().unwrap().parse().unwrap()
    };
    store.list("marks").unwrap().into_keys().map(number_in).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn running_servers_notice_hold_the_ledger_and_keep_what_was_lost() {
    let mut cluster = with_replica_behind("--backup-to backups --backup-every 1s");
    let newest_backup = |cluster: &Cluster, text: &str| {
        eventually("it is backed up", || {
            cluster.sandbox.ok("restore --from backups --list").contains(text).then_some(())
        })
    };
    newest_backup(&cluster, "last statement 2");
    fail_over(&mut cluster);

    for index in 0..2 {
        eventually("it is set aside", || cluster.log(index).contains("kept in a folder").then_some(()));
    }
    assert_held_and_resume(&cluster);
    let kept = kept_folder(&cluster, 0);
    assert_says(&cluster.sandbox.ok(&format!("facts prepayments --data {kept}")), &["prepayments/acme/lost"]);
    assert_says(
        &cluster.sandbox.refusal(&format!("close --period 2026-08 --data {kept}")),
        &["signs nothing yet"],
    );

    newest_backup(&cluster, "last statement 3");
    assert_says(
        &cluster.sandbox.ok("restore --from backups --data restored"),
        &["Statements recomputed: 2."],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_every_cache_gone_the_store_still_shows_the_loss_and_a_late_witness_holds_nothing_again() {
    let mut cluster = with_replica_behind("");
    (0..2).for_each(|index| cluster.kill(index));
    cluster.delete_cache(0);
    fail_over(&mut cluster);
    cluster.start(0);
    assert_held_and_resume(&cluster);

    cluster.start(1);
    kept_folder(&cluster, 1);
    cluster.settle();
    cluster.ok("close --period 2026-08");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_loss_that_only_a_stopped_server_knows_of_holds_the_ledger_when_that_returns() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::Asynchronous, 2, "");
    cluster.stop(1);
    cluster.postgres.stop_replica();
    cluster.sandbox.write("samples.csv", "gpu,start,end,utilization\ng0,2026-06-01,2026-06-02,50\n");
    cluster.ok("collect --spool spool --replay samples.csv");
    cluster.kill(0);
    let _ = std::fs::remove_dir_all(cluster.sandbox.path("store/marks"));
    fail_over(&mut cluster);

    // The other history grows past the lost one, in the same file.
    cluster.start(1);
    cluster.settle();
    cluster.sandbox.write(
        "other.csv",
        "gpu,start,end,utilization\ng1,2026-06-01,2026-06-02,9\ng0,2026-06-03,2026-06-04,7\n",
    );
    cluster.ok("collect --spool other --replay other.csv");

    cluster.start(0);
    kept_folder(&cluster, 0);
    eventually("the leader is displaced", || cluster.log(1).contains("starts again").then_some(()));
    cluster.settle();
    let refusal = cluster.sandbox.refusal(&format!("close --period 2026-06 --server {}", cluster.urls()));
    assert_says(&refusal, &["signs nothing yet"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fact_that_was_acknowledged_just_before_the_database_went_is_marked_all_the_same() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::Asynchronous, 1, "");
    cluster.postgres.stop_replica();
    assert_eq!(cluster.top_up(0, "lost").0, 200);
    cluster.nodes[0].network.cut();
    // The head may be further on, with a frame whose commit the server never heard of.
    let sql = "SELECT min(number) FROM gpuledger_frames WHERE position('lost' IN payload) > 0";
    let number: i64 = cluster.postgres.sql(sql).parse().unwrap();
    eventually("it is marked", || marked_numbers(&cluster).into_iter().find(|marked| *marked >= number));

    cluster.kill(0);
    cluster.delete_cache(0);
    fail_over(&mut cluster);
    cluster.nodes[0].network.mend();
    cluster.start(0);
    cluster.settle();
    assert_eq!(metric(cluster.server(0), "gpuledger_held"), 1.0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_backups_show_a_loss_that_neither_a_cache_nor_the_store_remembers() {
    let mut cluster = with_replica_behind("--backup-to backups");
    let list = "restore --from backups --list";
    eventually("it is backed up", || cluster.sandbox.ok(list).contains("last statement 2").then_some(()));
    (0..2).for_each(|index| cluster.kill(index));
    cluster.delete_cache(0);
    std::fs::remove_dir_all(cluster.sandbox.path("store/marks")).unwrap();
    fail_over(&mut cluster);
    cluster.start(0);
    assert_held_and_resume(&cluster);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_primaries_with_a_leader_each_do_not_both_sign() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::Asynchronous, 1, "");
    // With nothing more to be written, the replica has all that the first leader has marked.
    cluster.ok("events");
    std::thread::sleep(std::time::Duration::from_secs(2));
    cluster.postgres.stop_replica();
    cluster.postgres.start_replica();
    cluster.postgres.promote_beside_primary();
    let url = Postgres::url(&cluster.postgres.ports[1..], "ledger");
    let line = format!(
        "serve --data other --listen 127.0.0.1:0 --shared-log {url} --shared-store store --keys keys"
    );
    let other = Server::start(&mut cluster.sandbox.command(&line), std::process::Stdio::null());

    let close = json!({ "period": "2026-06", "actor": "a" });
    eventually("the other leads", || (metric(&other, "gpuledger_shared_leader") == 1.0).then_some(()));
    assert_eq!(other.post("ClosePeriod", "", &close).0, 200);
    cluster.sandbox.refusal(&format!("close --period 2026-06 --server {}", cluster.url(0)));
    eventually("it starts again", || cluster.log(0).contains("starts again").then_some(()));
    cluster.settle();
    assert_eq!(cluster.server(0).post("ClosePeriod", "", &close).1["error"]["reason"], "LEDGER_HELD");
    cluster.kill(0);
}
