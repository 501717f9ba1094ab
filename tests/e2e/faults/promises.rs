//! What a ledger has acknowledged, and the check that it still has all of that.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use tokio_stream::StreamExt;
use tonic::Status;

use super::wire::Acknowledged;
use super::work::{FIRST_MONTH, Month};
use crate::support::Client;

#[derive(Default)]
pub(super) struct Promises {
    /// The position that each write was acknowledged at, by the name of its fact.
    written: BTreeMap<String, i64>,
    /// The contract and the period of each statement that was said to be closed, by its number.
    closed: BTreeMap<i64, (String, String)>,
}

pub(super) async fn connect(url: &str) -> Result<Client, Status> {
    Client::connect(url.to_owned()).await.map_err(|error| Status::from_error(error.into()))
}

pub(super) async fn send(
    url: &str,
    batches: Vec<v1::SampleBatch>,
    probe: bool,
) -> Result<Vec<v1::StreamSamplesResponse>, Status> {
    let mut client = connect(url).await?;
    let (count, requests) = (
        batches.len(),
        batches.into_iter().map(move |it| v1::StreamSamplesRequest {
            batch: Some(it),
            probe,
            ..Default::default()
        }),
    );
    let answers: Vec<_> = client
        .stream_samples(tokio_stream::iter(requests))
        .await?
        .into_inner()
        .collect::<Result<_, _>>()
        .await?;
    if answers.len() == count { Ok(answers) } else { Err(Status::aborted("the stream was cut")) }
}

/// Without what tells of when and where they were recorded.
pub(super) async fn statements(url: &str, month: &Month) -> Vec<v1::Statement> {
    let (first_period, last_period) = (FIRST_MONTH.to_owned(), month.period.next().to_string());
    let request =
        v1::ListStatementsRequest { first_period, last_period, page_size: 1000, ..Default::default() };
    let mut statements =
        connect(url).await.unwrap().list_statements(request).await.unwrap().into_inner().statements;
    for it in &mut statements {
        (it.method, it.close_time, it.attestation) = Default::default();
        it.corrections.iter_mut().for_each(|it| it.since_position = 0);
    }
    statements
}

impl Promises {
    pub(super) async fn write(&mut self, url: &str, request: &v1::WriteFactsRequest) -> Result<(), Status> {
        let position = connect(url).await?.write_facts(request.clone()).await?.into_inner().position;
        let first_position = *self.written.entry(request.request_id.clone()).or_insert(position);
        assert_eq!(first_position, position, "a retry moved a fact");
        Ok(())
    }

    pub(super) async fn close(&mut self, url: &str, month: &Month) -> Result<(), Status> {
        let period = month.period.to_string();
        let request = v1::ClosePeriodRequest {
            period: period.clone(),
            actor: "tester".to_owned(),
            ..Default::default()
        };
        for result in connect(url).await?.close_period(request).await?.into_inner().results {
            let number = result.number.expect("nothing blocks the close");
            let subject = (result.contract, period.clone());
            assert_eq!(
                *self.closed.entry(number).or_insert(subject.clone()),
                subject,
                "{number} was issued twice"
            );
        }
        Ok(())
    }

    /// Asked before any sender can try again, which would hide a loss. Returns how many things it found.
    pub(super) async fn assert_kept(&self, url: &str, acknowledged: &Acknowledged) -> usize {
        let mut client = connect(url).await.unwrap();
        let id = |(stream_id, sequence): &(String, i64)| v1::SampleBatch {
            stream_id: stream_id.clone(),
            sequence: *sequence,
            ..Default::default()
        };
        let answers = send(url, acknowledged.keys().map(id).collect(), true).await.unwrap();
        for (answer, positions) in answers.iter().zip(acknowledged.values()) {
            assert!(
                positions.iter().all(|it| *it > 0 && *it == answer.position),
                "acknowledged at {positions:?}, and now {answer:?}"
            );
        }
        for (name, position) in &self.written {
            let request = v1::ListFactVersionsRequest { name: name.clone(), ..Default::default() };
            let versions = client.list_fact_versions(request).await.unwrap().into_inner().versions;
            assert_eq!(Vec::from_iter(versions.iter().map(|it| it.position)), [*position], "{name}");
        }
        for (number, subject) in &self.closed {
            let request = v1::GetStatementRequest { number: *number, ..Default::default() };
            let statement = client.get_statement(request).await.unwrap().into_inner().statement.unwrap();
            assert_eq!((statement.contract, statement.period), *subject);
        }
        acknowledged.len() + self.written.len() + self.closed.len()
    }
}
