//! Logs, `/metrics`, and what really arrives at an OTLP receiver.

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::Uri;
use gpuledger_api::clock;
use gpuledger_core::{HOUR, MINUTE};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric, number_data_point};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};
use tonic::transport::server::TcpIncoming;

use crate::guarded::{ROLES, ledger_with_tokens};
use crate::support::{Sandbox, Server, assert_says, eventually, in_project, succeed};

/// Each span is with its resource, as that prints.
#[derive(Default)]
struct Received {
    spans: Vec<(String, Span)>,
    metrics: Vec<Metric>,
}

/// Over HTTP or gRPC, which has five bytes before the message and a status after it.
async fn receive(
    State(received): State<Arc<Mutex<Received>>>,
    uri: Uri,
    body: Bytes,
) -> axum::response::Response {
    let (is_grpc, mut received) = (uri.path().ends_with("/Export"), received.lock().unwrap());
    let message = &body[if is_grpc { 5 } else { 0 }..];
    if uri.path().contains("trace") {
        for of in ExportTraceServiceRequest::decode(message).unwrap().resource_spans {
            received.spans.extend(
                of.scope_spans
                    .into_iter()
                    .flat_map(|it| it.spans)
                    .map(|it| (format!("{:?}", of.resource), it)),
            );
        }
    } else {
        let all = ExportMetricsServiceRequest::decode(message).unwrap().resource_metrics;
        received.metrics.extend(all.into_iter().flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics));
    }
    let answer = axum::response::Response::builder()
        .header("content-type", "application/grpc")
        .header("grpc-status", "0");
    answer.body(axum::body::Body::from(vec![0; if is_grpc { 5 } else { 0 }])).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_trace_runs_from_the_collector_to_the_disk_and_metrics_arrive_over_either_protocol() {
    for protocol in ["grpc", "http/protobuf"] {
        let (received, incoming) = (
            Arc::new(Mutex::new(Received::default())),
            TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap(),
        );
        let (endpoint, routes) = (
            format!("http://{}", incoming.local_addr().unwrap()),
            axum::Router::new().fallback(receive).with_state(received.clone()),
        );
        tokio::spawn(
            tonic::transport::Server::builder()
                .accept_http1(true)
                .add_routes(routes.into())
                .serve_with_incoming(incoming),
        );
        let sandbox = Sandbox::new();
        let traced = |line: &str| -> Command {
            let mut command = sandbox.command(line);
            command
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
                .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
            command
        };
        sandbox.write(
            "samples.csv",
            "gpu,start,end,utilization\ng,2026-06-01,2026-06-02,50\ng,2026-06-02,2026-06-03,60\n",
        );
        let mut server = Server::start(
            &mut traced("serve --data ledger --listen 127.0.0.1:0 --log-format json"),
            File::create(sandbox.path("log")).unwrap(),
        );
        let replay = format!("collect --server {} --spool spool --replay samples.csv", server.url);
        succeed(&mut traced(&replay));
        succeed(traced(&replay).env("OTEL_SDK_DISABLED", "true"));
        let head = format!(
            "POST /v1/GetCaller HTTP/1.1\nHost: localhost\nContent-Type: application/json\nTraceparent: 00-{}-{}-01",
            "ab".repeat(16),
            "cd".repeat(8)
        );
        assert_eq!(server.http(&head, "{}").0, 200);
        assert!(server.process.terminate().success());

        let log: Vec<Value> =
            sandbox.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(
            Vec::from_iter(log.iter().map(|it| &it["message"])),
            [&json!("opened the ledger"), &json!("stopped")]
        );
        let Received { spans, metrics } = &*received.lock().unwrap();
        let named = |name: &'static str| spans.iter().filter(move |it| it.1.name == name);
        let [(collector, deliver)] = &Vec::from_iter(named("deliver"))[..] else {
            panic!("{protocol}: {spans:?}")
        };
        let (host, ingest) = named("ingest").find(|it| it.1.parent_span_id == deliver.span_id).unwrap();
        let (_, sync) = named("sync").find(|it| it.1.parent_span_id == ingest.span_id).unwrap();
        assert!(sync.trace_id == deliver.trace_id && sync.end_time_unix_nano <= deliver.end_time_unix_nano);
        assert!(collector.contains("gpuledger-collector") && host.contains("gpuledger-server"));
        assert_eq!(named("GetCaller").next().unwrap().1.trace_id, [0xab; 16]);
        let samples = metrics.iter().rfind(|it| it.name == "gpuledger.ingest.samples").unwrap();
        let Some(metric::Data::Sum(sum)) = &samples.data else { panic!("{samples:?}") };
        let accepted =
            sum.data_points.iter().find(|it| format!("{:?}", it.attributes).contains("accepted")).unwrap();
        assert_eq!(accepted.value, Some(number_data_point::Value::AsInt(2)));
    }
}

#[test]
fn the_metrics_page_has_all_that_the_alerts_and_the_dashboard_ask_for() {
    let (sandbox, now) = (ledger_with_tokens(), clock::now());
    for days in [13, 15] {
        sandbox.ok(&format!("token create --data ledger --name brief --role auditor --expires {days}d"));
    }
    let recent = |gpu: usize| format!("node-1-gpu-{gpu},{},{},50\n", now + -HOUR, now + 10 * MINUTE);
    sandbox.write(
        "samples.csv",
        "gpu,start,end,utilization\n".to_owned() + &(0..7).map(recent).collect::<String>(),
    );
    let endpoint = crate::mocks::serve_http(|_| (200, String::new()));
    crate::webhooks::configure(&sandbox, &crate::webhooks::entry("billing", &format!("http://{endpoint}/")));
    let server = Server::start(
        &mut sandbox
            .command("serve --data ledger --listen 127.0.0.1:0 --backup-to backups --webhooks hooks.toml"),
        std::process::Stdio::null(),
    );
    sandbox.ok(&format!("collect --spool spool --replay samples.csv {}", server.flags("operator")));
    let status = json!({ "node": "node-1", "run_id": "r", "backlog_bytes": 1234, "send_time": clock::now().to_string() });
    assert_eq!(server.post("ReportStatus", &sandbox.read("collector"), &json!({ "status": status })).0, 200);
    let get = |role: &str| {
        server.http_text(
            &format!("GET /metrics HTTP/1.0\nAuthorization: Bearer {}", sandbox.read(role).trim()),
            "",
        )
    };
    assert_eq!(server.http_text("GET /metrics HTTP/1.0", "").0, 401);
    for role in ROLES {
        assert_eq!(
            get(role).0,
            if ["monitor", "operator", "auditor", "admin"].contains(&role) { 200 } else { 403 },
            "{role}"
        );
    }
    let page = eventually("a backup is done", || {
        Some(get("monitor").1).filter(|it| {
            it.contains("gpuledger_backup_failures_total 0") && it.contains("gpuledger_events_search")
        })
    });
    let parts = [
        "gpuledger_ingest_samples_total{outcome=\"accepted\"} 7 ",
        "gpuledger_collectors{state=\"reporting\"} 1 ",
        "gpuledger_backlog_bytes 1234 ",
        // Seven of the 28 GPUs.
        "gpuledger_coverage_ratio 0.25 ",
        "gpuledger_damaged 0 ",
        "gpuledger_held 0 ",
    ];
    assert_says(&page, &parts);
    assert!(page.lines().any(|line| line == "gpuledger_tokens_expiring 1"));
    assert!(!page.contains("node-1") && !page.contains("gpuledger_backup_timestamp_seconds 0"));
    let asked = ["deploy/prometheus/alerts.yml", "deploy/grafana/gpuledger.json"]
        .map(|it| std::fs::read_to_string(in_project(it)).unwrap())
        .concat();
    let names: BTreeSet<&str> = asked
        .split(|it: char| !it.is_ascii_lowercase() && it != '_')
        // .ci/deploy-shared looks for the metrics of a shared ledger.
        .filter(|it| it.starts_with("gpuledger_") && !it.starts_with("gpuledger_shared_"))
        .collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(page.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "{name}");
    }
}
