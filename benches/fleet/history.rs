//! A ledger after 1 closed month and after 24, at 100,000 allocations a month.

use std::path::Path;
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

/// What was measured, in what unit, and how much it was.
type Figures = Vec<(&'static str, &'static str, f64)>;

/// `period` is the open month, and has all its facts and samples.
async fn measure(data: &Path, period: Period) -> Result<Figures> {
    let mut server = Server::start(data)?;
    let mut starts: Vec<Duration> = Vec::new();
    for _ in 0..9 {
        let (restarted, time) = server.restart(period).await?;
        server = restarted;
        starts.push(time);
    }

    let draft = percentile(&mut server.drafts(period, 51).await?, 50);
    let mut client = server.client().await?;
    let statement = Some(v1::GetStatementRequest { number: 1, ..Default::default() });
    let oldest = v1::GetStatementDocumentRequest { statement, ..Default::default() };
    let old_statement = median_of(21, async || client.get_statement_document(oldest.clone()).await).await?;
    let all = v1::ListBalancesRequest { page_size: 1000, ..Default::default() };
    let balances = median_of(9, async || client.list_balances(all.clone()).await).await?;
    let memory = server.process.peak_megabytes()?;
    server.kill();

    let (mut closes, close_memory) = Server::closes(data, period, FLEET.contract_count, 5).await?;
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
    let request = v1::ExportBundleRequest { contract: contract_id(0), period: period.to_string() };
    let mut parts = server.client().await?.export_bundle(request).await?.into_inner();
    let mut size = 0;
    while let Some(part) = parts.message().await? {
        size += part.content.len();
    }
    std::fs::remove_dir_all(server.kill())?;
    Ok(size as f64 / 1e6)
}

/// The same, after one GPU of each contract has been replaced in the open month.
async fn measure_after_inventory_change(data: &Path, period: Period) -> Result<Figures> {
    let server = Server::start(&copy_ledger(data, "changed")?)?;
    let mut file = "gpu,node,model,start,end\n".to_owned();
    for gpu in (0..FLEET.gpu_count).step_by(80) {
        let node = node_id(gpu / 8);
        file += &format!(
            "{},{node},H100,{START},{period}-20\nspare-{gpu},{node},H100,{period}-20,\n",
            gpu_id(gpu)
        );
    }
    server.import("gpus.csv", &file)?;
    let changed = server.stop()?;
    let figures = measure(&changed, period).await?;
    std::fs::remove_dir_all(changed)?;
    Ok(figures)
}

fn compare(when: &str, young: &Figures, old: &Figures) {
    for ((what, unit, at_first), (_, _, later)) in young.iter().zip(old) {
        figure(&format!("1 closed month{when}: {what}"), *at_first, unit);
        goal(
            &format!("{CLOSED_MONTHS} against 1{when}: {what}"),
            later / at_first,
            "times",
            Goal::Under(1.3),
        );
    }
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
            plain.push(measure(&data, period).await?);
            changed.push(measure_after_inventory_change(&data, period).await?);
            server = Server::start(&data)?;
        }
        if closed_count < CLOSED_MONTHS {
            server.close(period, FLEET.contract_count).await?;
            period = period.next();
        }
    }
    compare("", &plain[0], &plain[1]);
    compare(", inventory changed", &changed[0], &changed[1]);
    Ok(())
}
