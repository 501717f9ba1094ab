//! A month of 1,000 GPUs at 10 s: its statements against ClickHouse's sum, and against a tenth of the samples.

use std::path::Path;

use anyhow::{Result, ensure};
use gpuledger_core::{Millis, Period, SECOND};

use crate::books::{Fleet, month};
use crate::peers::{self, clickhouse};
use crate::report::{Goal, figure, goal, percentile};
use crate::server::Server;
use crate::streams::{fill, node_over};

const FLEET: Fleet =
    Fleet { gpu_count: 1000, contract_count: 10, first_contract_gpus: 100, allocations_per_gpu: 10 };
const INTERVAL: Millis = 10 * SECOND;

/// Milliseconds for the statements and for the close, and the active hours.
async fn measure(data: &Path, period: Period, interval: Millis) -> Result<[f64; 3]> {
    let server = Server::start(data)?;
    FLEET.import_terms(&server, period)?;
    FLEET.import_month(&server, period)?;
    fill(&server.url, FLEET.node_count(), month(period), interval).await?;
    let (mut times, hours) = server.statements(period, 21).await?;
    let sample_count = FLEET.gpu_count as i64 * month(period).length() / interval;
    let name = format!("{} million samples", sample_count / 1_000_000);
    figure(&format!("{name}: disk"), server.sealed_bytes()? as f64 / sample_count as f64, "bytes a sample");
    let (mut closes, _) = Server::closes(data, period, FLEET.contract_count, 5).await?;
    let [statements, close] = [&mut times, &mut closes].map(|times| percentile(times, 50));
    figure(&format!("{name}: all statements, median"), statements, "ms");
    figure(&format!("{name}: close, median"), close, "ms");
    Ok([statements, close, hours])
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let period: Period = "2026-06".parse()?;
    let tenth = measure(&folder.join("tenth"), period, 10 * INTERVAL).await?;
    let [statements, close, hours] = measure(&folder.join("whole"), period, INTERVAL).await?;
    goal("Ten times the samples: statements", statements / tenth[0], "times", Goal::Under(1.5));
    goal("Ten times the samples: close", close / tenth[1], "times", Goal::Under(1.5));

    let gpus =
        (0..FLEET.node_count()).flat_map(|node| peers::by_gpu(node_over(node, month(period), INTERVAL)));
    let (rows, allocations) = (folder.join("rows"), FLEET.allocations(period));
    clickhouse::write_rows(&rows, gpus, &allocations)?;
    for (way, milliseconds, theirs) in clickhouse::sums(folder, &rows, &allocations)? {
        // It takes no time out for incidents, which cover a quarter of a percent.
        ensure!(
            (1.0..1.01).contains(&(theirs / hours)),
            "ClickHouse finds {theirs} active hours, and gpuledger {hours}"
        );
        figure(&format!("ClickHouse, {way}: best of 5"), milliseconds, "ms");
        goal(
            &format!("Statements against ClickHouse, {way}"),
            milliseconds / statements,
            "times",
            Goal::AtLeast(20.0),
        );
    }
    Ok(())
}
