//! From the collector to the ledger: every sample once, whatever is killed, copied or restored.

use std::process::Stdio;

use gpuledger_api::fields::stamp;
use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, SECOND, Span, SpanSet, Telemetry, Totals};
use gpuledger_ledger::{AsOf, Ledger, Options};
use prost::Message;
use serde_json::json;

use crate::node::{Batches, H100, Node, QUICK, at, read_spool, samples_in};
use crate::support::{Process, Sandbox, assert_says, eventually, figures};
use gpuledger_testkit::worlds::name;

/// The third reads an impossible value, so each of its samples is counted one by one as invalid.
fn node() -> Node {
    Node::new(&format!(
        "gpu; uuid=GPU-a; {H100}; utilization=75; memory=1024; watts=300
         gpu; uuid=GPU-b; {H100}; utilization=25
         gpu; uuid=GPU-c; {H100}; utilization=4294967295"
    ))
}

impl Node {
    /// An empty replay sends whatever a spool still holds.
    fn drain(&self, spool: &str) -> String {
        self.sandbox.write("none.csv", "gpu,start,end,utilization\n");
        self.text(&format!("collect --spool {spool} --replay none.csv"))
    }

    fn stored(&mut self, gpu: &str) -> Totals {
        self.kill_server();
        let ledger = Ledger::open(&self.sandbox.path("ledger"), Options::default()).unwrap();
        ledger.snapshot(AsOf::default(), clock::now()).unwrap().totals(&name(gpu), &[Span::ALWAYS]).unwrap()
            [0]
    }

    /// The ledger has each of the samples in `made` once, and each instant that they cover once.
    #[track_caller]
    fn assert_holds(&mut self, made: &Batches) {
        assert_eq!(self.stored("GPU-c").invalid_count, samples_in(made, "GPU-c").len() as u64);
        let spans: SpanSet = samples_in(made, "GPU-a")
            .into_iter()
            .map(|it| gpuledger_core::Sample::try_from(it).unwrap().span)
            .collect();
        let (length, stored) =
            (spans.iter().map(Span::length).sum::<i64>(), self.stored("GPU-a").utilization);
        assert!(length > 0);
        assert_eq!((stored.covered, stored.sum), (length, i128::from(length) * 7500));
    }
}

#[test]
fn each_sample_is_there_once_after_the_server_and_the_collector_are_killed() {
    let mut node = node();
    let collector = node.collect(QUICK);
    for _ in 0..3 {
        node.let_pass(5);
        node.kill_server();
        let count = node.spooled().len();
        eventually("batches wait", || (node.spooled().len() > count + 5).then_some(()));
        node.start_server();
    }
    drop(collector);
    let report = node.drain("spool");
    assert!(!report.contains("Already on the server: 0."), "{report}");
    let (fleet, made) = (node.ask("statement")["fleet"].take(), node.spooled());
    assert_eq!(fleet["models"][0]["model"], "H100");
    assert_eq!(node.facts("registration").len(), 3);
    node.assert_holds(&made);
    let joules = samples_in(&made, "GPU-a").into_iter().filter_map(|it| it.energy_joules).sum::<i64>();
    assert_eq!(
        (node.stored("GPU-a").energy.sum, node.stored("GPU-a").memory_peak_mib),
        (joules.into(), 1024)
    );
}

#[test]
fn sigterm_sends_the_sample_that_was_still_open() {
    let mut node = node();
    let mut collector = node.collect("--poll-every 10ms --report-every 24h");
    eventually("the GPUs are registered", || (node.position() == 2).then_some(()));
    assert!(collector.terminate().success());
    let made = node.spooled();
    assert_eq!((made.len(), node.position()), (2, 3));
    node.assert_holds(&made);
}

#[test]
fn sigterm_with_no_server_ends_and_keeps_the_spool() {
    let mut node = node();
    node.kill_server();
    let mut collector = node.collect(QUICK);
    node.sample("GPU-a", |_| true);
    assert!(collector.terminate().success());
    node.start_server();
    node.drain("spool");
    node.assert_holds(&node.spooled());
}

#[test]
fn a_server_restored_from_an_older_backup_gets_the_rest_again() {
    for restarts_collector in [false, true] {
        let mut node = node();
        let mut collector = node.collect(QUICK);
        node.let_pass(5);
        node.kill_server();
        node.sandbox.copy("ledger", "backup");
        node.start_server();
        node.let_pass(10);
        if restarts_collector {
            assert!(collector.terminate().success());
        }
        node.kill_server();
        std::fs::remove_dir_all(node.sandbox.path("ledger")).unwrap();
        node.sandbox.copy("backup", "ledger");
        node.start_server();
        if restarts_collector {
            collector = node.collect(QUICK);
        }
        node.let_pass(5);
        assert!(collector.terminate().success());
        node.assert_holds(&node.spooled());
    }
}

#[test]
fn a_cloned_spool_a_wiped_one_and_two_collectors_lose_nothing_new_and_count_no_time_twice() {
    let mut node = node();
    let first = node.collect(QUICK);
    node.let_pass(5);
    assert_says(
        &String::from_utf8_lossy(&node.with_nvml("collect --spool spool").output().unwrap().stderr),
        &["in use by another"],
    );
    drop(first);
    node.sandbox.copy("spool", "clone");
    let mut made = node.spooled();
    std::fs::remove_dir_all(node.sandbox.path("spool")).unwrap();
    let mut both =
        ["spool", "clone"].map(|spool| node.collect_as(&format!("--spool {spool} --node n1 {QUICK}")));
    eventually("both are listed", || {
        (node.ask("nodes")["collectors"].as_array().unwrap().len() == 2).then_some(())
    });
    node.let_pass(20);
    for (collector, spool) in both.iter_mut().zip(["spool", "clone"]) {
        assert!(collector.terminate().success());
        read_spool(&node.sandbox.path(spool), &mut made);
    }
    node.assert_holds(&made);
}

#[tokio::test]
async fn a_batch_whose_id_a_clone_has_used_is_sent_again_under_another() {
    let mut node = node();
    node.kill_server();
    let collector = node.collect(QUICK);
    node.sample("GPU-c", |_| true);
    drop(collector);
    node.start_server();
    let made = node.spooled();
    let of_clone = made.values().map(|it| v1::StreamSamplesRequest {
        batch: Some(v1::SampleBatch { series: Vec::new(), census: None, ..it.clone() }),
        ..Default::default()
    });
    let mut client = node.server.as_ref().unwrap().client().await;
    let mut answers =
        client.stream_samples(tokio_stream::iter(of_clone.collect::<Vec<_>>())).await.unwrap().into_inner();
    while answers.message().await.unwrap().is_some() {}
    node.drain("spool");
    node.assert_holds(&made);
}

#[test]
fn a_spool_that_is_full_or_cannot_be_written_reports_its_gap() {
    let gpus =
        (0..200).map(|index| format!("gpu; uuid=GPU-{index:0>70}; name={}; utilization=1\n", "x".repeat(90)));
    let mut node = Node::new(&gpus.collect::<String>());
    node.kill_server();
    let mut command =
        node.with_nvml("collect --spool spool --spool-limit-mib 1 --poll-every 100ms --report-every 100ms");
    let log = std::fs::File::create(node.sandbox.path("log")).unwrap();
    let collector = Process::with_log(&mut command, log);
    eventually("it says so", || node.sandbox.read("log").contains("ERROR samples are lost").then_some(()));
    node.start_server();
    node.await_status("the spool is full");
    drop(collector);

    let node = self::node();
    let _collector = node.collect(QUICK);
    node.let_pass(3);
    std::fs::rename(node.sandbox.path("spool"), node.sandbox.path("moved")).unwrap();
    let _ = std::fs::remove_dir_all(node.sandbox.path("spool"));
    node.sandbox.write("spool/FORMAT/in-the-way", "");
    let _ = std::fs::remove_file(node.sandbox.path("spool/LOCK"));
    node.await_status("the spool cannot be written");
    std::fs::remove_dir_all(node.sandbox.path("spool/FORMAT")).unwrap();
    node.let_pass(3);
    assert_says(&node.text("nodes"), &["GAP from"]);
}

#[test]
fn the_default_spool_holds_a_week_of_eight_gpus_in_seven_instances_each() {
    let instances = |gpu: usize| {
        (0..7).map(move |slot| format!("mig; uuid=MIG-{gpu}{slot:0>35}; slot={slot}; instance={slot}; slices=1; memory=9000; gpm=50/50/50\n"))
    };
    let gpu = |gpu: usize| {
        format!(
            "gpu; uuid=GPU-{gpu:0>36}; {H100}; mig=1; gpm=0/0/0; watts=700; memory=70000\n{}",
            instances(gpu).collect::<String>()
        )
    };
    let node = Node::new(&(0..8).map(gpu).collect::<String>());
    let _collector = node.collect("--poll-every 130ms --report-every 500ms");
    let is_full = |batch: &v1::SampleBatch| {
        batch.series.len() == 64
            && batch
                .series
                .iter()
                .all(|it| it.samples.len() == 1 && it.samples[0].sm_activity_basis_points.is_some())
    };
    let batch = eventually("a full batch comes", || node.spooled().into_values().find(is_full));
    assert_says(&node.sandbox.ok("collect --help"), &["[default: 1024]", "[default: 10s]"]);
    assert!(
        (batch.encoded_len() as i64 + 20) * (7 * DAY / (10 * SECOND)) < 1024 << 20,
        "{}",
        batch.encoded_len()
    );
}

#[tokio::test]
async fn nodes_lists_backlog_version_and_skew_and_remembers_a_silent_node() {
    let mut node = node();
    let collector = node.collect(QUICK);
    node.await_status("3 polling 0.1.0");
    assert_eq!(
        ["/status/node", "/skewed", "/silent"].map(|it| at(&node.ask("nodes")["collectors"][0], it)),
        ["n1", "false", "false"]
    );
    node.let_pass(1);
    drop(collector);
    node.kill_server();
    node.start_server();
    let send_time = stamp(clock::now() + 60 * SECOND);
    let status = Some(v1::CollectorStatus {
        run_id: "r".into(),
        node: "n2".into(),
        send_time,
        backlog_bytes: 4096,
        ..Default::default()
    });
    let answer =
        node.server.as_ref().unwrap().client().await.report_status(v1::ReportStatusRequest { status }).await;
    assert!(answer.unwrap().into_inner().skewed);
    assert_says(&node.text("nodes"), &["n1 SILENT since the server started", "4,096", "SKEWED"]);
    assert_eq!(node.ask("nodes")["collectors"][0]["last_contact_time"], json!(null));
}

#[test]
fn a_replay_waits_for_the_server_and_for_room_and_gives_the_figures_of_an_import() {
    let sandbox = Sandbox::new();
    let row =
        |second: u32| format!("{},GPU-{},{}\n", 1_780_272_000 + second / 2 * 10, second % 2, second % 101);
    sandbox.write(
        "log.csv",
        format!("timestamp,uuid,utilization.gpu\n{}", (0..100_000).map(row).collect::<String>()),
    );
    let address = sandbox.serve().kill();
    let line = format!("collect --server {address} --spool spool --spool-limit-mib 1 --replay log.csv");
    let mut replay = Process::start(sandbox.command(&line).stdout(Stdio::null()));
    eventually("the spool fills", || {
        (read_spool(&sandbox.path("spool"), &mut Batches::new()) >= 5).then_some(())
    });
    let _server = sandbox.serve_at(&address);
    assert!(replay.wait().success());
    assert_eq!(sandbox.ok(&line), "Samples accepted: 0. Already on the server: 100000.\n");
    assert_eq!(
        figures(sandbox.json(&format!("statement --server {address}"))),
        figures(sandbox.json("reconcile log.csv"))
    );
}

#[test]
fn a_faulty_recording_sends_nothing() {
    let sandbox = Sandbox::with_copy("tests/cases/every-credit");
    let server = sandbox.serve();
    let line = format!("collect --server {} --spool spool --replay", server.url);
    sandbox.write("bad.csv", sandbox.read("in/samples.csv") + "g,yesterday,today,5\n");
    assert_says(&sandbox.refusal(&format!("{line} bad.csv")), &["bad.csv:", "\"start\""]);
    assert_says(&sandbox.refusal(&format!("{line} in/gpus.csv")), &["holds facts", "gpuledger import"]);
    assert_eq!(
        sandbox.json(&format!("statement --server {} --period 2026-06", server.url))["fleet"]["method"]["position"],
        "0"
    );
}
