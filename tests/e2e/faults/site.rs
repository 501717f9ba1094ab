//! A real server and real collectors, each on a disk of its own, and the checks of what they stored.

use std::collections::BTreeMap;
use std::fs::File;

use std::process::Stdio;
use std::time::Duration;

use gpuledger_api::v1;
use serde_json::Value;
use tokio_stream::StreamExt;
use tonic::Status;

use super::disk::Disk;
use super::wire::Wire;
use super::work::{self, COLLECTOR_COUNT, FIRST_MONTH, Month};
use crate::support::{Client, Process, Sandbox, Server};

pub(super) const LOOK_TIME: Duration = Duration::from_millis(2);

pub(super) struct Site {
    pub(super) sandbox: Sandbox,
    pub(super) disk: Disk,
    pub(super) spools: Vec<Disk>,
    pub(super) wire: Wire,
    pub(super) server: Option<Server>,
    pub(super) collectors: Vec<Process>,
    /// The position that each write was acknowledged at, by the name of its fact.
    written: BTreeMap<String, i64>,
    /// The numbers of the statements that were said to be closed.
    closed: Vec<i64>,
}

pub(super) async fn send(
    url: &str,
    batches: Vec<v1::SampleBatch>,
    probe: bool,
) -> Result<Vec<v1::StreamSamplesResponse>, Status> {
    let mut client =
        Client::connect(url.to_owned()).await.map_err(|error| Status::from_error(error.into()))?;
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

/// A month makes too few segments for a merge. New streams count towards a seal even with no samples,
/// so this makes more and changes no statement. It goes on until the server dies.
pub(super) async fn force_seals(url: &str, month: &Month) -> Result<(), Status> {
    let mut batches = (0_u32..).map(|number| v1::SampleBatch {
        stream_id: format!("empty-{}-{number}", month.period),
        sequence: 1,
        ..Default::default()
    });
    loop {
        send(url, batches.by_ref().take(24).collect(), false).await?;
        tokio::time::sleep(10 * LOOK_TIME).await;
    }
}

impl Site {
    pub(super) async fn new() -> Self {
        let sandbox = Sandbox::new();
        let (disk, spools) = (
            Disk::new(&sandbox.path("server")),
            (0..COLLECTOR_COUNT).map(|it| Disk::new(&sandbox.path(&format!("node-{it}")))).collect(),
        );
        sandbox.write("contracts.toml", work::TERMS);
        sandbox.write("gpus.csv", work::inventory());
        let (server, collectors, written, closed) = Default::default();
        Self { sandbox, disk, spools, wire: Wire::new().await, server, collectors, written, closed }
    }

    pub(super) fn ledger(&self) -> String {
        self.disk.root.join("ledger").display().to_string()
    }

    pub(super) fn log(&self) -> String {
        self.sandbox.read("log")
    }

    /// Leaves it without a server if that dies while it opens. The senders cannot reach it yet.
    pub(super) fn start_server(&mut self) {
        let mut command = self.sandbox.command(&format!(
            "serve --data {} --listen 127.0.0.1:0 --seal-samples 1500 --save-after 1",
            self.ledger()
        ));
        let log = File::options().create(true).append(true).open(self.sandbox.path("log")).unwrap();
        self.server = Server::try_start(self.disk.under(&mut command), log);
        assert!(
            self.server.is_some() || self.disk.fired().is_some(),
            "the server does not start: {}",
            self.log()
        );
    }

    pub(super) fn kill_server(&mut self) {
        self.wire.lead_to(None);
        self.server = None;
    }

    pub(super) fn url(&self) -> String {
        self.server.as_ref().map_or(String::new(), |it| it.url.clone())
    }

    pub(super) async fn client(&self) -> Result<Client, Status> {
        Client::connect(self.url()).await.map_err(|error| Status::from_error(error.into()))
    }

    pub(super) fn start_collector(&self, index: usize) -> Process {
        let (spool, url) = (self.spools[index].root.join("spool"), &self.wire.url);
        let line = format!("collect --server {url} --spool {} --replay samples-{index}.csv", spool.display());
        Process::start(self.spools[index].under(&mut self.sandbox.command(&line)).stdout(Stdio::null()))
    }

    pub(super) fn start_collectors(&mut self, month: &Month) {
        month
            .recordings
            .iter()
            .enumerate()
            .for_each(|(index, file)| self.sandbox.write(&format!("samples-{index}.csv"), file));
        self.collectors = (0..COLLECTOR_COUNT).map(|index| self.start_collector(index)).collect();
    }

    pub(super) async fn write(&mut self, request: &v1::WriteFactsRequest) -> Result<(), Status> {
        let position = self.client().await?.write_facts(request.clone()).await?.into_inner().position;
        assert_eq!(
            *self.written.entry(request.request_id.clone()).or_insert(position),
            position,
            "a retry moved a fact"
        );
        Ok(())
    }

    /// All of the month but its close. It can be tried any number of times.
    pub(super) async fn deliver(&mut self, month: &Month) -> Result<(), Status> {
        let mut client = self.client().await?;
        if client.get_fact(v1::GetFactRequest { name: "contracts/c0".to_owned(), as_of: None }).await.is_err()
        {
            let imported = self
                .sandbox
                .command(&format!("import contracts.toml gpus.csv --server {}", self.url()))
                .output()
                .unwrap();
            imported.status.success().then_some(()).ok_or(Status::aborted("the import failed"))?;
        }
        let (url, batches) = (self.wire.url.clone(), month.batches.clone());
        let writing = async {
            for request in &month.writes {
                self.write(request).await?;
            }
            Ok(())
        };
        tokio::try_join!(send(&url, batches, false), writing)?;
        for collector in &mut self.collectors {
            while collector.exit().is_none() {
                tokio::time::sleep(LOOK_TIME).await;
            }
            collector.exit().filter(|it| it.success()).ok_or(Status::aborted("a collector died"))?;
        }
        Ok(())
    }

    pub(super) async fn close(&mut self, month: &Month) -> Result<(), Status> {
        let request = v1::ClosePeriodRequest {
            period: month.period.to_string(),
            actor: "tester".to_owned(),
            ..Default::default()
        };
        let results = self.client().await?.close_period(request).await?.into_inner().results;
        self.closed.extend(results.iter().map(|it| it.number.expect("nothing blocks the close")));
        Ok(())
    }

    pub(super) async fn finish(&mut self, month: &Month) {
        self.wire.lead_to(Some(&self.url()));
        self.deliver(month).await.unwrap_or_else(|status| panic!("{status}\n{}", self.log()));
        self.close(month).await.unwrap();
        send(&self.wire.url, vec![month.spare.0.clone()], false).await.unwrap();
        self.write(&month.spare.1).await.unwrap();
    }

    /// Asked before any sender can try again, which would hide a loss. Returns how many things it found.
    pub(super) async fn assert_keeps_its_word(&self) -> usize {
        let (acknowledged, mut client) = (self.wire.acknowledged(), self.client().await.unwrap());
        let id = |(stream_id, sequence): &(String, i64)| v1::SampleBatch {
            stream_id: stream_id.clone(),
            sequence: *sequence,
            ..Default::default()
        };
        let answers = send(&self.url(), acknowledged.keys().map(id).collect(), true).await.unwrap();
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
        for number in &self.closed {
            client
                .get_statement(v1::GetStatementRequest { number: *number, ..Default::default() })
                .await
                .unwrap();
        }
        acknowledged.len() + self.written.len() + self.closed.len()
    }

    /// Without what tells of when and where they were recorded.
    pub(super) async fn statements(&self, month: &Month) -> Vec<v1::Statement> {
        let (first_period, last_period) = (FIRST_MONTH.to_owned(), month.period.next().to_string());
        let request =
            v1::ListStatementsRequest { first_period, last_period, page_size: 1000, ..Default::default() };
        let mut statements =
            self.client().await.unwrap().list_statements(request).await.unwrap().into_inner().statements;
        for it in &mut statements {
            (it.method, it.close_time, it.attestation) = Default::default();
            it.corrections.iter_mut().for_each(|it| it.since_position = 0);
        }
        statements
    }

    /// Returns how many samples the ledger holds.
    pub(super) fn verify(&self) -> u64 {
        let verified: Value = self.sandbox.json(&format!("verify --data {}", self.ledger()));
        ["sample_count", "uncommitted_sample_count"].iter().map(|it| verified[it].as_u64().unwrap()).sum()
    }
}
