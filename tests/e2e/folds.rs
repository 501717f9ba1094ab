//! Batches that are sent folded are stored just as if each had been sent alone.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::{self, BatchOutcome};
use gpuledger_core::{HOUR, Instant};
use tokio_stream::StreamExt;

use crate::support::{Sandbox, Server, assert_says, figures};
use gpuledger_testkit::worlds::{Dice, beginning};

/// A contract ends under a pod that goes on, and a GPU is due that never comes.
const TERMS: &str = "
price = [{ model = 'H100', rate = 3 }]
contract = [
    { id = 'old', start = 2026-01-01, end = 2026-02-02T07:30:00Z, accounts = ['team'] },
    { id = 'new', start = 2026-02-02T07:30:00Z, accounts = ['team'] },
]";
const GPUS: &str =
    "gpu,node,model,start\na,n,H100,2026-01-01\nb,n,H100,2026-01-01\nc,n,H100,2026-02-03T04:30:00Z\n";

fn batches(dice: &mut Dice) -> Vec<v1::SampleBatch> {
    let mut pod = 0;
    let batch = |sequence: i64| {
        let (start, end): (Instant, _) = (beginning() + sequence * HOUR, beginning() + (sequence + 1) * HOUR);
        pod += i64::from(dice.one_in(30));
        let series = ["a", "b"].map(|gpu| {
            let sample = v1::Sample {
                start_time_ms: start.millis(),
                duration_ms: HOUR,
                utilization_basis_points: Some(dice.below(10_001) as i32),
                ..Default::default()
            };
            let report = v1::HealthReport {
                time: stamp(start),
                fault: if dice.one_in(40) { "Xid 79" } else { "" }.to_owned(),
            };
            let samples = if dice.one_in(50) { Vec::new() } else { vec![sample] };
            let (gpu, node, health) =
                (gpu.to_owned(), "n".to_owned(), if dice.one_in(3) { Vec::new() } else { vec![report] });
            v1::Series { gpu, node, samples, health, found_time: stamp(beginning()), ..Default::default() }
        });
        let tenant = v1::Tenant {
            gpu: "a".to_owned(),
            share: "1".to_owned(),
            namespace: "team".to_owned(),
            pod: format!("pod-{pod}"),
        };
        let (gpus, tenancy) =
            (vec!["a".to_owned(), "b".to_owned()], Some(v1::Tenancy { tenants: vec![tenant] }));
        let census =
            Some(v1::Census { node: "n".to_owned(), time: stamp(end), gpus, tenancy, layouts: None });
        v1::SampleBatch {
            stream_id: "s".to_owned(),
            sequence,
            series: series.into(),
            census,
            caveats: Vec::new(),
            partial_census: None,
        }
    };
    (0..100).map(batch).collect()
}

pub(crate) fn singly(batches: &[v1::SampleBatch]) -> Vec<v1::StreamSamplesRequest> {
    batches.iter().cloned().map(Into::into).collect()
}

pub(crate) fn folded(batches: &[v1::SampleBatch]) -> Vec<v1::StreamSamplesRequest> {
    let mut requests: Vec<v1::StreamSamplesRequest> = Vec::new();
    for batch in batches {
        if !requests.last_mut().is_some_and(|last| last.fold_in(batch)) {
            requests.push(batch.clone().into());
        }
    }
    requests
}

pub(crate) async fn send(
    server: &Server,
    requests: Vec<v1::StreamSamplesRequest>,
) -> Vec<v1::StreamSamplesResponse> {
    let answers = server.client().await.stream_samples(tokio_stream::iter(requests)).await.unwrap();
    answers.into_inner().map(Result::unwrap).collect().await
}

#[tokio::test]
async fn a_folded_backlog_gives_the_same_facts_and_figures_and_is_counted_once() {
    for seed in 0..6 {
        let (batches, mut outcomes) = (batches(&mut Dice::new(seed)), Vec::new());
        assert!(folded(&batches).len() < 40);
        for (first, again) in [(singly(&batches), folded(&batches)), (folded(&batches), singly(&batches))] {
            let sandbox = Sandbox::new();
            sandbox.write("in/contracts.toml", TERMS);
            sandbox.write("in/gpus.csv", GPUS);
            sandbox.ok("import in --data ledger");
            let server = sandbox.serve();
            send(&server, singly(&batches[..7])).await;
            send(&server, first).await;
            let ask = |line: &str| sandbox.json(&format!("{line} --server {}", server.url));
            let facts = ["allocations", "incidents", "registrations"].map(|kind| {
                Vec::from_iter(
                    ask(&format!("facts {kind}"))["versions"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|it| it["change"].clone()),
                )
            });
            outcomes.push((facts, figures(ask("statement --period 2026-02"))));
            assert!(send(&server, again).await.iter().all(|it| it.outcome() == BatchOutcome::Duplicate));
        }
        assert_eq!(outcomes[0], outcomes[1], "seed {seed}");
    }
}

#[tokio::test]
async fn a_fold_with_one_other_sample_is_a_conflict_and_one_that_does_not_add_up_is_invalid() {
    let (sandbox, batches) = (Sandbox::new(), batches(&mut Dice::new(0)));
    let (server, fold) =
        (sandbox.serve(), folded(&batches).into_iter().max_by_key(|it| it.batch_count()).unwrap());
    let changed = |change: fn(&mut v1::SampleBatch, &mut v1::Fold)| {
        let mut request = fold.clone();
        change(request.batch.as_mut().unwrap(), request.fold.as_mut().unwrap());
        request
    };
    let requests = [
        fold.clone(),
        changed(|batch, _| batch.series[1].samples[2].energy_joules = Some(1)),
        changed(|_, fold| fold.batch_count = i32::MIN),
        changed(|batch, _| batch.sequence = i64::MAX),
        changed(|batch, _| _ = batch.series[0].samples.pop()),
        changed(|_, fold| fold.census_times_ms.clear()),
    ];
    let answers =
        [send(&server, requests[..1].to_vec()).await, send(&server, requests[1..].to_vec()).await].concat();
    assert_eq!(
        [answers[0].outcome(), answers[1].outcome()],
        [BatchOutcome::Accepted, BatchOutcome::Conflict]
    );
    for (answer, problem) in answers[2..].iter().zip([
        "out of range",
        "out of range",
        "same number of samples",
        "one for each census",
    ]) {
        assert_eq!(answer.outcome(), BatchOutcome::Invalid);
        assert_says(&answer.message, &["fold.", problem]);
    }
}
