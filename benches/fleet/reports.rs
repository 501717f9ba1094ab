//! Starts and stops as a billing system reports them, what is spendable meanwhile, and how soon events come.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gpuledger_api::fields::{instant, stamp};
use gpuledger_api::{clock, v1};
use gpuledger_core::{HOUR, Period, Zone};
use tokio::task::JoinSet;

use crate::books::{PRICES, contract_id, inventory_file, month};
use crate::peers::postgres;
use crate::report::{Goal, figure, goal, percentile};
use crate::samples::gpu_id;
use crate::server::Server;

const CONTRACT_COUNT: usize = 100_000;
/// The first contracts have this many closed months, and the others one.
const OLD_COUNT: usize = 200;
const OLD_MONTH_COUNT: usize = 24;
const GPU_COUNT: usize = 10_000;
const JOBS_PER_BATCH: usize = 500;
const CALLER_COUNT: usize = 64;
const LENGTH: Duration = Duration::from_secs(15);

/// The start and the stop of a job of an hour. The jobs take turns on the GPUs from `origin` on.
fn job(id: String, index: usize, origin: gpuledger_core::Instant) -> [v1::Allocation; 2] {
    let start = origin + (index / GPU_COUNT) as i64 * HOUR;
    let stop = v1::Allocation { id: id.clone(), end_time: stamp(start + HOUR), ..Default::default() };
    let contract = contract_id(index % CONTRACT_COUNT);
    let target = Some(v1::allocation::Target::Gpu(gpu_id(index % GPU_COUNT)));
    [v1::Allocation { id, contract, target, start_time: stamp(start), ..Default::default() }, stop]
}

/// Has `caller_count` callers send the requests that `requests_of` gives for 0, 1, 2 and so on, until it gives none.
/// Returns the messages a second.
async fn send(
    server: &Server,
    caller_count: usize,
    requests_of: impl Fn(usize) -> Option<[Vec<v1::Allocation>; 2]> + Send + Sync + 'static,
) -> Result<f64> {
    let shared = Arc::new((requests_of, AtomicUsize::new(0)));
    let mut callers = JoinSet::new();
    let started = Instant::now();
    for _ in 0..caller_count {
        let mut client = server.client().await?;
        let shared = shared.clone();
        callers.spawn(async move {
            let (requests_of, next) = &*shared;
            let mut count = 0;
            while let Some(requests) = requests_of(next.fetch_add(1, Ordering::Relaxed)) {
                for allocations in requests {
                    count += allocations.len();
                    let request = v1::ReportUseRequest { allocations, ..Default::default() };
                    let problems = client.report_use(request).await?.into_inner().problems;
                    ensure!(problems.is_empty(), "{:?}", problems[0]);
                }
            }
            Ok(count)
        });
    }
    let count = callers.join_all().await.into_iter().sum::<Result<usize>>()?;
    Ok(count as f64 / started.elapsed().as_secs_f64())
}

/// Single starts and stops, for [`LENGTH`].
async fn send_singly(
    server: &Server,
    caller_count: usize,
    prefix: &'static str,
    period: Period,
) -> Result<f64> {
    let origin = month(period).start;
    let deadline = Instant::now() + LENGTH;
    let one_job = move |index| job(format!("{prefix}-{index}"), index, origin).map(|message| vec![message]);
    send(server, caller_count, move |index| (Instant::now() < deadline).then(|| one_job(index))).await
}

/// The times of `GetSpendable` for the old contracts and for the others, in turn for [`LENGTH`].
async fn spendable_times(server: &Server) -> Result<[Vec<Duration>; 2]> {
    let mut client = server.client().await?;
    let mut times = [Vec::new(), Vec::new()];
    let deadline = Instant::now() + LENGTH;
    for turn in (0..).take_while(|_| Instant::now() < deadline) {
        let indexes = [turn % OLD_COUNT, OLD_COUNT + turn * 7919 % (CONTRACT_COUNT - OLD_COUNT)];
        for (times, index) in times.iter_mut().zip(indexes) {
            let request = v1::GetSpendableRequest { contract: contract_id(index), ..Default::default() };
            let started = Instant::now();
            let answer = client.get_spendable(request).await?.into_inner();
            times.push(started.elapsed());
            ensure!(answer.spendable.parse::<f64>()? < 1000.0, "the use was not counted");
        }
    }
    Ok(times)
}

/// The longest time from an empty wallet to its event, of a few that a report empties and a few that time does.
/// It uses the contracts from `first` on.
async fn longest_event_delay(server: &Server, first: usize) -> Result<f64> {
    let mut client = server.client().await?;
    let mut longest = 0;
    for index in first..first + 6 {
        let contract = contract_id(index);
        let kinds = vec!["balance_empty".to_owned()];
        let asked =
            v1::StreamEventsRequest { contract: contract.clone(), kinds, follow: true, after_number: 0 };
        let mut events = client.stream_events(asked).await?.into_inner();

        // These GPUs spend the wallet in a few seconds, so one that began an hour ago has spent it already.
        let reported = clock::now();
        let start = v1::Allocation {
            id: format!("spree-{index}"),
            contract: contract.clone(),
            target: Some(v1::allocation::Target::AnyOfModel("H100".to_owned())),
            gpu_count: Some(500_000),
            start_time: stamp(reported + if index % 2 == 0 { -HOUR } else { 0 }),
            ..Default::default()
        };
        let request = v1::ReportUseRequest { allocations: vec![start], ..Default::default() };
        ensure!(
            client.report_use(request).await?.into_inner().problems.is_empty(),
            "the start is not billed"
        );
        let funds = client.get_spendable(v1::GetSpendableRequest { contract, ..Default::default() }).await?;
        let cause = if index % 2 == 0 { reported } else { instant("", funds.into_inner().run_out_time)? };

        ensure!(events.message().await?.is_some(), "the stream ended");
        longest = longest.max(clock::now() - cause);
    }
    Ok(longest as f64 / 1000.0)
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let present = Period::containing(clock::now(), &Zone::default());
    let last = present.previous();
    let earlier = Vec::from_iter(
        std::iter::successors(Some(last), |period| Some(period.previous())).take(OLD_MONTH_COUNT),
    );
    let contract = |index: usize| {
        let first = if index < OLD_COUNT { earlier[OLD_MONTH_COUNT - 1] } else { last };
        let terms = "wallet = true\nprepayment = [{ id = 'first', amount = '1000' }]";
        format!("[[contract]]\nid = '{}'\nstart = {first}-01\n{terms}\n", contract_id(index))
    };
    let server = Server::start(&folder.join("ledger"))?;
    server.import(
        "contracts.toml",
        &(PRICES.to_owned() + &String::from_iter((0..CONTRACT_COUNT).map(contract))),
    )?;
    server.import("gpus.csv", &inventory_file(GPU_COUNT))?;

    let origin = month(last).start;
    let batch = move |batch: usize| {
        let indexes = batch * JOBS_PER_BATCH..(batch + 1) * JOBS_PER_BATCH;
        let jobs = indexes.map(|index| job(format!("job-{index}"), index, origin));
        let (starts, stops) = jobs.map(<(_, _)>::from).unzip();
        (batch * JOBS_PER_BATCH < 5 * CONTRACT_COUNT).then_some([starts, stops])
    };
    goal("ReportUse in batches", send(&server, 4, batch).await?, "messages/s", Goal::AtLeast(50_000.0));

    for period in earlier.iter().rev() {
        server.close(*period, if *period == last { CONTRACT_COUNT } else { OLD_COUNT }).await?;
    }
    let server = Server::start(&server.stop()?)?;
    let theirs = postgres::upserts_per_second(folder, CALLER_COUNT, LENGTH)?;
    figure("PostgreSQL's single upserts", theirs, "a second");
    let ours = send_singly(&server, CALLER_COUNT, "single", present).await?;
    figure("ReportUse's single messages", ours, "a second");
    goal("Against PostgreSQL", ours / theirs, "times", Goal::AtLeast(1.0));

    let (rate, times) = tokio::join!(send_singly(&server, 4, "meanwhile", present), spendable_times(&server));
    figure("Reported while GetSpendable is timed", rate?, "messages/s");
    for (mut times, age) in times?.into_iter().zip([OLD_MONTH_COUNT, 1]) {
        figure(&format!("GetSpendable, {age} months closed: median"), percentile(&mut times, 50), "ms");
        goal(
            &format!("GetSpendable, {age} months closed: p99"),
            percentile(&mut times, 99),
            "ms",
            Goal::Under(5.0),
        );
    }

    let (rate, delay) = tokio::join!(
        send_singly(&server, 4, "busy", present.next()),
        longest_event_delay(&server, OLD_COUNT)
    );
    rate?;
    goal("An event's delay while use is reported flat out", delay?, "s", Goal::Under(5.0));
    let server = Server::start(&server.stop()?)?;
    goal(
        "An event's delay just after a start",
        longest_event_delay(&server, OLD_COUNT + 10).await?,
        "s",
        Goal::Under(5.0),
    );
    Ok(())
}
