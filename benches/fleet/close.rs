//! Drafts, closes and restarts of a ledger of 100,000 GPUs, and of one with many closed months.

use std::path::Path;

use anyhow::Result;
use gpuledger_core::{HOUR, Period};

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
    goal("Restart after SIGKILL, to the first draft", restart.as_secs_f64(), "s", Goal::Under(5.0));
    let mut drafts = server.drafts(period, 300).await?;
    figure("Draft for 1,000 GPUs: median", percentile(&mut drafts, 50), "ms");
    goal("Draft for 1,000 GPUs: p99", percentile(&mut drafts, 99), "ms", Goal::Under(100.0));
    let data = server.kill();
    let (mut times, megabytes) = Server::closes(&data, period, LARGE.contract_count, 3).await?;
    goal("Close: median", percentile(&mut times, 50) / 1e3, "s", Goal::Under(10.0));
    goal("Close: the server's peak memory", megabytes / 1e3, "GB", Goal::Under(2.0));
    live::during_a_close(&Server::start(&data)?, period).await
}

pub(crate) async fn history(folder: &Path) -> Result<()> {
    let fleet = Fleet { gpu_count: 5000, contract_count: 50, ..LARGE };
    let (data, mut period, mut figures): (_, Period, _) =
        (folder.join("ledger"), "2025-06".parse()?, Vec::new());
    let mut server = Server::start(&data)?;
    fleet.import_terms(&server, period)?;
    for closed_count in 0..=10 {
        add_month(&server, fleet, period).await?;
        if matches!(closed_count, 1 | 10) {
            let draft = percentile(&mut server.drafts(period, 51).await?, 50);
            let (mut closes, megabytes) =
                Server::closes(&server.kill(), period, fleet.contract_count, 5).await?;
            figure(&format!("Closed months {closed_count}: draft for 1,000 GPUs, median"), draft, "ms");
            figure(
                &format!("Closed months {closed_count}: close for 5,000 GPUs, median"),
                percentile(&mut closes, 50),
                "ms",
            );
            figure(&format!("Closed months {closed_count}: the server's peak memory"), megabytes, "MB");
            figures.push([draft, percentile(&mut closes, 50)]);
            server = Server::start(&data)?;
        }
        server.close(period, fleet.contract_count).await?;
        period = period.next();
    }
    for (index, what) in ["draft", "close"].into_iter().enumerate() {
        goal(
            &format!("Ten times the closed months: {what}"),
            figures[1][index] / figures[0][index],
            "times",
            Goal::Under(1.5),
        );
    }
    Ok(())
}
