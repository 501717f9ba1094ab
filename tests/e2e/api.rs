//! The gRPC API, as a billing system uses it.

use std::collections::BTreeMap;

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::fact::Kind;
use gpuledger_api::v1::list_usage_request::Scope;
use gpuledger_api::v1::{self, BatchOutcome, WriteOutcome};
use gpuledger_core::{HOUR, Period, Zone};
use tokio_stream::StreamExt;
use tonic_types::StatusExt;

use crate::support::{Client, Sandbox, Server, reason};
use gpuledger_testkit::worlds::{Dice, name};

fn june(hour: i64) -> gpuledger_core::Instant {
    name::<Period>("2026-06").span(&Zone::default()).start + hour * HOUR
}

fn change(kind: Kind) -> v1::FactChange {
    v1::FactChange { fact: Some(v1::Fact { kind: Some(kind) }), ..Default::default() }
}

fn job(id: &str, hours: i64) -> v1::FactChange {
    change(Kind::Allocation(v1::Allocation {
        id: id.into(),
        contract: "acme".into(),
        target: Some(v1::allocation::Target::Gpu("g".into())),
        start_time: stamp(june(0)),
        end_time: stamp(june(hours)),
        ..Default::default()
    }))
}

fn price(rate: &str) -> v1::FactChange {
    change(Kind::Price(v1::Price { model: "H100".into(), rate: rate.into(), ..Default::default() }))
}

fn writing(changes: impl Into<Vec<v1::FactChange>>) -> v1::WriteFactsRequest {
    v1::WriteFactsRequest { changes: changes.into(), actor: "billing".into(), ..Default::default() }
}

async fn write(client: &mut Client, request: v1::WriteFactsRequest) -> Vec<WriteOutcome> {
    client.write_facts(request).await.unwrap().into_inner().results.iter().map(|it| it.outcome()).collect()
}

/// A contract that uses one GPU for ten hours at $3.
async fn start(sandbox: &Sandbox) -> (Server, Client) {
    let server = sandbox.serve();
    let mut client = server.client().await;
    let (start_time, id) = (stamp(june(0)), "acme".to_owned());
    let contract = change(Kind::Contract(v1::Contract { id, start_time, ..Default::default() }));
    let gpu =
        v1::Gpu { id: "g".into(), node: "n".into(), model: "H100".into(), start_time, ..Default::default() };
    write(&mut client, writing([contract, change(Kind::Gpu(gpu)), price("3"), job("job", 10)])).await;
    (server, client)
}

async fn statement(client: &mut Client, position: Option<i64>) -> v1::Statement {
    let as_of = Some(v1::AsOf { position, time: None });
    let request = v1::GetStatementRequest {
        contract: "acme".into(),
        period: "2026-06".into(),
        as_of,
        number: 0,
        ..Default::default()
    };
    client.get_statement(request).await.unwrap().into_inner().statement.unwrap()
}

async fn due(client: &mut Client, position: Option<i64>) -> String {
    statement(client, position).await.money.unwrap().due
}

#[tokio::test]
async fn a_fact_is_amended_and_withdrawn_and_keeps_its_history() {
    use WriteOutcome::*;
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox).await;
    let outcomes = write(&mut client, writing([job("job", 20), job("job", 20), job("job", 10)])).await;
    assert_eq!(
        (outcomes, due(&mut client, None).await.as_str()),
        (vec![Amended, Unchanged, Superseded], "60.00")
    );
    assert_eq!(
        write(&mut client, writing([v1::FactChange { revision: 1, ..job("job", 10) }])).await,
        [Amended]
    );
    let name = "allocations/job".to_owned();
    let void = v1::FactChange {
        name: name.clone(),
        void: true,
        revision: 1,
        reason: "typo".into(),
        ..Default::default()
    };
    assert_eq!(write(&mut client, writing([void.clone()])).await, [Withdrawn]);
    for (position, expected) in [(1, "30.00"), (2, "60.00"), (3, "30.00"), (4, "0.00")] {
        assert_eq!(due(&mut client, Some(position)).await, expected);
    }
    let current = client.get_fact(v1::GetFactRequest { name: name.clone(), as_of: None }).await.unwrap();
    assert_eq!(current.into_inner().version.unwrap().change, Some(void));
    let history = client.list_fact_versions(v1::ListFactVersionsRequest { name, ..Default::default() }).await;
    let versions = history.unwrap().into_inner().versions;
    assert_eq!(
        versions.iter().map(|it| (it.position, it.actor.as_str())).collect::<Vec<_>>(),
        [1, 2, 3, 4].map(|it| (it, "billing"))
    );
}

#[tokio::test]
async fn every_kind_of_fact_comes_back_as_written() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut client = server.client().await;
    for seed in 0..10 {
        let last: BTreeMap<_, _> =
            Dice::new(seed).facts().into_iter().map(|it| (it.name.clone(), it)).collect();
        let sent: Vec<_> =
            last.values().map(|it| v1::FactChange { revision: seed as i64, ..it.into() }).collect();
        write(&mut client, writing(sent.clone())).await;
        for change in sent {
            let got =
                client.get_fact(v1::GetFactRequest { name: change.name.clone(), as_of: None }).await.unwrap();
            assert_eq!(got.into_inner().version.unwrap().change, Some(change));
        }
    }
}

#[tokio::test]
async fn a_request_is_applied_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox).await;
    for rate in ["", "-1", "1,5"] {
        let status = client.write_facts(writing([job("job", 99), price(rate)])).await.unwrap_err();
        let details = status.get_details_error_info().unwrap();
        assert_eq!((details.reason.as_str(), details.metadata["index"].as_str()), ("INVALID_CHANGE", "1"));
        assert!(details.metadata["field"].ends_with("rate"));
    }
    let facts = v1::import_request::Part::Facts(v1::ImportFacts { changes: vec![job("job", 99)] });
    let unfinished = client.import(tokio_stream::once(v1::ImportRequest { part: Some(facts) })).await;
    assert_eq!(reason(unfinished), "INVALID_ARGUMENT");
    let trial = v1::WriteFactsRequest { validate_only: true, ..writing([job("job", 99)]) };
    let effect = client.write_facts(trial).await.unwrap().into_inner().due_changes.remove(0);
    assert_eq!((effect.before(), effect.after()), ("30.00", "297.00"));
    assert_eq!(statement(&mut client, None).await.method.unwrap().position, 1);
}

#[tokio::test]
async fn a_retry_gets_the_first_answer_even_from_the_next_server() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox).await;
    let request = v1::WriteFactsRequest { request_id: "r1".into(), ..writing([job("other", 1)]) };
    let first = client.write_facts(request.clone()).await.unwrap().into_inner();
    server.kill();
    let server = sandbox.serve();
    let mut client = server.client().await;
    assert_eq!(client.write_facts(request.clone()).await.unwrap().into_inner(), first);
    let other = v1::WriteFactsRequest { changes: vec![job("other", 2)], ..request };
    assert_eq!(reason(client.write_facts(other).await), "REQUEST_ID_REUSED");
}

#[tokio::test]
async fn pages_show_the_ledger_as_it_was_at_the_first() {
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox).await;
    write(&mut client, writing(["a", "b", "c", "d"].map(|id| job(id, 1)))).await;
    let mut request = v1::ListFactsRequest { kind: "allocations".into(), page_size: 2, ..Default::default() };
    let mut names = Vec::new();
    loop {
        let page = client.list_facts(request.clone()).await.unwrap().into_inner();
        names.extend(page.versions.into_iter().map(|it| it.change.unwrap().name));
        write(&mut client, writing([job(&format!("z{}", names.len()), 1)])).await;
        if page.next_page_token.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
    }
    assert_eq!(names, ["a", "b", "c", "d", "job"].map(|id| format!("allocations/{id}")));
    let elsewhere = v1::ListFactsRequest { kind: "gpus".into(), ..request };
    assert_eq!(reason(client.list_facts(elsewhere).await), "INVALID_ARGUMENT");
}

fn batch(sequence: i64, hour: i64, duration_ms: i64, basis_points: i32) -> v1::StreamSamplesRequest {
    let (start_time_ms, utilization_basis_points) = (june(hour).millis(), Some(basis_points));
    let samples =
        vec![v1::Sample { start_time_ms, duration_ms, utilization_basis_points, ..Default::default() }];
    let series = vec![v1::Series { gpu: "g".into(), samples, ..Default::default() }];
    v1::StreamSamplesRequest {
        batch: Some(v1::SampleBatch {
            stream_id: "s".into(),
            sequence,
            series,
            census: None,
            caveats: Vec::new(),
            partial_census: None,
        }),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_repeated_batch_counts_once_and_other_content_under_its_id_is_refused() {
    use BatchOutcome::*;
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox).await;
    let batches =
        [(1, 0, HOUR, 5000), (1, 0, HOUR, 5000), (1, 5, HOUR, 9000), (2, 1, -1, 0), (2, 1, HOUR, 2500)];
    let requests = tokio_stream::iter(batches.map(|it| batch(it.0, it.1, it.2, it.3)));
    let answers = client.stream_samples(requests).await.unwrap().into_inner();
    let outcomes: Vec<BatchOutcome> = answers.map(|answer| answer.unwrap().outcome()).collect().await;
    assert_eq!(outcomes, [Accepted, Duplicate, Conflict, Invalid, Accepted]);
    let hours = statement(&mut client, None).await.hours.unwrap();
    assert_eq!([hours.active, hours.idle, hours.unobserved], ["0.750000", "1.250000", "8.000000"]);

    for scope in [Scope::Contract("acme".into()), Scope::Node("n".into()), Scope::Gpu("g".into())] {
        let mut request =
            v1::ListUsageRequest { scope: Some(scope), period: "2026-06".into(), ..Default::default() };
        let days = client.list_usage(request.clone()).await.unwrap().into_inner().usage;
        assert_eq!(
            (days.len(), days[0].allocated.as_str(), days[0].active.as_str()),
            (30, "10.000000", "0.750000")
        );
        (request.granularity, request.page_size) = (v1::Granularity::Hour.into(), 1);
        request.page_token = client.list_usage(request.clone()).await.unwrap().into_inner().next_page_token;
        let second = client.list_usage(request).await.unwrap().into_inner().usage.remove(0);
        assert_eq!((second.start_time, second.active.as_str()), (stamp(june(1)), "0.250000"));
    }
}

#[tokio::test]
async fn what_is_not_there_has_a_reason() {
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox).await;
    for (contract, period, position, expected) in [
        ("nobody", "2026-06", None, "NOT_FOUND"),
        ("acme", "2026-05", None, "NOT_FOUND"),
        ("acme", "June", None, "INVALID_ARGUMENT"),
        ("acme", "2026-06", Some(2), "NO_SUCH_POSITION"),
    ] {
        let as_of = Some(v1::AsOf { position, time: None });
        let request = v1::GetStatementRequest {
            contract: contract.into(),
            period: period.into(),
            as_of,
            number: 0,
            ..Default::default()
        };
        assert_eq!(reason(client.get_statement(request).await), expected);
    }
}

#[tokio::test]
async fn health_and_reflection_answer() {
    use tonic_health::pb::{
        HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
    };
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::{
        ServerReflectionRequest, server_reflection_request, server_reflection_response,
    };
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let service = "gpuledger.v1.LedgerService".to_owned();
    let health = HealthClient::new(server.channel().await)
        .check(HealthCheckRequest { service: service.clone() })
        .await;
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    let message_request = Some(server_reflection_request::MessageRequest::ListServices(String::new()));
    let request = tokio_stream::once(ServerReflectionRequest { host: String::new(), message_request });
    let mut answers =
        ServerReflectionClient::new(server.channel().await).server_reflection_info(request).await.unwrap();
    let answer = answers.get_mut().message().await.unwrap().unwrap().message_response;
    let Some(server_reflection_response::MessageResponse::ListServicesResponse(list)) = answer else {
        panic!()
    };
    assert!(list.service.iter().any(|it| it.name == service));
}
