//! GPUs that ail, leave, or belong to another node.

use gpuledger_api::v1;
use gpuledger_core::{DAY, Instant};
use serde_json::Value;

use super::wire::JUNE_MS;
use crate::guarded::ledger_with_tokens;
use crate::node::{H100, Node, QUICK, at};
use crate::support::{Process, assert_says, eventually};

fn node_with(fields: [&str; 2]) -> Node {
    let line = |index: usize| format!("gpu; uuid=GPU-{index}; {H100}; utilization=50; {}\n", fields[index]);
    Node::new(&(line(0) + &line(1)))
}

impl Node {
    fn await_fact(&self, kind: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        eventually(kind, || self.facts(kind).into_iter().find(&is_it))
    }

    fn start(&self, flags: &str) -> Process {
        let collector = self.collect(&format!("{QUICK} {flags}"));
        self.await_fact("registration", |it| it["gpu"] == "GPU-1");
        self.let_pass(3);
        collector
    }
}

#[test]
fn drain_and_reset_is_an_outage_only_once_work_has_left_and_a_flag_turns_it_off() {
    let node = node_with(["recovery=4; memory=9000;", "recovery=1; utilization=0"]);
    let _collector = node.start("--fault-actions 4");
    node.await_caveat("recovery_action", "GPU-0 asked for recovery action 4");
    node.edit("memory=9000;", "memory=9000; utilization=0;");
    node.let_pass(5);
    assert_eq!(node.facts("incident"), [Value::Null; 0]);
    node.edit("memory=9000;", "memory=0;");
    assert_says(
        &at(&node.await_fact("incident", |it| it["gpu"] == "GPU-0"), "/note"),
        &["drained and reset"],
    );
}

#[test]
fn nvlink_s_troubles_are_kept_in_the_ledger_and_an_xid_is_its_own_gpu_s_alone() {
    let node = node_with(["xids=; fabric=1", "xids=; fabric=3"]);
    node.edit("gpu; uuid=GPU-0", "driver; broadcast=1\ngpu; uuid=GPU-0");
    let _collector = node.start("");
    node.edit("xids=; fabric=3", "xids=149,79; fabric=3");
    node.await_caveat("unlisted_xid", "GPU-1 reported Xid 149");
    node.await_caveat("fabric_down", "GPU-0");
    assert_eq!(node.facts("caveat").len(), 2);
    assert_eq!(Vec::from_iter(node.facts("incident").iter().map(|it| at(it, "/gpu"))), ["GPU-1"]);
}

#[test]
fn a_gpu_that_answers_nothing_but_an_unknown_error_is_lost_if_another_answers() {
    let node = node_with(["", "minor=1"]);
    let _collector = node.start("");
    node.edit("minor=1", "all=!999");
    assert_eq!(node.await_fact("incident", |_| true)["gpu"], "GPU-1");
}

#[test]
fn a_replaced_gpu_and_a_destroyed_instance_end() {
    let instance = "mig; uuid=MIG-a; slot=0; instance=1; slices=3; memory=1";
    let node = node_with([&format!("mig=1; memory=1\n{instance}"), ""]);
    let collector = node.start("");
    node.allocate("acme", &["MIG-a", "GPU-1"]);
    node.let_pass(3);
    node.edit(instance, "");
    node.await_fact("instance", |it| it["end_time"].is_string());
    drop(collector);
    node.edit("uuid=GPU-1", "uuid=GPU-2");
    let _collector = node.collect(QUICK);
    node.await_fact("registration", |it| it["gpu"] == "GPU-1" && it["end_time"].is_string());
    let billable = || {
        node.let_pass(10);
        node.ask("statement")["statements"][0]["hours"]["billable"].take()
    };
    let first = billable();
    assert!(first.is_string() && first != "0.000000", "{first}");
    assert_eq!(first, billable());
}

#[test]
fn a_foreign_gpu_is_set_aside_and_holds_up_nothing() {
    let sandbox = ledger_with_tokens();
    let server = sandbox.serve();
    let rows = |gpus: &[&str], day: u8| {
        String::from_iter(gpus.iter().map(|gpu| format!("{gpu},2026-08-0{day},2026-08-0{},100\n", day + 1)))
    };
    let replay = |rows: String| {
        sandbox.write("log.csv", format!("gpu,start,end,utilization\n{rows}"));
        sandbox
            .command(&format!("collect --spool spool --replay log.csv {}", server.flags("collector")))
            .output()
            .unwrap()
    };
    assert!(!replay(rows(&["node-2-gpu-0"], 1)).status.success());
    assert!(sandbox.path("spool/refused").exists());
    assert_says(
        &String::from_utf8_lossy(&replay(rows(&["node-1-gpu-0", "node-2-gpu-1"], 2)).stderr),
        &["sets their samples aside", "node-2-gpu-1"],
    );
    let report = sandbox.json(&format!("statement --period 2026-08 {}", server.flags("admin")));
    assert_eq!(report["fleet"]["hours"]["active"], "24.000000");
    let caveats = sandbox.json(&format!("facts caveats {}", server.flags("admin"))).to_string();
    assert_says(&caveats, &["node-1 reports node-2-gpu-0", "node-1 reports node-2-gpu-1"]);
}

#[tokio::test]
async fn a_node_s_token_cannot_reach_another_s_gpu_by_an_early_date() {
    let sandbox = ledger_with_tokens();
    let server = sandbox.serve();
    let (early, foreign) = (Instant::EPOCH + JUNE_MS + -200 * DAY, "node-2-gpu-0".to_owned());
    let stamp = gpuledger_api::fields::stamp(early);
    let own = v1::Series { gpu: "node-1-gpu-0".to_owned(), ..Default::default() };
    let of_foreign = v1::Series { gpu: foreign.clone(), ..Default::default() };
    let sample = v1::Sample {
        start_time_ms: early.millis(),
        duration_ms: 300 * DAY,
        utilization_basis_points: Some(10_000),
        ..Default::default()
    };
    let fault = v1::HealthReport { time: stamp, fault: "lost".to_owned() };
    let partition = v1::Partition { gpu: foreign.clone(), share: "1/7".to_owned(), profile: "1g".to_owned() };
    let tenant = v1::Tenant {
        gpu: foreign.clone(),
        share: "1".to_owned(),
        namespace: "lab".to_owned(),
        pod: "p".to_owned(),
    };
    let census = v1::Census {
        node: "node-1".to_owned(),
        time: stamp,
        gpus: vec![foreign.clone()],
        tenancy: Some(v1::Tenancy { tenants: vec![tenant] }),
        layouts: None,
    };
    let with =
        |series: v1::Series| v1::SampleBatch { series: vec![own.clone(), series], ..Default::default() };
    let batches = [
        with(v1::Series { samples: vec![sample], ..of_foreign.clone() }),
        with(v1::Series { health: vec![fault], ..of_foreign.clone() }),
        with(v1::Series {
            gpu: "MIG-x".to_owned(),
            partition: Some(partition),
            found_time: stamp,
            ..Default::default()
        }),
        v1::SampleBatch { partial_census: Some(census), series: vec![own.clone()], ..Default::default() },
    ];
    let figures = || {
        crate::support::figures(
            sandbox.json(&format!("statement --period 2026-06 {}", server.flags("admin"))),
        )
    };
    let before = figures();
    let request = |(sequence, batch): (i64, v1::SampleBatch)| v1::StreamSamplesRequest {
        batch: Some(v1::SampleBatch { stream_id: "s".to_owned(), sequence, ..batch }),
        ..Default::default()
    };
    let requests = tokio_stream::iter((0..).zip(batches).map(request));
    let mut client = server.client_with(&sandbox.read("collector")).await;
    let mut answers = client.stream_samples(requests).await.unwrap().into_inner();
    for _ in 0..4 {
        assert_eq!(answers.message().await.unwrap().unwrap().set_aside_gpus, [foreign.as_str()]);
    }
    assert_eq!(figures(), before);
}
