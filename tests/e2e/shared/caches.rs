//! A cache fills itself, and the database holds only what it must.

use std::fmt::Write;

use gpuledger_testkit::engines::Replica;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::cable::Trap;
use super::cluster::Cluster;
use crate::deals::ledger_with;
use crate::support::{assert_says, eventually, figures, files_under};

/// Streams a sample for each of 3,000 minutes from `day` of June on.
fn stream(cluster: &Cluster, index: usize, day: u32) {
    let start = gpuledger_import::parse_time(&format!("2026-06-{day:02}"), &Default::default()).unwrap();
    let mut file = "gpu,start,end,utilization\n".to_owned();
    for minute in 0..3000 {
        writeln!(file, "g0,{},{},{}", start + minute * 60_000, start + (minute + 1) * 60_000, minute % 101)
            .unwrap();
    }
    cluster.sandbox.write("samples.csv", file);
    cluster
        .sandbox
        .ok(&format!("collect --spool spool --replay samples.csv --server {}", cluster.url(index)));
}

fn june(cluster: &Cluster, index: usize) -> Value {
    figures(cluster.sandbox.json(&format!("statement --period 2026-06 --server {}", cluster.url(index))))
}

fn sample_bytes_in_database(cluster: &Cluster) -> u64 {
    cluster.postgres.sql("SELECT coalesce(sum(length), 0) FROM gpuledger_samples").parse().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sealed_samples_leave_the_database_and_any_cache_fills_from_what_is_left() {
    let mut cluster =
        Cluster::sharing(ledger_with(""), Replica::None, 3, "--save-after 1 --seal-samples 5000");
    stream(&cluster, 1, 1);
    assert!(sample_bytes_in_database(&cluster) > 3000);
    cluster.stop(2);
    stream(&cluster, 1, 5);
    eventually("they leave", || (sample_bytes_in_database(&cluster) < 3000).then_some(()));
    stream(&cluster, 1, 10);
    let expected = june(&cluster, 0);
    assert_eq!(june(&cluster, 1), expected);

    // This cache has a log that the database no longer does.
    cluster.start(2);
    assert_eq!(june(&cluster, 2), expected);

    let cache = cluster.sandbox.path("cache-2");
    let damages: [(&str, &dyn Fn()); 4] = [
        ("fetched the snapshot", &|| std::fs::remove_dir_all(&cache).unwrap()),
        ("filled anew", &|| {
            let mut bytes = std::fs::read(cache.join("journal")).unwrap();
            bytes[40] ^= 1;
            std::fs::write(cache.join("journal"), bytes).unwrap();
        }),
        ("was not whole", &|| {
            let log = files_under(&cache.join("samples")).pop().unwrap();
            let mut bytes = std::fs::read(&log).unwrap();
            *bytes.last_mut().unwrap() = 0;
            std::fs::write(log, bytes).unwrap();
        }),
        ("never finished", &|| {
            let journal = std::fs::File::options().write(true).open(cache.join("journal")).unwrap();
            journal.set_len(journal.metadata().unwrap().len() - 5).unwrap();
        }),
    ];
    for (words, damage) in damages {
        cluster.stop(2);
        damage();
        std::fs::remove_file(cluster.sandbox.path("log-2")).unwrap();
        cluster.start(2);
        assert_says(&cluster.log(2), &[words]);
        assert_eq!(june(&cluster, 2), expected);
    }
    eventually("it fetches the segments", || {
        (!files_under(&cache.join("segments")).is_empty()).then_some(())
    });

    // A snapshot that was changed in the store is not believed.
    cluster.stop(0);
    cluster.stop(1);
    cluster.stop(2);
    files_under(&cluster.sandbox.path("store/snapshots")).iter().for_each(|file| {
        std::fs::write(file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    });
    cluster.delete_cache(1);
    cluster.flags += " --archive-after 1d";
    cluster.start(1);
    assert_says(&cluster.log(1), &["the snapshot cannot be used", "damaged"]);
    assert_eq!(june(&cluster, 1), expected);
    cluster.ok("close --period 2026-06");
    eventually("it keeps none", || {
        files_under(&cluster.sandbox.path("cache-1/segments")).is_empty().then_some(())
    });
    cluster.ok("backup --to out");
    assert_says(&cluster.sandbox.ok("restore --from out --data out-ledger"), &["Samples: 9000."]);
    assert!(!cluster.sandbox.path("out-ledger/ARCHIVE").exists());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_starts_during_a_seal_counts_each_sample_once() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "--seal-samples 5000");
    cluster.stop(1);
    // With a file in the way of its segment, the seal begins a new log and gets no further.
    let obstacle = cluster.sandbox.path("store/segments");
    std::fs::write(&obstacle, "").unwrap();
    stream(&cluster, 0, 1);
    stream(&cluster, 0, 5);
    eventually("the seal fails", || cluster.log(0).contains("stay in their log").then_some(()));
    stream(&cluster, 0, 10);
    cluster.start(1);

    std::fs::remove_file(&obstacle).unwrap();
    eventually("it is sealed", || {
        (files_under(&cluster.sandbox.path("cache-1/samples")).len() == 1).then_some(())
    });
    assert_eq!(june(&cluster, 1), june(&cluster, 0));
    cluster.stop(0);
    stream(&cluster, 1, 15);
    cluster.ok("close --period 2026-06");
    cluster.ok("backup --to out");
    assert_says(&cluster.sandbox.ok("restore --from out --data out-ledger"), &["Samples: 12000."]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_write_is_whole_or_absent_on_every_server() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 3, "");
    let mut file = "id,node,start,end,cause,note\n".to_owned();
    for number in 0..10_000 {
        writeln!(file, "i{number},n0,2026-06-01,2026-06-02,customer,{}", "long ".repeat(190)).unwrap();
    }
    cluster.sandbox.write("incidents.csv", file);
    let has = |cluster: &Cluster, index: usize, number: u32| {
        cluster.server(index).post("GetFact", "", &json!({ "name": format!("incidents/i{number}") })).0 == 200
    };

    // The leader is lost when it has reserved the position, and has sent some of the pieces.
    let is_of_piece = |bytes: &[u8]| bytes.len() > 10_000;
    cluster.nodes[0].network.set(Trap { matches: is_of_piece, skip_count: 10, lets_through: false });
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.sandbox.refusal(&format!("import incidents.csv --server {}", cluster.url(0))));
        eventually("it is cut off", || cluster.nodes[0].network.is_cut().then_some(()));
        cluster.server(0).process.signal(Signal::KILL);
    });
    cluster.kill(0);
    cluster.nodes[0].network.mend();
    let leader = cluster.settle();
    stream(&cluster, leader, 1);
    assert_eq!(june(&cluster, 1), june(&cluster, 2));
    assert!(!has(&cluster, 1, 0));

    cluster.ok("import incidents.csv");
    assert_eq!(cluster.postgres.sql("SELECT count(*) FROM gpuledger_journal WHERE length > 8388608"), "1");
    cluster.delete_cache(0);
    cluster.start(0);
    assert!((0..3).all(|index| has(&cluster, index, 0) && has(&cluster, index, 9999)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cache_that_is_deleted_or_cut_short_under_its_server_fills_again() {
    let cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "--save-after 1");
    cluster.ok("close --period 2026-06");
    std::fs::rename(cluster.sandbox.path("cache-0"), cluster.sandbox.path("gone")).unwrap();
    cluster.sandbox.write("cache-0/history/remade", "");
    std::fs::write(cluster.sandbox.path("cache-1/journal"), "").unwrap();
    for index in 0..2 {
        eventually("it starts again", || {
            (cluster.log(index).matches("opened the ledger").count() > 1).then_some(())
        });
    }
    cluster.settle();
    cluster.ok("close --period 2026-07");
    assert_eq!(june(&cluster, 0), june(&cluster, 1));
}
