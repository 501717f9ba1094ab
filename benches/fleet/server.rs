//! A real server on loopback, and the calls that are timed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::{clock, v1};
use gpuledger_core::Period;
use gpuledger_ledger::{Ledger, Options};
use rustix::process::{Pid, Signal, kill_process};
use tonic::transport::Channel;

use crate::books::contract_id;
use crate::running::Running;

pub(crate) type Client = LedgerServiceClient<Channel>;

pub(crate) struct Server {
    pub(crate) process: Running,
    pub(crate) url: String,
    pub(crate) data: PathBuf,
}

pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("{command:?} cannot be run; use benches/run"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The blocks that it takes, as `du` counts them.
pub(crate) fn disk_bytes(path: &Path) -> Result<u64> {
    let own = path.symlink_metadata()?;
    let entries = own.is_dir().then(|| path.read_dir()).transpose()?.into_iter().flatten();
    Ok(own.blocks() * 512 + entries.map(|entry| disk_bytes(&entry?.path())).sum::<Result<u64>>()?)
}

/// Copies a ledger beside itself. Segments never change, so they are linked.
pub(crate) fn copy_ledger(data: &Path, extension: &str) -> Result<PathBuf> {
    let copy = data.with_extension(extension);
    std::fs::create_dir(&copy)?;
    for entry in data.read_dir()? {
        let entry = entry?;
        let flags = if entry.file_name() == "segments" { "-al" } else { "-a" };
        output_of(Command::new("cp").arg(flags).arg(entry.path()).arg(&copy))?;
    }
    output_of(Command::new("sync").arg("-f").arg(&copy))?;
    Ok(copy)
}

pub(crate) fn cpu_time(process_id: u32) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{process_id}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    // Linux counts these in hundredths of a second.
    Ok(Duration::from_millis(10 * fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?))
}

pub(crate) fn gpuledger() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuledger"));
    command.env("RUST_LOG", "warn");
    command
}

impl Server {
    pub(crate) fn start(data: &Path) -> Result<Self> {
        Self::start_with(data, &[])
    }

    pub(crate) fn start_with(data: &Path, flags: &[&str]) -> Result<Self> {
        Self::start_as(gpuledger().arg("serve").args(flags), data)
    }

    /// `command` is a `serve` that lacks only its folder and its address.
    pub(crate) fn start_as(command: &mut Command, data: &Path) -> Result<Self> {
        let (process, url) = Running::server(command.arg("--data").arg(data))?;
        Ok(Self { process, url, data: data.to_owned() })
    }

    /// After SIGKILL. Gives the time until it has answered with a draft.
    pub(crate) async fn restart(self, period: Period) -> Result<(Self, Duration)> {
        let data = self.kill();
        let started = Instant::now();
        let server = Self::start(&data)?;
        server.drafts(period, 1).await?;
        Ok((server, started.elapsed()))
    }

    pub(crate) fn kill(self) -> PathBuf {
        self.data
    }

    /// With SIGTERM, so that it finishes what it does in the background.
    pub(crate) fn stop(mut self) -> Result<PathBuf> {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM)?;
        self.process.0.wait()?;
        Ok(self.data)
    }

    /// Of the whole folder, once the samples in memory are sealed too.
    pub(crate) fn sealed_bytes(self) -> Result<u64> {
        let data = self.kill();
        let ledger = Ledger::open(&data, Options::default())?;
        ledger.seal(clock::now())?;
        ledger.compact()?;
        disk_bytes(&data)
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        cpu_time(self.process.0.id())
    }

    pub(crate) fn import(&self, name: &str, content: &str) -> Result<()> {
        let path = self.data.with_file_name(name);
        std::fs::write(&path, content)?;
        output_of(gpuledger().args(["import", "--server", &self.url]).arg(path)).map(drop)
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        Ok(LedgerServiceClient::connect(self.url.clone()).await?.max_decoding_message_size(usize::MAX))
    }

    /// The times of `count` drafts of the first contract.
    pub(crate) async fn drafts(&self, period: Period, count: usize) -> Result<Vec<Duration>> {
        let request = v1::GetStatementRequest {
            contract: contract_id(0),
            period: period.to_string(),
            ..Default::default()
        };
        let (mut client, mut times) = (self.client().await?, Vec::new());
        for _ in 0..count {
            let started = Instant::now();
            let statement = client.get_statement(request.clone()).await?.into_inner().statement;
            times.push(started.elapsed());
            ensure!(active_hours(&statement.unwrap_or_default())? > 0.0, "the draft found no samples");
        }
        Ok(times)
    }

    /// The times of `count` lists of every contract's draft, and their active hours.
    pub(crate) async fn statements(&self, period: Period, count: usize) -> Result<(Vec<Duration>, f64)> {
        let request = v1::ListStatementsRequest {
            first_period: period.to_string(),
            page_size: 1000,
            ..Default::default()
        };
        let (mut client, mut times, mut hours) = (self.client().await?, Vec::new(), 0.0);
        for _ in 0..count {
            let started = Instant::now();
            let statements = client.list_statements(request.clone()).await?.into_inner().statements;
            times.push(started.elapsed());
            hours = statements.iter().map(active_hours).sum::<Result<f64>>()?;
        }
        Ok((times, hours))
    }

    pub(crate) async fn close(&self, period: Period, contract_count: usize) -> Result<Duration> {
        let request = v1::ClosePeriodRequest {
            period: period.to_string(),
            actor: "bench".to_owned(),
            ..Default::default()
        };
        let (mut client, started) = (self.client().await?, Instant::now());
        let results = client.close_period(request).await?.into_inner().results;
        let closed = results.iter().filter(|it| it.outcome() == v1::CloseOutcome::Closed).count();
        ensure!(closed == contract_count, "only {closed} of {contract_count} contracts closed");
        Ok(started.elapsed())
    }

    /// The times of a close on each of `count` copies of the ledger, each in a server just started,
    /// and the highest peak of memory.
    pub(crate) async fn closes(
        data: &Path,
        period: Period,
        contract_count: usize,
        count: usize,
    ) -> Result<(Vec<Duration>, f64)> {
        let (mut times, mut megabytes) = (Vec::new(), 0.0_f64);
        for _ in 0..count {
            let server = Self::start(&copy_ledger(data, "copy")?)?;
            times.push(server.close(period, contract_count).await?);
            megabytes = megabytes.max(server.process.peak_megabytes()?);
            std::fs::remove_dir_all(server.kill())?;
        }
        Ok((times, megabytes))
    }
}

fn active_hours(statement: &v1::Statement) -> Result<f64> {
    Ok(statement.hours.as_ref().context("a statement has no hours")?.active.parse()?)
}
