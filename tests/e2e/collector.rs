//! Collector, server and client as separate processes, with NVML played by the test double.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;

use gpuledger_api::v1;
use gpuledger_core::{Span, Telemetry};
use gpuledger_frames::{Reader, numbered_files, numbered_path};
use gpuledger_ledger::{AsOf, Ledger, Options};
use prost::Message;
use serde_json::json;

use crate::support::{Process, Sandbox, assert_says, eventually, figures};
use crate::worlds::name;

/// The third reads an impossible value, so each of its samples is counted one by one as invalid.
const GPUS: &str = "GPU-a,NVIDIA H100 80GB HBM3,75,1024,300\nGPU-b,NVIDIA H100 80GB HBM3,25,!3,!3\n\
                    GPU-c,NVIDIA H100 80GB HBM3,2619,1,1\n";

fn double() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libnvml_double.so")
}

fn collect(sandbox: &Sandbox, url: &str, report_every: &str) -> Process {
    sandbox.write("gpus", GPUS);
    let flags = format!("--spool spool --node n1 --poll-every 10ms --report-every {report_every}");
    let mut command = sandbox.command(&format!("collect --server {url} {flags} --nvml-lib"));
    Process::start(command.arg(double()).env(nvml_double::SCRIPT_VARIABLE, sandbox.path("gpus")))
}

/// Gathers what is in the spool now, by stream and sequence.
fn read_spool(sandbox: &Sandbox, batches: &mut BTreeMap<(String, i64), v1::SampleBatch>) -> usize {
    let folder = sandbox.path("spool");
    for number in numbered_files(&folder, "spool").unwrap_or_default() {
        let Ok(mut reader) = Reader::open(&numbered_path(&folder, number, "spool"), *b"GLSPOOL1") else {
            continue;
        };
        while let Ok(Some(frame)) = reader.next_frame() {
            let batch = v1::StreamSamplesRequest::decode(frame.payload.as_slice()).unwrap().batch.unwrap();
            batches.insert((batch.stream_id.clone(), batch.sequence), batch);
        }
    }
    batches.len()
}

fn position(sandbox: &Sandbox, url: &str) -> i64 {
    name(
        sandbox.json(&format!("statement --server {url} --period 2020-01"))["fleet"]["method"]["position"]
            .as_str()
            .unwrap(),
    )
}

#[test]
fn each_sample_is_there_once_after_the_server_and_the_collector_are_killed() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let url = server.url.clone();
    let collector = collect(&sandbox, &url, "20ms");
    let mut made = BTreeMap::new();
    for _ in 0..3 {
        let start = position(&sandbox, &url);
        eventually("batches arrive", || (position(&sandbox, &url) > start + 5).then_some(()));
        let address = server.kill();
        let count = read_spool(&sandbox, &mut made);
        eventually("batches wait", || (read_spool(&sandbox, &mut made) > count + 5).then_some(()));
        server = sandbox.serve_at(&address);
    }
    // The spool then holds all that was ever made, answered or not, and an empty replay drains it.
    drop(collector);
    read_spool(&sandbox, &mut made);
    sandbox.write("none.csv", "gpu,start,end,utilization\n");
    let report = sandbox.ok(&format!("collect --server {url} --spool spool --replay none.csv"));
    assert!(!report.contains("Already on the server: 0."), "{report}");
    assert_eq!(read_spool(&sandbox, &mut BTreeMap::new()), 0);

    let samples = |gpu: &str| -> Vec<v1::Sample> {
        let series = made.values().flat_map(|batch| &batch.series).filter(|series| series.gpu == gpu);
        series.flat_map(|series| series.samples.clone()).collect()
    };
    let fleet = &sandbox.json(&format!("statement --server {url}"))["fleet"];
    assert_eq!(fleet["models"][0]["model"], "H100");
    assert_eq!(fleet["utilization"]["technical"]["value"], "0.500000");
    let invalid =
        fleet["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "invalid_samples").unwrap();
    assert_eq!(
        (&invalid["count"], &invalid["subjects"]),
        (&json!(samples("GPU-c").len().to_string()), &json!(["GPU-c"]))
    );
    // One position for the registrations, and one for each batch.
    assert_eq!(position(&sandbox, &url), 1 + made.len() as i64);

    server.kill();
    let ledger = Ledger::open(&sandbox.path("ledger"), Options::default()).unwrap();
    let snapshot = ledger.snapshot(AsOf::default(), gpuledger_api::clock::now()).unwrap();
    let [a, b] = ["GPU-a", "GPU-b"].map(|gpu| snapshot.totals(&name(gpu), &[Span::ALWAYS]).unwrap()[0]);
    let length: i64 = samples("GPU-a").iter().map(|sample| sample.duration_ms).sum();
    assert_eq!((a.utilization.covered, a.utilization.sum), (length, i128::from(length) * 7500));
    assert_eq!(a.energy.sum, samples("GPU-a").iter().map(|it| i128::from(it.energy_joules.unwrap())).sum());
    assert_eq!(
        (a.memory_peak_mib, b.memory_peak_mib, b.energy.covered, b.utilization.covered),
        (1024, 0, 0, length)
    );
}

#[test]
fn sigterm_sends_the_sample_that_was_still_open() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut collector = collect(&sandbox, &server.url, "1h");
    eventually("the GPUs are registered", || (position(&sandbox, &server.url) == 2).then_some(()));
    let technical = || {
        sandbox.json(&format!("statement --server {}", server.url))["fleet"]["utilization"]["technical"]
            .take()
    };
    assert_eq!(technical()["value"], json!(null));
    assert!(collector.terminate().success());
    assert_eq!(technical()["value"], "0.500000");
    assert_eq!(read_spool(&sandbox, &mut BTreeMap::new()), 0);
}

#[test]
fn sigterm_with_no_server_ends_and_keeps_the_spool() {
    let sandbox = Sandbox::new();
    let address = sandbox.serve().kill();
    let mut collector = collect(&sandbox, &address, "20ms");
    let count =
        eventually("batches wait", || Some(read_spool(&sandbox, &mut BTreeMap::new())).filter(|it| *it > 2));
    assert!(collector.terminate().success());
    assert!(read_spool(&sandbox, &mut BTreeMap::new()) > count);
}

#[test]
fn a_missing_driver_is_said_plainly() {
    let sandbox = Sandbox::new();
    let line = "collect --server 127.0.0.1:1 --spool spool --nvml-lib";
    assert_says(
        &sandbox.refusal(&format!("{line} ./absent.so")),
        &["./absent.so cannot be loaded", "--nvml-lib"],
    );
    std::fs::copy(double(), sandbox.path("double.so")).unwrap();
    assert_says(&sandbox.refusal(&format!("{line} ./double.so")), &["driver is installed but not running"]);
    assert!(!sandbox.path("spool").exists());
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
    eventually("the spool fills", || (read_spool(&sandbox, &mut BTreeMap::new()) >= 5).then_some(()));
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
    assert_eq!(position(&sandbox, &server.url), 0);
}
