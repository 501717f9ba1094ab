//! Remote-write and backfill. The test with a real Prometheus takes its path from PROMETHEUS.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use gpuledger_api::clock;
use prost::Message;
use rust_decimal::Decimal;

use crate::guarded::ledger_with_tokens;
use crate::support::{Process, Sandbox, Server, assert_says, eventually, fleet_hours};

const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);
const VERSION_1: &str = "application/x-protobuf";

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(btree_map = "string, string", tag = "1")]
    labels: std::collections::BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    points: Vec<Point>,
}

#[derive(Message)]
struct Point {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    time_ms: i64,
}

/// Points are minutes into June, and percent.
fn packed(gpu: &str, pods: &[(&str, &[(i64, f64)])]) -> Vec<u8> {
    let series = |(pod, points): &(&str, &[(i64, f64)])| TimeSeries {
        labels: [("__name__", "DCGM_FI_DEV_GPU_UTIL"), ("UUID", gpu), ("pod", pod)]
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        points: points
            .iter()
            .map(|&(minute, value)| Point { value, time_ms: 1_780_272_000_000 + minute * 60_000 })
            .collect(),
    };
    snap::raw::Encoder::new()
        .compress_vec(&WriteRequest { series: pods.iter().map(series).collect() }.encode_to_vec())
        .unwrap()
}

fn send(server: &Server, secret: &str, media_type: &str, body: &[u8]) -> u16 {
    let (mut socket, mut answer) =
        (TcpStream::connect(server.url.trim_start_matches("http://")).unwrap(), String::new());
    let head = format!(
        "POST /api/v1/write HTTP/1.1\nHost: localhost\nConnection: close\nAuthorization: Bearer {}\nContent-Type: {media_type}\nContent-Encoding: snappy\nContent-Length: {}\n\n",
        secret.trim(),
        body.len()
    );
    socket.write_all(&[head.replace('\n', "\r\n").as_bytes(), body].concat()).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer[9..12].parse().unwrap()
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
#[ignore = "needs a Prometheus"]
fn a_real_prometheus_writes_through_an_outage_of_the_server_and_backfills_the_same() {
    let (sandbox, began) = (Sandbox::new(), clock::now());
    let exporter = TcpListener::bind("127.0.0.1:0").unwrap();
    let (target, address) =
        (exporter.local_addr().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    std::thread::spawn(move || {
        let body = ["a", "b"]
            .map(|pod| format!("DCGM_FI_DEV_GPU_UTIL{{UUID=\"GPU-a\",Hostname=\"n\",pod=\"{pod}\"}} 75\n"))
            .concat();
        for mut socket in exporter.incoming().flatten() {
            let head = format!(
                "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nConnection: close\r\nContent-Length: {}",
                body.len()
            );
            let _ = socket.read(&mut [0; 4096]).and_then(|_| write!(socket, "{head}\r\n\r\n{body}"));
        }
    });
    let mut server = sandbox.serve();
    let scrape = format!(
        "scrape_configs: [{{job_name: dcgm, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"
    );
    sandbox.write("config.yml", format!("{scrape}\nremote_write: [{{url: '{}/api/v1/write', queue_config: {{batch_send_deadline: 200ms}}}}]", server.url));
    // By default it listens on every address.
    let flags =
        ["--config.file=config.yml", "--storage.tsdb.path=tsdb", &format!("--web.listen-address={address}")];
    let _prometheus = Process::start(
        Command::new(std::env::var("PROMETHEUS").unwrap()).args(flags).current_dir(sandbox.path("")),
    );
    let hours = |place: &str| {
        let report = sandbox.json(&format!("statement {place}"));
        report["fleet"]
            .is_object()
            .then(|| fleet_hours(&report).map(|it| it.parse::<Decimal>().unwrap() * Decimal::from(3600)))
    };
    let await_active = |server: &Server, seconds: i64| {
        eventually("samples arrive", || {
            hours(&format!("--server {}", server.url)).filter(|it| it[0] >= seconds.into())
        })
    };
    await_active(&server, 2);
    let url = server.kill();
    std::thread::sleep(std::time::Duration::from_secs(5));
    server = sandbox.serve_at(url.trim_start_matches("http://"));
    let written = await_active(&server, 8);
    let backfill = format!("import --data other --prometheus {address} --from {began} --to {}", clock::now());
    sandbox.ok(&backfill);
    for ([active, idle, unobserved], lost_max) in [(written, 2), (hours("--data other").unwrap(), 0)] {
        assert!(
            (active - idle * Decimal::from(3)).abs() < Decimal::new(2, 2) && active >= 7.into(),
            "{active} {idle}"
        );
        assert!(unobserved <= lost_max.into(), "{unobserved}");
    }
    assert_says(&sandbox.refusal(&format!("{backfill} --match job=\"none\"")), &["no series"]);
    assert_says(&sandbox.refusal(&format!("{backfill} --match job")), &["parse error"]);
}
