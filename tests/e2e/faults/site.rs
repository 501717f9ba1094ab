//! A real server and real collectors, each on a disk of its own, and the checks of what they stored.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use gpuledger_api::v1;
use serde_json::Value;
use tonic::Status;

use super::disk::Disk;
use super::promises::{Promises, connect, send, statements};
use super::wire::Wire;
use super::work::{self, COLLECTOR_COUNT, Month};
use crate::support::{Client, Process, Sandbox, Server};

pub(super) const LOOK_TIME: Duration = Duration::from_millis(2);

pub(super) struct Site {
    pub(super) sandbox: Sandbox,
    pub(super) disk: Disk,
    pub(super) spools: Vec<Disk>,
    pub(super) wire: Wire,
    pub(super) server: Option<Server>,
    pub(super) collectors: Vec<Process>,
    promises: Promises,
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
        let (server, collectors, promises) = Default::default();
        Self { sandbox, disk, spools, wire: Wire::new().await, server, collectors, promises }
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
        connect(&self.url()).await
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
        self.promises.write(&self.url(), request).await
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
        self.promises.close(&self.url(), month).await
    }

    pub(super) async fn finish(&mut self, month: &Month) {
        self.wire.lead_to(Some(&self.url()));
        self.deliver(month).await.unwrap_or_else(|status| panic!("{status}\n{}", self.log()));
        self.close(month).await.unwrap();
        send(&self.wire.url, vec![month.spare.0.clone()], false).await.unwrap();
        self.write(&month.spare.1).await.unwrap();
    }

    pub(super) async fn assert_keeps_its_word(&self) -> usize {
        self.promises.assert_kept(&self.url(), &self.wire.acknowledged()).await
    }

    pub(super) async fn statements(&self, month: &Month) -> Vec<v1::Statement> {
        statements(&self.url(), month).await
    }

    /// Returns how many samples the ledger holds.
    pub(super) fn verify(&self) -> u64 {
        let verified: Value = self.sandbox.json(&format!("verify --data {}", self.ledger()));
        ["sample_count", "uncommitted_sample_count"].iter().map(|it| verified[it].as_u64().unwrap()).sum()
    }
}
