//! 12,500 nodes on a connection each, every one sending a batch and a heartbeat each 10 s.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_api::{clock, v1};
use gpuledger_core::{Millis, Period, SECOND};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::books::{Fleet, allocations_file};
use crate::close::{LARGE, add_month};
use crate::report::{Goal, figure, goal, percentile};
use crate::samples::Node;
use crate::server::{Server, copy_ledger, disk_bytes, gpuledger, output_of};
use crate::streams::{Stream, encoded, folded};

const INTERVAL: Millis = 10 * SECOND;
pub(crate) const TICK: Duration = Duration::from_secs(10);
/// Just short of what makes the server seal, so that it does so while it is measured.
pub(crate) const BACKLOG_BATCHES: usize = 395;
/// Two folds, as a collector has unanswered.
const BATCHES_AT_ONCE: usize = 1024;
/// The server takes folds this short apart, and so holds their samples as it holds live ones.
pub(crate) const AS_IF_LIVE: usize = 100;
pub(crate) const MEASURED_TICKS: u32 = 18;

pub(crate) struct Collector {
    node: Node,
    stream: Stream,
}

/// When each batch was due, and how long after that it was acknowledged.
type Waits = Vec<(Instant, Duration)>;

/// Connects every node, and has them all send `batch_count` batches, `at_once` at a time.
pub(crate) async fn connect(
    server: &Server,
    batch_count: usize,
    at_once: usize,
) -> Result<(Vec<Collector>, Duration)> {
    let (start, mut all) = (clock::now() + -(batch_count as i64 * INTERVAL), Vec::new());
    for number in 0..LARGE.node_count() {
        all.push(Collector {
            node: Node::new(number, start, INTERVAL),
            stream: Stream::open(&server.url).await?,
        });
    }
    let started = Instant::now();
    let catch_up = |mut it: Collector| async move {
        for done in (0..batch_count).step_by(at_once) {
            it.stream.send(folded(&mut it.node, at_once.min(batch_count - done))).await?;
        }
        anyhow::Ok(it)
    };
    let all = all.into_iter().map(catch_up).collect::<JoinSet<_>>().join_all().await;
    Ok((all.into_iter().collect::<Result<_>>()?, started.elapsed()))
}

/// Opens each node's stream again, to the one of `servers` that its number picks.
pub(crate) async fn reconnect(collectors: Vec<Collector>, servers: &[&Server]) -> Result<Vec<Collector>> {
    let mut again = Vec::new();
    for Collector { node, .. } in collectors {
        let stream = Stream::open(&servers[node.number % servers.len()].url).await?;
        again.push(Collector { node, stream });
    }
    Ok(again)
}

/// Keeps the fleet reporting for as long as `meanwhile` takes.
pub(crate) async fn report<T>(
    collectors: &mut Vec<Collector>,
    meanwhile: impl Future<Output = Result<T>>,
) -> Result<(T, Waits)> {
    let (stop, started, count) = (CancellationToken::new(), Instant::now(), collectors.len() as u32);
    let run = |mut it: Collector| {
        let (stop, mut due, mut waits) =
            (stop.clone(), started + TICK * it.node.number as u32 / count, Waits::new());
        async move {
            while stop.run_until_cancelled(sleep_until(due)).await.is_some() {
                it.stream.send([encoded(it.node.batch(1))]).await?;
                waits.push((due, due.elapsed()));
                let status = Some(it.node.status(clock::now()));
                LedgerServiceClient::new(it.stream.channel.clone())
                    .report_status(v1::ReportStatusRequest { status })
                    .await?;
                due += TICK;
            }
            anyhow::Ok((it, waits))
        }
    };
    let (running, mut all): (JoinSet<_>, _) = (collectors.drain(..).map(run).collect(), Waits::new());
    let outcome = meanwhile.await?;
    stop.cancel();
    for ended in running.join_all().await {
        let (collector, waits) = ended?;
        collectors.push(collector);
        all.extend(waits);
    }
    Ok((outcome, all))
}

pub(crate) fn print_waits(when: &str, waits: impl Iterator<Item = (Instant, Duration)>) {
    let mut waits: Vec<Duration> = waits.map(|(_, wait)| wait).collect();
    figure(&format!("Acknowledgement {when}: median"), percentile(&mut waits, 50), "ms");
    goal(
        &format!("Acknowledgement {when}: p99 of {}", waits.len()),
        percentile(&mut waits, 99),
        "ms",
        Goal::Under(100.0),
    );
    figure(&format!("Acknowledgement {when}: longest"), percentile(&mut waits, 100), "ms");
}

pub(crate) async fn close_under_load(
    server: &Server,
    collectors: &mut Vec<Collector>,
    period: Period,
) -> Result<()> {
    let close = async {
        sleep(TICK).await;
        let started = Instant::now();
        server.close(period, LARGE.contract_count).await.map(|time| started..started + time)
    };
    let (during, waits) = report(collectors, close).await?;
    figure("Close under the live fleet", (during.end - during.start).as_secs_f64(), "s");
    print_waits("during the close", waits.into_iter().filter(|(due, _)| during.contains(due)));
    Ok(())
}

/// Imports a million allocations as one write.
async fn import_under_load(server: &Server, collectors: &mut Vec<Collector>, period: Period) -> Result<()> {
    let path = server.data.with_file_name("allocations.csv");
    std::fs::write(&path, allocations_file(&LARGE.allocations(period)))?;
    output_of(Command::new("sync").arg(&path))?;
    let mut command = gpuledger();
    command.args(["import", "--server", &server.url]).arg(path);

    let import = async {
        sleep(TICK).await;
        let started = Instant::now();
        tokio::task::spawn_blocking(move || output_of(&mut command)).await??;
        let time = started.elapsed();
        // The history is saved after the import is answered.
        sleep(TICK).await;
        Ok((started, time))
    };
    let ((started, time), waits) = report(collectors, import).await?;
    figure("Import of a million rows under the live fleet", time.as_secs_f64(), "s");
    print_waits("during the import", waits.into_iter().filter(|(due, _)| *due >= started));
    Ok(())
}

pub(crate) async fn during_a_close(server: &Server, period: Period) -> Result<()> {
    close_under_load(server, &mut connect(server, 1, 1).await?.0, period).await?;
    figure(
        "The server's peak memory, with the live fleet and the close",
        server.process.peak_megabytes()? / 1e3,
        "GB",
    );
    Ok(())
}

/// The whole fleet reconnects to a copy of the ledger, with a backlog on every node.
async fn catch_up(data: &Path) -> Result<()> {
    let backlog =
        std::env::var("GPULEDGER_BENCH_BACKLOG").map_or(Ok(BACKLOG_BATCHES), |count| count.parse())?;
    let server = Server::start(&copy_ledger(data, "backlog")?)?;
    figure("The server's memory with no collector", server.process.peak_megabytes()?, "MB");
    let (_, time) = connect(&server, backlog, BATCHES_AT_ONCE).await?;
    let rate = (backlog * LARGE.gpu_count) as f64 / time.as_secs_f64() / 1e6;
    figure(&format!("The whole fleet at once, {backlog} batches each"), rate, "million samples/s");
    figure("The server's peak memory in that", server.process.peak_megabytes()? / 1e3, "GB");
    Ok(std::fs::remove_dir_all(server.kill())?)
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let (data, period): (_, Period) = (folder.join("ledger"), "2026-06".parse()?);
    let (fleet, server) = (Fleet { allocations_per_gpu: 1, ..LARGE }, Server::start(&data)?);
    fleet.import_terms(&server, period)?;
    add_month(&server, fleet, period).await?;
    let bytes_before = server.sealed_bytes()?;

    catch_up(&data).await?;

    let server = Server::start(&data)?;
    let (collectors, _) = connect(&server, BACKLOG_BATCHES, AS_IF_LIVE).await?;
    figure("The sample log before its seal", disk_bytes(&data.join("samples"))? as f64 / 1e9, "GB");

    let (data, copy) = (server.kill(), folder.join("copy"));
    output_of(Command::new("cp").arg("-a").args([&data, &copy]))?;
    let (server, restart) = Server::start(&copy)?.restart(period).await?;
    let bytes = (server.sealed_bytes()? - bytes_before) as f64 / (BACKLOG_BATCHES * LARGE.gpu_count) as f64;
    std::fs::remove_dir_all(copy)?;
    goal("Disk, once that is sealed", bytes, "bytes a sample", Goal::Under(4.0));
    figure("Restart after SIGKILL with that log", restart.as_secs_f64(), "s");

    let server = Server::start(&data)?;
    figure("The server's memory with those samples", server.process.peak_megabytes()?, "MB");
    let mut again = reconnect(collectors, &[&server]).await?;
    figure("The same, once every node has connected", server.process.peak_megabytes()?, "MB");
    let (segment_count, used) = (data.join("segments").read_dir()?.count(), server.cpu_time()?);
    let length = TICK * MEASURED_TICKS;
    let ((), waits) = report(&mut again, async {
        sleep(length).await;
        Ok(())
    })
    .await?;
    goal(
        "The server's processor time",
        (server.cpu_time()? - used).div_duration_f64(length),
        "cores",
        Goal::Under(0.3),
    );
    figure("Seals in that time", (data.join("segments").read_dir()?.count() - segment_count) as f64, "");
    print_waits("of the live fleet", waits.into_iter());
    close_under_load(&server, &mut again, period).await?;
    goal("The server's peak memory", server.process.peak_megabytes()? / 1e3, "GB", Goal::Under(1.0));
    import_under_load(&server, &mut again, period.next()).await?;
    figure("The server's peak memory, with the import", server.process.peak_megabytes()? / 1e3, "GB");
    Ok(())
}
