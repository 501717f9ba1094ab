//! Two servers of a shared ledger, with PostgreSQL, its synchronous replica and SeaweedFS on the same machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_testkit::engines::{Postgres, Replica, Seaweed};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

use crate::backlog::{SAMPLE_COUNT, time_folded};
use crate::books::contract_id;
use crate::close::{LARGE, add_month};
use crate::live::{self, AS_IF_LIVE, BACKLOG_BATCHES, Collector, MEASURED_TICKS, TICK};
use crate::report::{Goal, figure, goal, percentile};
use crate::server::{Server, cpu_time, gpuledger, output_of};

const SETTINGS: &str = "shared_buffers = 1GB\nmax_wal_size = 8GB\nmin_wal_size = 1GB\nwal_buffers = 64MB";
const BACKLOG_ROUNDS: usize = 7;
/// A writer gives up on a call after this long, and makes it again.
const CALL_TIME: Duration = Duration::from_secs(15);

struct Engines {
    postgres: Postgres,
    seaweed: Seaweed,
    folder: PathBuf,
}

impl Engines {
    fn start(folder: &Path) -> Self {
        let postgres = Postgres::start(Replica::Synchronous, SETTINGS);
        Self { postgres, seaweed: Seaweed::start(), folder: folder.to_owned() }
    }

    /// `ledger` names the database, and the prefix in the bucket.
    fn command(&self, name: &str, ledger: &str) -> Command {
        let mut command = gpuledger();
        command.args([name, "--shared-log", &Postgres::url(&self.postgres.ports, ledger)]);
        command
            .args(["--shared-store", &format!("s3://ledgers/{ledger}"), "--keys"])
            .arg(self.folder.join("shared-keys"));
        command.envs(Seaweed::variables(self.seaweed.port));
        command
    }

    /// Returns once it answers, so that the first server leads.
    async fn serve(&self, ledger: &str, cache: &Path) -> Result<Server> {
        let server = Server::start_as(&mut self.command("serve", ledger), cache)?;
        server.client().await?.get_caller(v1::GetCallerRequest {}).await?;
        Ok(server)
    }

    fn cpu_time(&self) -> Duration {
        self.postgres.process_ids().into_iter().filter_map(|id| cpu_time(id).ok()).sum()
    }

    fn wal_bytes(&self) -> Result<f64> {
        Ok(self.postgres.sql("SELECT pg_current_wal_lsn() - '0/0'").parse()?)
    }
}

/// The embedded ledger and the shared one take turns, since a machine's speed drifts.
pub(crate) async fn backlog(folder: &Path) -> Result<()> {
    let engines = Engines::start(folder);
    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for round in 0..BACKLOG_ROUNDS {
        for (server_count, times) in times.iter_mut().enumerate() {
            let ledger = format!("backlog_{round}_{server_count}");
            engines.postgres.create_database(&ledger);
            engines.postgres.sql("CHECKPOINT");
            let mut servers = Vec::new();
            for index in 0..server_count {
                servers.push(engines.serve(&ledger, &folder.join(format!("{ledger}-{index}"))).await?);
            }
            if servers.is_empty() {
                servers.push(Server::start(&folder.join(ledger))?);
            }
            times.push(time_folded(&servers[0].url).await?);
        }
    }

    let [embedded, alone, followed] =
        times.map(|mut times| SAMPLE_COUNT as f64 / percentile(&mut times, 50) / 1e3);
    figure("Backlog, embedded", embedded, "million samples/s");
    for (what, rate) in [("a leader alone", alone), ("a leader and a follower", followed)] {
        figure(&format!("Backlog, {what}"), rate, "million samples/s");
        goal(&format!("Backlog, {what}, against embedded"), rate / embedded, "times", Goal::AtLeast(0.5));
    }
    Ok(())
}

/// Records a prepayment through `server`, and tries until that is acknowledged. Returns how long it took.
async fn write_through(server: &Server) -> Result<Duration> {
    let id = hex::encode(rand::random::<[u8; 8]>());
    let prepayment = v1::Prepayment {
        contract: contract_id(1),
        id: id.clone(),
        amount: "1".to_owned(),
        ..Default::default()
    };
    let fact = Some(v1::Fact { kind: Some(v1::fact::Kind::Prepayment(prepayment)) });
    let changes = vec![v1::FactChange { fact, ..Default::default() }];
    let request = v1::WriteFactsRequest { request_id: id, changes, ..Default::default() };

    let started = Instant::now();
    let mut client = server.client().await?;
    loop {
        match timeout(CALL_TIME, client.write_facts(request.clone())).await {
            Ok(Ok(_)) => return Ok(started.elapsed()),
            Ok(Err(status)) => ensure!(status.code() == tonic::Code::Unavailable, "{status}"),
            Err(_) => {}
        }
        sleep(Duration::from_millis(50)).await;
    }
}

/// Loses the leader in each way, and times a write through the follower. Returns the new leader and follower.
async fn take_over(engines: &Engines, [mut leader, mut follower]: [Server; 2]) -> Result<[Server; 2]> {
    for (what, signal) in [("killed", Signal::KILL), ("paused", Signal::STOP), ("stopped", Signal::TERM)] {
        let mut times = Vec::new();
        for _ in 0..3 {
            write_through(&follower).await?;
            kill_process(Pid::from_child(&leader.process.0), signal)?;
            // A write that a stopping leader still takes would show no pause at all.
            sleep(Duration::from_millis(20)).await;
            times.push(write_through(&follower).await? + Duration::from_millis(20));
            let cache = leader.kill();
            leader = follower;
            follower = engines.serve("ledger", &cache).await?;
        }
        let longest = percentile(&mut times, 100) / 1e3;
        goal(&format!("Until writes resume, with the leader {what}"), longest, "s", Goal::Under(15.0));
    }
    Ok([leader, follower])
}

async fn time_calls([leader, follower]: &[Server; 2]) -> Result<()> {
    for (name, server) in [("leader", leader), ("follower", follower)] {
        let mut writes = Vec::new();
        let mut reads = Vec::new();
        let mut client = server.client().await?;
        for _ in 0..500 {
            writes.push(write_through(server).await?);
            let started = Instant::now();
            client.get_keys(v1::GetKeysRequest {}).await?;
            reads.push(started.elapsed());
        }
        figure(&format!("One fact through the {name}: median"), percentile(&mut writes, 50), "ms");
        figure(
            &format!("A small read of the {name} just after it: median"),
            percentile(&mut reads, 50),
            "ms",
        );
    }
    Ok(())
}

async fn measure_live(
    when: &str,
    (engines, [leader, follower]): (&Engines, &[Server; 2]),
    collectors: &mut Vec<Collector>,
    length: Duration,
) -> Result<()> {
    let used = || anyhow::Ok([leader.cpu_time()?, follower.cpu_time()?, engines.cpu_time()]);
    let (before, wal_before) = (used()?, engines.wal_bytes()?);
    let started = tokio::time::Instant::now();
    let ((), waits) = live::report(collectors, async {
        sleep(length).await;
        Ok(())
    })
    .await?;

    let slow = waits.iter().filter(|(_, wait)| *wait > Duration::from_millis(100));
    let slow_seconds = BTreeSet::from_iter(slow.map(|(due, _)| (*due - started).as_secs()));
    println!("Seconds with an acknowledgement over 100 ms: {slow_seconds:?}");
    live::print_waits(when, waits.into_iter());
    for ((name, after), before) in
        ["leader", "follower", "two PostgreSQLs"].into_iter().zip(used()?).zip(before)
    {
        figure(
            &format!("Processor time of the {name}"),
            after.saturating_sub(before).div_duration_f64(length),
            "cores",
        );
    }
    figure("PostgreSQL's WAL", (engines.wal_bytes()? - wal_before) / length.as_secs_f64() / 1e3, "kB/s");
    Ok(())
}

async fn live_fleet(engines: &Engines, servers: &[Server; 2], period: Period) -> Result<()> {
    let [leader, follower] = servers;
    let (mut collectors, _) = live::connect(leader, BACKLOG_BATCHES, AS_IF_LIVE).await?;
    let unsealed = engines.postgres.sql("SELECT pg_total_relation_size('gpuledger_samples')");
    figure("Samples in PostgreSQL just before a seal", unsealed.parse::<f64>()? / 1e9, "GB");
    // An hour's samples have come in seconds. What that has left for the follower and the disk is not measured.
    follower.client().await?.get_keys(v1::GetKeysRequest {}).await?;
    engines.postgres.sql("CHECKPOINT");
    output_of(&mut Command::new("sync"))?;

    let segment_count = || Ok::<_, std::io::Error>(leader.data.join("segments").read_dir()?.count());
    let count_before = segment_count()?;
    measure_live("at the leader", (engines, servers), &mut collectors, TICK * MEASURED_TICKS).await?;
    figure("Seals in that time", (segment_count()? - count_before) as f64, "");

    let mut collectors = live::reconnect(collectors, &[leader, follower]).await?;
    measure_live("with half at the follower", (engines, servers), &mut collectors, TICK * 6).await?;
    live::close_under_load(leader, &mut collectors, period).await?;
    figure("The leader's peak memory", leader.process.peak_megabytes()? / 1e3, "GB");
    figure("The follower's peak memory", follower.process.peak_megabytes()? / 1e3, "GB");
    Ok(())
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let period: Period = "2026-06".parse()?;
    let embedded = Server::start(&folder.join("ledger"))?;
    LARGE.import_terms(&embedded, period)?;
    add_month(&embedded, LARGE, period).await?;
    let data = embedded.data.clone();
    // Its samples are sealed, so that the live fleet's own make the next seal due while it is measured.
    figure("The large ledger", embedded.sealed_bytes()? as f64 / 1e9, "GB");

    let engines = Engines::start(folder);
    let started = Instant::now();
    output_of(engines.command("share", "ledger").arg("--data").arg(&data))?;
    figure("Moving it in, and verifying it", started.elapsed().as_secs_f64(), "s");
    let leader = engines.serve("ledger", &data).await?;

    let started = Instant::now();
    let follower = engines.serve("ledger", &folder.join("empty")).await?;
    follower.drafts(period, 1).await?;
    goal("From an empty cache to the first draft", started.elapsed().as_secs_f64(), "s", Goal::Under(30.0));

    let servers = take_over(&engines, [leader, follower]).await?;
    time_calls(&servers).await?;
    live_fleet(&engines, &servers, period).await
}
