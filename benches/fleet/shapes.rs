//! Shapes of ledger in which work could grow faster than the job, each at one size and at ten times that.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gpuledger_api::v1;
use gpuledger_core::{Millis, Period, SECOND, Span};
use tokio::task::JoinSet;

use crate::books::{PRICES, contract_id, inventory_file, month, table};
use crate::customers::{taking_turns, whole_audit};
use crate::report::{Goal, figure, goal, median_of, percentile};
use crate::samples::gpu_id;
use crate::server::Server;

const MONTH: &str = "2026-06";
const SLA: &str = "sla = { unit = 'gpu', tiers = [{ below = '99.9', credit = '10' }] }\n";

fn contract(index: usize, terms: &str) -> String {
    format!("[[contract]]\nid = '{}'\nstart = {MONTH}-01\n{terms}", contract_id(index))
}

fn first_statement() -> v1::GetStatementRequest {
    v1::GetStatementRequest { contract: contract_id(0), period: MONTH.to_owned(), ..Default::default() }
}

/// The first half of the `index`th of `count` equal parts of the month.
fn slot(index: usize, count: usize) -> Result<Span> {
    let month = month(MONTH.parse()?);
    let length: Millis = month.length() / count as i64 / SECOND * SECOND;
    let start = month.start + index as i64 * length;
    Ok(Span::new(start, start + length / 2))
}

/// A table of `count` rows that follow each other in time. `row` gives each one's cells before its start and end.
fn in_slots(header: &str, count: usize, row: impl Fn(usize) -> String) -> Result<String> {
    let line =
        |index: usize| slot(index, count).map(|Span { start, end }| format!("{},{start},{end}", row(index)));
    let lines: Vec<String> = (0..count).map(line).collect::<Result<_>>()?;
    Ok(table(&format!("{header},start,end"), lines.into_iter()))
}

fn import_terms(server: &Server, contracts: &str) -> Result<()> {
    server.import("contracts.toml", &format!("{PRICES}{contracts}"))?;
    server.import("gpus.csv", &inventory_file(8))
}

async fn draft_time(server: &Server) -> Result<f64> {
    let mut client = server.client().await?;
    median_of(5, async || client.get_statement(first_statement()).await).await
}

/// Milliseconds for a close.
async fn customers(server: Server, scale: usize) -> Result<f64> {
    taking_turns(&server, MONTH.parse()?, 500 * scale, 200).await?;
    let (mut times, _) = Server::closes(&server.stop()?, MONTH.parse()?, 500 * scale, 3).await?;
    Ok(percentile(&mut times, 50))
}

/// Milliseconds for all pages of an audit.
async fn audit(server: Server, scale: usize) -> Result<f64> {
    taking_turns(&server, MONTH.parse()?, 500 * scale, 200).await?;
    let server = Server::start(&server.stop()?)?;
    median_of(3, async || whole_audit(&server, MONTH.parse()?, 10).await).await
}

/// Milliseconds to import five rows for each account.
async fn accounts(server: Server, scale: usize) -> Result<f64> {
    let count = 2000 * scale;
    import_terms(
        &server,
        &(0..count)
            .map(|index| contract(index, &format!("accounts = ['team-{index}']\n")))
            .collect::<String>(),
    )?;
    let rows = in_slots("id,account,gpu", 5 * count, |index| {
        format!("job-{index},team-{},{}", index % count, gpu_id(0))
    })?;
    let started = Instant::now();
    server.import("allocations.csv", &rows)?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// Milliseconds for all pages of a line's explanation.
async fn jobs(server: Server, scale: usize) -> Result<f64> {
    import_terms(&server, &contract(0, ""))?;
    let row = |index: usize| format!("job-{index},{},{}", contract_id(0), gpu_id(index % 8));
    server.import("allocations.csv", &in_slots("id,contract,gpu", 10_000 * scale, row)?)?;
    let server = Server::start(&server.stop()?)?;

    let mut client = server.client().await?;
    let line_id = "on_demand/H100/3.00".to_owned();
    let first_page =
        v1::ExplainLineRequest { statement: Some(first_statement()), line_id, ..Default::default() };
    let explain = async || {
        let mut request = first_page.clone();
        loop {
            request.page_token = client.explain_line(request.clone()).await?.into_inner().next_page_token;
            if request.page_token.is_empty() {
                return anyhow::Ok(());
            }
        }
    };
    median_of(5, explain).await
}

/// Milliseconds for a draft.
async fn incidents(server: Server, scale: usize) -> Result<f64> {
    import_terms(&server, &contract(0, SLA))?;
    server.import(
        "allocations.csv",
        &format!("contract,gpu,start\n{},{},{MONTH}-01\n", contract_id(0), gpu_id(0)),
    )?;
    server.import(
        "incidents.csv",
        &in_slots("id,gpu", 2000 * scale, |index| format!("outage-{index},{}", gpu_id(0)))?,
    )?;
    draft_time(&server).await
}

/// Milliseconds for a draft.
async fn reservations(server: Server, scale: usize) -> Result<f64> {
    let count = 100 * scale;
    let mut terms = String::new();
    for index in 0..count {
        let Span { start, end } = slot(index, count)?;
        terms += &format!(
            "[[contract.reservation]]\nmodel = 'H100'\ngpus = 8\nrate = '2.10'\nstart = {start}\nend = {end}\n"
        );
        terms += &format!(
            "[[contract.credit]]\nid = 'credit-{index}'\namount = '1'\nstart = {start}\nend = {end}\n"
        );
    }
    import_terms(&server, &contract(0, &terms))?;
    draft_time(&server).await
}

/// Milliseconds for a withdrawal that is valued against an approval limit, among many other contracts.
async fn withdrawal(server: Server, scale: usize) -> Result<f64> {
    taking_turns(&server, MONTH.parse()?, 500 * scale, 200).await?;
    let server = Server::start_with(&server.stop()?, &["--approval-above", "1000000"])?;
    let mut client = server.client().await?;
    let listing = v1::ListFactsRequest { kind: "allocations".to_owned(), ..Default::default() };
    let mut changes = client
        .list_facts(listing)
        .await?
        .into_inner()
        .versions
        .into_iter()
        .filter_map(|version| version.change);
    let withdraw = async || {
        let changes = Vec::from_iter(changes.next().map(|change| v1::FactChange { void: true, ..change }));
        client
            .write_facts(v1::WriteFactsRequest { changes, actor: "bench".to_owned(), ..Default::default() })
            .await
    };
    median_of(21, withdraw).await
}

async fn compare(
    folder: &Path,
    what: &str,
    size: &str,
    measure: impl AsyncFn(Server, usize) -> Result<f64>,
) -> Result<()> {
    let mut times = Vec::new();
    for scale in [1, 10] {
        let own = tempfile::tempdir_in(folder)?;
        times.push(measure(Server::start(&own.path().join("ledger"))?, scale).await?);
    }
    figure(&format!("{what}: {size}"), times[0], "ms");
    goal(&format!("{what}: ten times that"), times[1] / times[0], "times", Goal::Under(12.0));
    Ok(())
}

/// The processor time that 24 audits cost after their caller has gone, and the rate of small writes.
async fn callers(folder: &Path) -> Result<()> {
    let period: Period = MONTH.parse()?;
    let server = Server::start(&folder.join("ledger"))?;
    taking_turns(&server, period, 20_000, 2000).await?;
    let server = Server::start(&server.stop()?)?;
    let client = server.client().await?;

    let mut abandoned = JoinSet::new();
    for _ in 0..24 {
        let mut client = client.clone();
        abandoned.spawn(async move {
            client.get_audit(v1::GetAuditRequest { period: period.to_string(), ..Default::default() }).await
        });
    }
    tokio::time::sleep(Duration::from_millis(500)).await;
    ensure!(abandoned.try_join_next().is_none(), "an audit ended before it was abandoned");
    abandoned.shutdown().await;
    let used = server.cpu_time()?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    figure(
        "24 abandoned audits: processor time once their caller has gone",
        (server.cpu_time()? - used).as_secs_f64(),
        "s",
    );
    figure("24 abandoned audits: the server's peak memory", server.process.peak_megabytes()?, "MB");

    for writer_count in [1, 32] {
        let started = Instant::now();
        let writers: JoinSet<_> = (0..writer_count)
            .map(|writer| write_one_by_one(client.clone(), format!("{writer_count}-{writer}")))
            .collect();
        let written: usize = writers.join_all().await.into_iter().sum::<Result<_>>()?;
        figure(
            &format!("Writes of one fact, {writer_count} at a time"),
            written as f64 / started.elapsed().as_secs_f64(),
            "a second",
        );
    }
    Ok(())
}

async fn write_one_by_one(mut client: crate::server::Client, writer: String) -> Result<usize> {
    const WRITE_COUNT: usize = 300;
    for index in 0..WRITE_COUNT {
        let allocation = serde_json::json!({
            "id": format!("small-{writer}-{index}"), "contract": contract_id(0), "gpu": gpu_id(0), "start_time": "2026-07-01T00:00:00Z",
        });
        let request = serde_json::json!({ "changes": [{ "fact": { "allocation": allocation } }] });
        let request: v1::WriteFactsRequest = gpuledger_api::json::from_json(request.to_string().as_bytes())
            .map_err(anyhow::Error::from_boxed)?;
        client.write_facts(request).await?;
    }
    Ok(WRITE_COUNT)
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    compare(folder, "Close", "500 customers on 200 GPUs", customers).await?;
    compare(folder, "Audit in pages of 10", "500 customers on 200 GPUs", audit).await?;
    compare(folder, "Withdrawal under --approval-above", "500 customers", withdrawal).await?;
    compare(folder, "Import", "2,000 accounts", accounts).await?;
    compare(folder, "Explanation", "10,000 jobs", jobs).await?;
    compare(folder, "Draft with incidents", "2,000 on one GPU", incidents).await?;
    compare(folder, "Draft with reservations and credits", "100 of each", reservations).await?;
    callers(folder).await
}
