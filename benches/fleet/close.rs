//! Drafts, closes and restarts of a ledger of 100,000 GPUs, and the close of one with dense samples.

use std::path::Path;

use anyhow::Result;
use gpuledger_core::{HOUR, Period, SECOND};

use crate::books::{Fleet, month};
use crate::live;
use crate::report::{Goal, figure, goal, percentile};
use crate::server::Server;
use crate::streams::fill;

pub(crate) const LARGE: Fleet =
    Fleet { gpu_count: 100_000, contract_count: 1000, first_contract_gpus: 1000, allocations_per_gpu: 10 };

/// With hourly samples.
pub(crate) async fn add_month(server: &Server, fleet: Fleet, period: Period) -> Result<()> {
    fleet.import_month(server, period)?;
    fill(&server.url, fleet.node_count(), month(period), HOUR).await
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let (server, period): (_, Period) = (Server::start(&folder.join("ledger"))?, "2026-06".parse()?);
    LARGE.import_terms(&server, period)?;
    add_month(&server, LARGE, period).await?;
    let (server, restart) = server.restart(period).await?;
    goal("Restart after SIGKILL, to the first draft", restart.as_secs_f64(), "s", Goal::Under(2.0));
    let mut drafts = server.drafts(period, 300).await?;
    figure("Draft for 1,000 GPUs: median", percentile(&mut drafts, 50), "ms");
    goal("Draft for 1,000 GPUs: p99", percentile(&mut drafts, 99), "ms", Goal::Under(100.0));
    let data = server.kill();
    let (mut times, megabytes) = Server::closes(&data, period, LARGE.contract_count, 3).await?;
    goal("Close: median", percentile(&mut times, 50) / 1e3, "s", Goal::Under(5.0));
    goal("Close: the server's peak memory", megabytes / 1e3, "GB", Goal::Under(2.0));
    live::during_a_close(&Server::start(&data)?, period).await
}

pub(crate) async fn dense(folder: &Path) -> Result<()> {
    let fleet = Fleet { gpu_count: 10_000, contract_count: 100, ..LARGE };
    let period: Period = "2026-06".parse()?;
    let server = Server::start(&folder.join("ledger"))?;
    fleet.import_terms(&server, period)?;
    fleet.import_month(&server, period)?;
    fill(&server.url, fleet.node_count(), month(period), 10 * SECOND).await?;

    let (mut times, megabytes) = Server::closes(&server.kill(), period, fleet.contract_count, 3).await?;
    goal("Close of 10,000 GPUs at 10 s: median", percentile(&mut times, 50) / 1e3, "s", Goal::Under(2.0));
    figure("The server's peak memory", megabytes, "MB");
    Ok(())
}
