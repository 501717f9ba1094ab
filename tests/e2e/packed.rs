//! Series that travel packed in columns are stored just as if they had not been.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::{self, BatchOutcome};
use gpuledger_core::{Millis, SECOND};
use gpuledger_samples::pack_series;
use gpuledger_testkit::fuzz::each_overwrite;
use gpuledger_testkit::worlds::{Dice, beginning};
use tokio_stream::StreamExt;

use crate::folds::{folded, send, singly};
use crate::support::{Sandbox, assert_says, figures};

const INTERVAL: Millis = 10 * SECOND;
const STATEMENT: &str = "statement --period 2026-02";

fn batches(dice: &mut Dice, count: i64) -> Vec<v1::SampleBatch> {
    let batch = |sequence: i64| {
        let start = beginning() + sequence * INTERVAL;
        let series = ["a", "b"].map(|gpu| v1::Series {
            gpu: gpu.to_owned(),
            node: "n".to_owned(),
            samples: vec![v1::Sample {
                // Some overlap the one before, and some have no reading.
                start_time_ms: start.millis() - dice.below(3),
                duration_ms: INTERVAL,
                utilization_basis_points: (!dice.one_in(50)).then(|| dice.below(10_050) as i32),
                energy_joules: Some(dice.below(7000)),
                ..Default::default()
            }],
            health: vec![v1::HealthReport {
                time: stamp(start),
                fault: if dice.one_in(900) { "Xid 79" } else { "" }.to_owned(),
            }],
            found_time: stamp(beginning()),
            ..Default::default()
        });
        v1::SampleBatch { stream_id: "s".to_owned(), sequence, series: series.into(), ..Default::default() }
    };
    (1..=count).map(batch).collect()
}

/// In folds of `length` batches.
fn packed(batches: &[v1::SampleBatch], length: usize) -> Vec<v1::StreamSamplesRequest> {
    let mut requests = Vec::from_iter(batches.chunks(length).flat_map(folded));
    let all_series = requests.iter_mut().flat_map(|request| &mut request.batch.as_mut().unwrap().series);
    all_series.for_each(pack_series);
    requests
}

#[tokio::test]
async fn packed_folds_give_the_same_figures_and_are_counted_once_through_a_restart() {
    for seed in 0..2 {
        let batches = batches(&mut Dice::new(seed), 1200);
        // Long blocks are stored as they came, and short ones are taken apart.
        let ways = [singly(&batches), packed(&batches, 512), packed(&batches, 100)];
        let mut outcomes = Vec::new();
        for first in &ways {
            let sandbox = Sandbox::new();
            let server = sandbox.serve();
            assert!(
                send(&server, first.clone()).await.iter().all(|it| it.outcome() == BatchOutcome::Accepted)
            );
            server.kill();

            let server = sandbox.serve();
            for again in &ways {
                let answers = send(&server, again.clone()).await;
                assert!(answers.iter().all(|answer| answer.outcome() == BatchOutcome::Duplicate));
            }
            server.kill();
            let logged = figures(sandbox.json(&format!("{STATEMENT} --data ledger")));
            let ledger = gpuledger_ledger::Ledger::open(&sandbox.path("ledger"), Default::default()).unwrap();
            ledger.seal(gpuledger_api::clock::now()).unwrap();
            drop(ledger);
            assert_eq!(figures(sandbox.json(&format!("{STATEMENT} --data ledger"))), logged);
            assert_eq!(sandbox.json("verify --data ledger")["sample_count"], 2400);
            outcomes.push(logged);
        }
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "seed {seed}");
    }
}

#[tokio::test]
async fn no_mutation_of_a_packed_series_harms_the_ledger() {
    let original = packed(&batches(&mut Dice::new(5), 400), 512).remove(0);
    let fields: [fn(&mut v1::Series) -> &mut Vec<u8>; 2] =
        [|series| &mut series.packed_samples, |series| &mut series.packed_healthy_times];
    let mut requests = Vec::new();
    for field in fields {
        let bytes = field(&mut original.batch.clone().unwrap().series[0]).clone();
        // The first bytes say how all the rest are read.
        let head_length = bytes.len().min(40);
        each_overwrite(&bytes[..head_length], |head| {
            let mut request = original.clone();
            let batch = request.batch.as_mut().unwrap();
            batch.stream_id = format!("s{}", requests.len());
            batch.series.truncate(1);
            field(&mut batch.series[0])[..head_length].copy_from_slice(head);
            requests.push(request);
        });
    }

    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let answers = send(&server, requests).await;
    let count_of = |outcome| answers.iter().filter(|answer| answer.outcome() == outcome).count();
    assert!(count_of(BatchOutcome::Accepted) > 0 && count_of(BatchOutcome::Invalid) > 0);
    assert_eq!(count_of(BatchOutcome::Accepted) + count_of(BatchOutcome::Invalid), answers.len());
    server.kill();
    sandbox.ok(&format!("{STATEMENT} --data ledger"));
    sandbox.ok("verify --data ledger");
}

/// Accepts every batch, and counts the samples and the packed series that it is sent.
#[derive(Clone)]
struct CountingServer {
    takes_packed_series: bool,
    counts: Arc<[AtomicUsize; 2]>,
}

impl CountingServer {
    fn answer(&self, request: v1::StreamSamplesRequest) -> v1::StreamSamplesResponse {
        let batch = request.batch.unwrap();
        let [samples, packed_series] = &*self.counts;
        samples.fetch_add(batch.sample_count(), Ordering::Relaxed);
        packed_series
            .fetch_add(batch.series.iter().filter(|series| series.is_packed()).count(), Ordering::Relaxed);
        v1::StreamSamplesResponse {
            stream_id: batch.stream_id,
            sequence: batch.sequence,
            outcome: BatchOutcome::Accepted.into(),
            position: batch.sequence,
            takes_packed_series: self.takes_packed_series,
            ..Default::default()
        }
    }

    async fn listen(self) -> String {
        type Requests = tonic::Request<tonic::Streaming<v1::StreamSamplesRequest>>;
        let stream_samples = tower::service_fn(move |requests: Requests| {
            let server = self.clone();
            let answers =
                requests.into_inner().map(move |request| request.map(|request| server.answer(request)));
            std::future::ready(Ok::<_, tonic::Status>(tonic::Response::new(answers)))
        });
        let call = move |request: axum::extract::Request| async move {
            tonic::server::Grpc::new(tonic_prost::ProstCodec::default())
                .streaming(stream_samples, request)
                .await
        };
        let routes =
            axum::Router::new().route("/gpuledger.v1.LedgerService/StreamSamples", axum::routing::post(call));
        let incoming = tonic::transport::server::TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        tokio::spawn(
            tonic::transport::Server::builder().add_routes(routes.into()).serve_with_incoming(incoming),
        );
        url
    }
}

/// An earlier release would acknowledge a packed series, and store none of its samples.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_collector_packs_only_for_a_server_that_says_it_may() {
    const SAMPLE_COUNT: i64 = 100_000;
    const PER_GPU: i64 = 400;
    let row = |index: i64| {
        let start = beginning() + index % PER_GPU * INTERVAL;
        format!("gpu-{},{start},{},50\n", index / PER_GPU, start + INTERVAL)
    };
    let recording = "gpu,start,end,utilization\n".to_owned() + &String::from_iter((0..SAMPLE_COUNT).map(row));
    for takes_packed_series in [false, true] {
        let server = CountingServer { takes_packed_series, counts: Arc::default() };
        let url = server.clone().listen().await;
        let sandbox = Sandbox::new();
        sandbox.write("samples.csv", &recording);
        let said = sandbox.ok(&format!("collect --spool spool --replay samples.csv --server {url}"));
        assert_says(&said, &["Samples accepted: 100000."]);

        let [plain_count, packed_count] = server.counts.each_ref().map(|count| count.load(Ordering::Relaxed));
        assert_eq!(packed_count > 0, takes_packed_series);
        assert_eq!(plain_count == SAMPLE_COUNT as usize, !takes_packed_series);
    }
}
