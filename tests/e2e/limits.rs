//! Callers that send too much, or the absurd, or stall, are refused or held within bounds, and others go on.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, HOUR};
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tonic::{Code, Status};
use tower::ServiceExt;

use crate::support::{Client, Sandbox, Server, assert_says};

fn request(stream: &str, sequence: i64, samples: Vec<v1::Sample>) -> v1::StreamSamplesRequest {
    let series = vec![v1::Series { gpu: format!("gpu-{stream}"), samples, ..Default::default() }];
    let batch = v1::SampleBatch {
        stream_id: stream.to_owned(),
        sequence,
        series,
        census: None,
        caveats: Vec::new(),
        partial_census: None,
    };
    v1::StreamSamplesRequest { batch: Some(batch), ..Default::default() }
}

fn sample(start_time_ms: i64, duration_ms: i64) -> v1::Sample {
    v1::Sample { start_time_ms, duration_ms, utilization_basis_points: Some(5000), ..Default::default() }
}

async fn answer(
    client: &mut Client,
    request: v1::StreamSamplesRequest,
) -> Result<v1::StreamSamplesResponse, Status> {
    client.stream_samples(tokio_stream::once(request)).await?.into_inner().next().await.unwrap()
}

/// Announces a message of `length` bytes, sends `bytes` and then nothing, and gives the call's end.
async fn stall(
    server: &Server,
    method: &str,
    length: u32,
    bytes: usize,
) -> impl Future<Output = Status> + use<> {
    let begun = [&[0][..], &length.to_be_bytes(), &vec![0; bytes]].concat();
    let body = Body::from_stream(
        tokio_stream::once(Ok::<Bytes, Infallible>(begun.into())).chain(tokio_stream::pending()),
    );
    let request = axum::http::Request::post(format!("{}/gpuledger.v1.LedgerService/{method}", server.url))
        .header("content-type", "application/grpc")
        .body(tonic::body::Body::new(body));
    let call = tokio::spawn(server.channel().await.oneshot(request.unwrap()));
    async {
        let (head, body) = call.await.unwrap().unwrap().into_parts();
        match Status::from_header_map(&head.headers) {
            Some(status) => status,
            None => Status::from_header_map(body.collect().await.unwrap().trailers().unwrap()).unwrap(),
        }
    }
}

/// Announces a body of `length` bytes, sends `bytes` and then nothing, and gives the answer's status.
async fn post(server: &Server, path: &str, length: usize, bytes: Vec<u8>) -> u16 {
    let kind = if path.starts_with("/v1") { "application/json" } else { "application/x-protobuf" };
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: {kind}\r\ncontent-encoding: snappy\r\n\
         content-length: {length}\r\n\r\n"
    );
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(&[head.as_bytes(), &bytes].concat()).await.unwrap();
    let mut line = [0; 12];
    socket.read_exact(&mut line).await.unwrap();
    str::from_utf8(&line[9..]).unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_body_over_http_is_bounded_in_length_parts_and_time() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let empty_series = snap::raw::Encoder::new().compress_vec(&[0x0a, 0].repeat(400_001)).unwrap();
    let statuses = tokio::join!(
        post(&server, "/v1/WriteFacts", (16 << 20) + 1, Vec::new()),
        post(&server, "/api/v1/write", (16 << 20) + 1, Vec::new()),
        post(&server, "/api/v1/write", empty_series.len(), empty_series.clone()),
        post(&server, "/v1/WriteFacts", 16 << 20, vec![b' '; 100_000]),
        post(&server, "/api/v1/write", 16 << 20, vec![0; 100_000]),
        post(&server, "/v1/ListCollectors", 100_002, [&b"{}"[..], &[b' '; 100_000]].concat()),
    );
    assert_eq!(statuses, (400, 413, 413, 504, 504, 200));
}

#[tokio::test]
async fn what_is_past_a_limit_is_refused_by_name_and_the_stream_goes_on_where_it_can() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let (mut client, now) = (server.client().await, clock::now().millis());
    for (samples, problem) in [
        (vec![sample(now + 2 * DAY, 1)], "a day ahead of the server's clock"),
        (vec![sample(i64::MAX, i64::MAX)], "longer than 366 days"),
        (vec![sample(0, now)], "longer than 366 days"),
        (vec![sample(i64::MIN, 1)], "outside the years"),
        (vec![sample(now, -1)], "covers no time"),
        (vec![sample(now, 1); 100_001], "at most 100000 samples"),
    ] {
        let refused = answer(&mut client, request("a", 0, samples)).await.unwrap();
        assert_eq!(refused.outcome(), v1::BatchOutcome::Invalid);
        assert_says(&refused.message, &[problem]);
    }
    let empty_parts = answer(&mut client, request("a", 0, vec![v1::Sample::default(); 400_001])).await;
    let changes = vec![v1::FactChange::default(); 400_001];
    let empty_changes = client.write_facts(v1::WriteFactsRequest { changes, ..Default::default() }).await;
    for status in [empty_parts.unwrap_err(), empty_changes.unwrap_err()] {
        assert_eq!(status.code(), Code::InvalidArgument);
        assert_says(status.message(), &["over 400000 parts", "split it"]);
    }
    for method in ["StreamSamples", "WriteFacts", "Import"] {
        let status = stall(&server, method, u32::MAX, 0).await.await;
        assert_eq!(status.code(), Code::OutOfRange, "{method}");
        assert_says(status.message(), &["the limit is 16777216"]);
    }
    let stored = answer(&mut client, request("a", 0, vec![sample(now, HOUR)])).await.unwrap();
    assert_eq!((stored.outcome(), stored.position), (v1::BatchOutcome::Accepted, 2));
}

#[tokio::test]
async fn senders_that_stall_or_never_read_are_held_back_while_a_whole_fleet_catches_up() {
    const NODE_COUNT: i64 = 200;
    const BATCH_COUNT: i64 = 40;
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    // Between them they take all the room for large messages.
    let stalled = [
        stall(&server, "StreamSamples", 16 << 20, 100_000).await,
        stall(&server, "WriteFacts", 16 << 20, 100_000).await,
    ];
    // It would send for ever, and takes in one byte of answer.
    let deaf =
        tonic::transport::Channel::from_shared(server.url.clone()).unwrap().initial_stream_window_size(1);
    let endless = tokio_stream::iter((0..).map(|it| request("noisy", it, vec![sample(it, 1)])));
    let _unread = Client::new(deaf.connect().await.unwrap()).stream_samples(endless).await.unwrap();
    let mut fleet = JoinSet::new();
    for node in 0..NODE_COUNT {
        let backlog =
            (0..BATCH_COUNT).map(move |it| request(&node.to_string(), it, vec![sample(it * HOUR, HOUR)]));
        let mut client = server.client().await;
        fleet.spawn(async move {
            client
                .stream_samples(tokio_stream::iter(backlog))
                .await
                .unwrap()
                .into_inner()
                .collect::<Vec<_>>()
                .await
        });
    }
    let answers = fleet.join_all().await.into_iter().flatten();
    assert_eq!(
        answers.filter(|it| it.as_ref().unwrap().outcome() == v1::BatchOutcome::Accepted).count() as i64,
        NODE_COUNT * BATCH_COUNT
    );
    for call in stalled {
        assert_eq!(call.await.code(), Code::DeadlineExceeded);
    }
    let mut client = server.client().await;
    let large =
        answer(&mut client, request("large", 0, (0..100_000).map(|it| sample(it << 20, 1)).collect())).await;
    assert_eq!(large.unwrap().outcome(), v1::BatchOutcome::Accepted);
    for (sequence, outcome) in [(0, v1::BatchOutcome::Duplicate), (5000, v1::BatchOutcome::Absent)] {
        let probe = v1::StreamSamplesRequest { probe: true, ..request("noisy", sequence, Vec::new()) };
        assert_eq!(answer(&mut client, probe).await.unwrap().outcome(), outcome);
    }
}

#[tokio::test]
async fn a_billing_system_that_never_reads_holds_up_no_close_no_other_reader_and_no_shutdown() {
    let sandbox = Sandbox::new();
    let contract = |it| format!("[[contract]]\nid = 'c{it}'\nstart = 2026-05-01\n");
    sandbox.write("contracts.toml", (0..150).map(contract).collect::<String>());
    sandbox.ok("import contracts.toml --data ledger");
    let mut server = sandbox.serve();
    let deaf =
        tonic::transport::Channel::from_shared(server.url.clone()).unwrap().initial_stream_window_size(1);
    let follow = v1::StreamStatementsRequest { follow: true, ..Default::default() };
    let _unread = Client::new(deaf.connect().await.unwrap()).stream_statements(follow.clone()).await.unwrap();
    let read = server.client().await.stream_statements(follow).await.unwrap().into_inner();
    for period in ["2026-05", "2026-06"] {
        sandbox.ok(&format!("close --period {period} --server {}", server.url));
    }
    let numbers: Vec<i64> = read.take(300).map(|it| it.unwrap().statement.unwrap().number()).collect().await;
    assert_eq!(numbers, Vec::from_iter(1..=300));
    assert!(server.process.terminate().success());
}
