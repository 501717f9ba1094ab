//! A ledger after 1 closed month and after 24, at 100,000 allocations a month.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::Period;

use crate::books::{Fleet, START, contract_id};
use crate::close::{LARGE, add_month};
use crate::report::{Goal, figure, goal, median_of, percentile};
use crate::samples::{gpu_id, node_id};
use crate::server::{Server, copy_ledger};

const FLEET: Fleet = Fleet { gpu_count: 10_000, contract_count: 100, ..LARGE };
const FIRST_MONTH: &str = "2024-06";
const CLOSED_MONTHS: usize = 24;
/// A machine's speed drifts from minute to minute, so the two ledgers take turns, and each figure's best counts.
const ROUNDS: usize = 4;

/// What was measured, in what unit, and how much it was.
type Figures = Vec<(&'static str, &'static str, f64)>;

/// `period` is the open month, and has all its facts and samples.
async fn measure(data: &Path, period: Period) -> Result<Figures> {
    let mut server = Server::start(data)?;
    let mut starts: Vec<Duration> = Vec::new();
    for _ in 0..3 {
        let (restarted, time) = server.restart(period).await?;
        server = restarted;
        starts.push(time);
    }

    let draft = percentile(&mut server.drafts(period, 21).await?, 50);
    let mut client = server.client().await?;
    let statement = Some(v1::GetStatementRequest { number: 1, ..Default::default() });
    let oldest = v1::GetStatementDocumentRequest { statement, ..Default::default() };
    let old_statement = median_of(11, async || client.get_statement_document(oldest.clone()).await).await?;
    let all = v1::ListBalancesRequest { page_size: 1000, ..Default::default() };
    let balances = median_of(5, async || client.list_balances(all.clone()).await).await?;
    let memory = server.process.peak_megabytes()?;
    server.kill();

    let (mut closes, close_memory) = Server::closes(data, period, FLEET.contract_count, 1).await?;
    Ok(vec![
        ("start, to the first draft", "ms", percentile(&mut starts, 50)),
        ("peak memory of those reads", "MB", memory),
        ("draft", "ms", draft),
        ("opening the oldest statement", "ms", old_statement),
        ("balances", "ms", balances),
        ("close", "ms", percentile(&mut closes, 50)),
        ("peak memory of the close", "MB", close_memory),
        ("bundle", "MB", bundle_megabytes(data, period).await?),
    ])
}

/// The size of the first contract's bundle, once a copy of the ledger has closed `period`.
async fn bundle_megabytes(data: &Path, period: Period) -> Result<f64> {
    let server = Server::start(&copy_ledger(data, "closed")?)?;
    server.close(period, FLEET.contract_count).await?;
    let request = v1::ExportBundleRequest { contract: contract_id(0), period: period.to_string(), number: 0 };
    let mut parts = server.client().await?.export_bundle(request).await?.into_inner();
    let mut size = 0;
    while let Some(part) = parts.message().await? {
        size += part.content.len();
    }
    std::fs::remove_dir_all(server.kill())?;
    Ok(size as f64 / 1e6)
}

/// A copy of the ledger in which one GPU of each contract has been replaced in the open month.
fn with_inventory_change(data: &Path, period: Period) -> Result<PathBuf> {
    let server = Server::start(&copy_ledger(data, &format!("changed-{period}"))?)?;
    let mut file = "gpu,node,model,start,end\n".to_owned();
    for gpu in (0..FLEET.gpu_count).step_by(80) {
        let node = node_id(gpu / 8);
        file += &format!(
            "{},{node},H100,{START},{period}-20\nspare-{gpu},{node},H100,{period}-20,\n",
            gpu_id(gpu)
        );
    }
    server.import("gpus.csv", &file)?;
    server.stop()
}

/// `ledgers` are the young one and the old one, each with its open month.
async fn compare(when: &str, ledgers: &[(PathBuf, Period)]) -> Result<()> {
    let mut best = [Figures::new(), Figures::new()];
    for _ in 0..ROUNDS {
        for ((data, period), best) in ledgers.iter().zip(&mut best) {
            let mut figures = measure(data, *period).await?;
            for ((.., value), (.., earlier)) in figures.iter_mut().zip(best.iter()) {
                *value = value.min(*earlier);
            }
            *best = figures;
        }
    }

    let [young, old] = best;
    for ((what, unit, at_first), (.., later)) in young.into_iter().zip(old) {
        figure(&format!("1 closed month{when}: {what}"), at_first, unit);
        goal(
            &format!("{CLOSED_MONTHS} against 1{when}: {what}"),
            later / at_first,
            "times",
            Goal::Under(1.3),
        );
    }
    Ok(())
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let data = folder.join("ledger");
    let mut period: Period = FIRST_MONTH.parse()?;
    let mut server = Server::start(&data)?;
    FLEET.import_terms(&server, period)?;

    let mut plain = Vec::new();
    let mut changed = Vec::new();
    for closed_count in 0..=CLOSED_MONTHS {
        add_month(&server, FLEET, period).await?;
        if matches!(closed_count, 1 | CLOSED_MONTHS) {
            server.stop()?;
            plain.push((copy_ledger(&data, &format!("plain-{period}"))?, period));
            changed.push((with_inventory_change(&data, period)?, period));
            server = Server::start(&data)?;
        }
        if closed_count < CLOSED_MONTHS {
            server.close(period, FLEET.contract_count).await?;
            period = period.next();
        }
    }
    server.stop()?;
    compare("", &plain).await?;
    compare(", inventory changed", &changed).await
}
