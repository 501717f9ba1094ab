//! What remote-write answers, and what it keeps.

use std::ops::Range;
use std::process::Stdio;

use gpuledger_api::clock;
use gpuledger_core::{DAY, MINUTE};
use prost::Message;

use super::wire::{
    JUNE_MS, Point, Scraped, TimeSeries, VERSION_1, WriteRequest, as_answer, as_request, labels, send,
};
use crate::guarded::ledger_with_tokens;
use crate::support::{Sandbox, Server, assert_says, fleet_hours};

const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

/// Points are minutes into June, and percent.
fn packed(gpu: &str, pods: &[(&str, &[(i64, f64)])]) -> Vec<u8> {
    let series = |(pod, points): &(&str, &[(i64, f64)])| TimeSeries {
        labels: labels(&[("__name__", "DCGM_FI_DEV_GPU_UTIL"), ("UUID", gpu), ("pod", pod)]),
        points: points
            .iter()
            .map(|&(minute, value)| Point { value, time_ms: JUNE_MS + minute * MINUTE })
            .collect(),
    };
    snap::raw::Encoder::new()
        .compress_vec(&WriteRequest { series: pods.iter().map(series).collect() }.encode_to_vec())
        .unwrap()
}

/// A point a minute.
fn minutes(name: &str, range: Range<i64>, value: f64) -> Vec<Scraped> {
    let labels = labels(&[("__name__", name), ("UUID", "GPU-a"), ("Hostname", "n")]);
    range
        .map(|minute| Scraped { labels: labels.clone(), time_ms: JUNE_MS + minute * MINUTE, value })
        .collect()
}

#[test]
fn remote_write_answers_as_its_specification_says_and_counts_a_point_once() {
    let sandbox = ledger_with_tokens();
    let (server, own) = (sandbox.serve(), "node-1-gpu-0");
    let status = |role: &str, body: &[u8]| send(&server, &sandbox.read(role), VERSION_1, body);
    let first = packed(own, &[("a", &[(0, 50.0), (3, 50.0), (6, STALE)]), ("b", &[(3, 50.0), (6, 100.0)])]);
    let roles = ["billing", "auditor", "customer", "collector", "collector", "operator", "admin"];
    assert_eq!(roles.map(|role| status(role, &first)), [403, 403, 403, 204, 204, 204, 204]);
    assert_eq!(status("collector", &packed(own, &[("b", &[(9, STALE), (60, 50.0)])])), 204);
    assert_eq!(status("collector", &packed("node-2-gpu-0", &[("a", &[(0, 1.0), (1, 1.0)])])), 403);
    assert_eq!(
        [
            status("admin", b"\x05junk"),
            status("admin", b"\xff\xff\xff\x7f"),
            status("admin", &packed("", &[("a", &[])]))
        ],
        [400, 413, 400]
    );
    assert_eq!(send(&server, "glt_0_0", VERSION_1, &first), 401);
    assert_eq!(
        send(
            &server,
            &sandbox.read("admin"),
            "application/x-protobuf;proto=io.prometheus.write.v2.Request",
            &first
        ),
        415
    );
    server.kill();
    assert_eq!(fleet_hours(&sandbox.json("statement --data ledger --period 2026-06"))[..2], ["0.1", "0.05"]);
}

#[test]
fn a_point_from_the_future_is_refused_and_recorded_and_silences_nothing() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut future = minutes("DCGM_FI_DEV_GPU_UTIL", 0..1, 100.0);
    future[0].time_ms = clock::now().millis() + 400 * DAY;
    assert_eq!(send(&server, "", VERSION_1, &as_request(&future)), 400);
    assert_eq!(send(&server, "", VERSION_1, &as_request(&minutes("DCGM_FI_DEV_GPU_UTIL", 1..61, 50.0))), 204);
    server.kill();
    assert_eq!(fleet_hours(&sandbox.json("statement --data ledger --period 2026-06"))[..2], ["0.5", "0.5"]);
    assert_says(&sandbox.ok("facts caveats --data ledger"), &["refused_points"]);
}

#[test]
fn a_gpu_s_first_xid_opens_an_incident() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    for minute in 1..20 {
        let mut points = minutes("DCGM_FI_DEV_GPU_UTIL_RATIO", minute..minute + 1, 0.5);
        points.extend(minutes("DCGM_FI_DEV_XID_ERROR", minute.max(10)..minute + 1, 79.0));
        assert_eq!(send(&server, "", VERSION_1, &as_request(&points)), 204);
    }
    server.kill();
    let incidents = sandbox.json("facts incidents --data ledger")["versions"].take();
    assert_eq!(incidents.as_array().unwrap().len(), 1);
    assert_says(&incidents.to_string(), &["Xid 79", "2026-06-01T00:10:00Z"]);
}

/// An idle GPU or instance, with more labels.
fn labelled(range: Range<i64>, more: &[(&str, &str)]) -> Vec<Scraped> {
    let mut points = minutes("DCGM_FI_PROF_GR_ENGINE_ACTIVE", range, 0.0);
    points.iter_mut().for_each(|point| point.labels.extend(labels(more)));
    points
}

const POD: [(&str, &str); 2] = [("namespace", "lab"), ("pod", "p")];
const NEXT_POD: [(&str, &str); 2] = [("namespace", "other"), ("pod", "q")];
const SLICE: [(&str, &str); 2] = [("GPU_I_ID", "1"), ("GPU_I_PROFILE", "1g.10gb")];

fn serve_pods(sandbox: &Sandbox, flags: &str) -> Server {
    Server::start(
        &mut sandbox.command(&format!("serve --data ledger --listen 127.0.0.1:0 {flags}")),
        Stdio::null(),
    )
}

/// Its pod has been there for an hour, and still is.
fn with_open_pod(more: &[(&str, &str)]) -> (Sandbox, Server) {
    let sandbox = Sandbox::new();
    sandbox.write("terms.toml", "[[contract]]\nid='c'\nstart=2026-06-01\naccounts=['lab']");
    sandbox.ok("import --data ledger terms.toml");
    let server = serve_pods(&sandbox, "--pods");
    assert_eq!(send(&server, "", VERSION_1, &as_request(&labelled(1..61, &[&POD, more].concat()))), 204);
    (sandbox, server)
}

fn allocated(sandbox: &Sandbox, server: &Server) -> serde_json::Value {
    sandbox.json(&format!("statement --period 2026-06 --server {}", server.url))["statements"][0]["hours"]["allocated"].take()
}

#[test]
fn a_pod_ends_after_a_restart_though_its_device_never_comes_back() {
    let cases: [(&[_], &[_], _, _); 3] = [
        (&[], &SLICE, "--pods", "1.000000"),
        (&SLICE, &[], "--pods", "0.142857"),
        (&[], &[], "", "1.000000"),
    ];
    for (before, after, flags, hours) in cases {
        let (sandbox, server) = with_open_pod(before);
        server.kill();
        let server = serve_pods(&sandbox, flags);
        assert_eq!(send(&server, "", VERSION_1, &as_request(&labelled(61..80, after))), 204);
        assert_eq!(allocated(&sandbox, &server), hours, "{before:?} {after:?} {flags}");
    }
}

#[test]
fn a_backfill_of_an_outage_decides_when_an_open_pod_left() {
    for (pod_minutes, hours) in [(0, "1.000000"), (60, "2.000000"), (540, "10.000000")] {
        for restarts in [true, false] {
            let (sandbox, mut server) = with_open_pod(&[]);
            let gap =
                [labelled(61..61 + pod_minutes, &POD), labelled(61 + pod_minutes..601, &NEXT_POD)].concat();
            sandbox.write("gap.json", as_answer(&gap).to_string());
            sandbox.ok(&format!("import gap.json --pods --server {}", server.url));
            if restarts {
                server.kill();
                server = serve_pods(&sandbox, "--pods");
            }
            assert_eq!(send(&server, "", VERSION_1, &as_request(&labelled(601..620, &[]))), 204);
            assert_eq!(allocated(&sandbox, &server), hours, "{pod_minutes} {restarts}");
        }
    }
}

#[test]
fn a_replica_that_lags_across_a_restart_adds_nothing() {
    let (sandbox, server) = with_open_pod(&[]);
    let next = [labelled(61..121, &NEXT_POD), labelled(121..140, &[])].concat();
    assert_eq!(send(&server, "", VERSION_1, &as_request(&next)), 204);
    server.kill();
    let server = serve_pods(&sandbox, "--pods");
    for points in [labelled(1..61, &POD), next] {
        assert_eq!(send(&server, "", VERSION_1, &as_request(&points)), 204);
    }
    assert_eq!(allocated(&sandbox, &server), "1.000000");
}
