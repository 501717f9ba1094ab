//! Checks the collector against `nvidia-smi` on a real GPU. Start some load, then run
//! `cargo test --workspace -- --ignored --nocapture real_gpu`.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use rust_decimal::Decimal;

use crate::node::{Node, at};
use crate::support::{Process, succeed};
use gpuledger_testkit::worlds::name;

const LENGTH: Duration = Duration::from_secs(30);

#[test]
#[ignore = "needs an NVIDIA GPU without MIG, under load"]
fn the_collector_agrees_with_nvidia_smi() {
    let node = Node::new("");
    let log = std::fs::File::create(node.sandbox.path("smi.csv")).unwrap();
    let query =
        ["--query-gpu=timestamp,uuid,name,utilization.gpu,memory.used", "--format=csv", "-lms", "200"];
    let mut smi = Process::start(Command::new("nvidia-smi").args(query).env("TZ", "UTC").stdout(log));
    let mut collector =
        Process::start(&mut node.sandbox.command(&format!("collect --server {} --spool spool", node.url)));
    std::thread::sleep(LENGTH);
    assert!(collector.terminate().success());
    smi.terminate();

    let listed = succeed(Command::new("nvidia-smi").args(["--query-gpu=uuid", "--format=csv,noheader"]));
    let found: BTreeSet<String> = node.facts("registration").iter().map(|it| at(it, "/gpu")).collect();
    assert_eq!(found, listed.lines().map(str::to_owned).collect());
    assert_eq!(node.facts("incident"), [""; 0]);
    let fleets = [node.ask("statement"), node.sandbox.json("reconcile smi.csv")];
    let figure = |pointer: &str| fleets.each_ref().map(|it| name::<Decimal>(at(&it["fleet"], pointer)));
    let ([ours, theirs], [our_peak, their_peak]) =
        (figure("/utilization/technical/value"), figure("/readings/memory_peak_mib"));
    println!(
        "utilization: {ours}, and by nvidia-smi {theirs}; peak MiB: {our_peak} and {their_peak}\n{}",
        node.text("nodes")
    );
    assert!(theirs > name("0.05"), "the GPUs are idle, which would prove nothing");
    assert!((ours - theirs).abs() < name("0.05"));
    assert!((our_peak - their_peak).abs() <= their_peak / Decimal::TEN + Decimal::ONE_THOUSAND);
    assert!(name::<Decimal>(at(&fleets[0], "/fleet/utilization/coverage/value")) > name("0.8"));
}
