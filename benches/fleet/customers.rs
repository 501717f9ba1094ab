//! Many small customers who take turns on the same GPUs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gpuledger_api::v1;
use gpuledger_core::{HOUR, Period};

use crate::books::{Allocation, Fleet, PRICES, allocations_file, contract_id, inventory_file, month};
use crate::report::{Goal, figure, goal, percentile};
use crate::server::Server;
use crate::streams::fill;

const ALLOCATIONS_PER_CONTRACT: usize = 10;
const ROWS_PER_FILE: usize = 50_000;

/// Each contract has ten allocations, on GPUs and at times that are far apart. Samples are hourly.
pub(crate) async fn taking_turns(
    server: &Server,
    period: Period,
    contract_count: usize,
    gpu_count: usize,
) -> Result<()> {
    let contract =
        |index: usize| format!("[[contract]]\nid = '{}'\nstart = {period}-01\n", contract_id(index));
    server.import(
        "contracts.toml",
        &(PRICES.to_owned() + &(0..contract_count).map(contract).collect::<String>()),
    )?;
    server.import("gpus.csv", &inventory_file(gpu_count))?;

    let allocations_per_gpu = ALLOCATIONS_PER_CONTRACT * contract_count / gpu_count;
    let fleet = Fleet { gpu_count, contract_count: 2, first_contract_gpus: gpu_count, allocations_per_gpu };
    let in_turn = |(index, row): (usize, Allocation)| Allocation { contract: index % contract_count, ..row };
    let rows = Vec::from_iter(fleet.allocations(period).into_iter().enumerate().map(in_turn));
    for some in rows.chunks(ROWS_PER_FILE) {
        server.import("allocations.csv", &allocations_file(some))?;
    }
    fill(&server.url, fleet.node_count(), month(period), HOUR).await
}

/// The time for all pages of the audit, and the number of its findings.
pub(crate) async fn whole_audit(
    server: &Server,
    period: Period,
    page_size: i32,
) -> Result<(Duration, usize)> {
    let mut client = server.client().await?;
    let mut request = v1::GetAuditRequest { period: period.to_string(), page_size, ..Default::default() };
    let mut finding_count = 0;
    let started = Instant::now();
    loop {
        let page = client.get_audit(request.clone()).await?.into_inner();
        finding_count += page.findings.len();
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok((started.elapsed(), finding_count));
        }
    }
}

/// The times of the statements of 200 contracts, each asked for once.
async fn statements(server: &Server, period: Period, contract_count: usize) -> Result<Vec<Duration>> {
    let mut client = server.client().await?;
    let mut times = Vec::new();
    for index in (0..contract_count).step_by(contract_count / 200) {
        let request = v1::GetStatementRequest {
            contract: contract_id(index),
            period: period.to_string(),
            ..Default::default()
        };
        let started = Instant::now();
        let statement = client.get_statement(request).await?.into_inner().statement.unwrap_or_default();
        times.push(started.elapsed());
        ensure!(!statement.lines.is_empty(), "a statement has no lines");
    }
    Ok(times)
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    const CONTRACT_COUNT: usize = 100_000;
    let period: Period = "2026-06".parse()?;
    let server = Server::start(&folder.join("ledger"))?;
    taking_turns(&server, period, CONTRACT_COUNT, 10_000).await?;

    let server = Server::start(&server.stop()?)?;
    let mut drafts = statements(&server, period, CONTRACT_COUNT).await?;
    figure("One draft: median", percentile(&mut drafts, 50), "ms");
    goal("One draft: p99", percentile(&mut drafts, 99), "ms", Goal::Under(20.0));
    let (time, finding_count) = whole_audit(&server, period, 1000).await?;
    goal(
        &format!("The whole audit, with {finding_count} findings"),
        time.as_secs_f64(),
        "s",
        Goal::Under(30.0),
    );

    let server = Server::start(&server.stop()?)?;
    let time = server.close(period, CONTRACT_COUNT).await?;
    goal("Close", time.as_secs_f64(), "s", Goal::Under(30.0));
    goal("Close: the server's peak memory", server.process.peak_megabytes()? / 1e3, "GB", Goal::Under(2.0));
    let mut closed = statements(&server, period, CONTRACT_COUNT).await?;
    goal("One closed statement: p99", percentile(&mut closed, 99), "ms", Goal::Under(20.0));
    Ok(())
}
