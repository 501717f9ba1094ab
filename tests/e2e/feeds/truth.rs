//! A known truth is written as each source would write it, and must come back to within a scrape at each edge.

use std::ops::Range;
use std::process::Stdio;

use gpuledger_core::{HOUR, Instant, MINUTE, SECOND};
use rand::seq::SliceRandom;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::Value;

use super::wire::{JUNE_MS, Scraped, VERSION_1, answer_query, as_answer, as_request, as_text, labels, send};
use crate::mocks::serve_http;
use crate::support::{Sandbox, Server};
use gpuledger_testkit::worlds::Dice;

const ACCOUNTS: [&str; 2] = ["a", "b"];
const GPU_COUNT: usize = 2;
const START: i64 = JUNE_MS + HOUR;
const END: i64 = START + 3 * HOUR;
/// Hours are printed to six decimals.
const ROUNDING_MS: i64 = 4;

/// One pod or job on one GPU. Between them, a GPU is idle.
struct Run {
    gpu: usize,
    account: &'static str,
    time: Range<i64>,
    percent: i64,
}

struct Truth {
    seed: u64,
    dice: Dice,
    runs: Vec<Run>,
    /// The longest interval between scrapes.
    scrape_ms: i64,
    sandbox: Sandbox,
}

fn seeds() -> Range<u64> {
    0..std::env::var("GPULEDGER_FEED_SEEDS").map_or(8, |it| it.parse().unwrap())
}

fn written(time: i64) -> String {
    (Instant::EPOCH + time).to_string()
}

impl Truth {
    fn new(seed: u64) -> Self {
        let (mut dice, mut runs) = (Dice::new(seed), Vec::new());
        for gpu in 0..GPU_COUNT {
            let mut start = START + 10 * MINUTE + dice.below(600) * SECOND;
            loop {
                let end = start + 15 * MINUTE + dice.below(3000) * SECOND;
                if end > END - 15 * MINUTE {
                    break;
                }
                runs.push(Run {
                    gpu,
                    account: dice.pick(&ACCOUNTS),
                    time: start..end,
                    percent: 2 + dice.below(99),
                });
                start = end + dice.below(2) * dice.below(1200) * SECOND;
            }
        }
        let sandbox = Sandbox::new();
        let contracts =
            ACCOUNTS.map(|it| format!("[[contract]]\nid='{it}'\nstart=2026-06-01\naccounts=['{it}']\n"));
        sandbox.write("terms.toml", format!("[[price]]\nmodel='H100'\nrate='2'\n{}", contracts.concat()));
        sandbox
            .write("gpus.csv", "gpu,node,model,start\nGPU-0,n0,H100,2026-06-01\nGPU-1,n1,H100,2026-06-01\n");
        sandbox.ok("import --data ledger terms.toml gpus.csv");
        Self { seed, dice, runs, scrape_ms: 0, sandbox }
    }

    fn run_at(&self, gpu: usize, time: i64) -> Option<(usize, &Run)> {
        self.runs.iter().enumerate().find(|(_, run)| run.gpu == gpu && run.time.contains(&time))
    }

    fn moment(&mut self) -> i64 {
        START + self.dice.below(END - START)
    }

    /// One scraper's times, with jitter, and with an interval that changes once.
    fn times(&mut self) -> Vec<i64> {
        let (intervals, change) =
            ([(); 2].map(|()| self.dice.pick(&[10, 15, 30, 60]) * SECOND), self.moment());
        self.scrape_ms = self.scrape_ms.max(intervals[0].max(intervals[1]));
        let first = START + self.dice.below(intervals[0]);
        let planned =
            std::iter::successors(Some(first), |time| Some(time + intervals[usize::from(*time > change)]));
        Vec::from_iter(planned.take_while(|time| *time < END).map(|time| time + self.dice.below(20)))
    }

    /// The points of each of up to three scrapers, in order of time. Each node's exporter is upgraded at some time.
    fn scrapes(&mut self) -> Vec<Vec<Scraped>> {
        let (upgrades, are_told_apart) = ([(); GPU_COUNT].map(|()| self.moment()), self.dice.one_in(2));
        let count = 1 + self.seed.cast_signed() % 3;
        let scraper = |number: i64| {
            let (job, times) = (format!("job-{}", if are_told_apart { number } else { 0 }), self.times());
            let point = |(time_ms, gpu): (i64, usize)| {
                let (run, uuid, node) = (self.run_at(gpu, time_ms), format!("GPU-{gpu}"), format!("n{gpu}"));
                let percent = run.map_or(0, |(_, run)| run.percent) as f64;
                let (name, value) = match time_ms < upgrades[gpu] {
                    true => ("DCGM_FI_DEV_GPU_UTIL", percent),
                    false => ("DCGM_FI_DEV_GPU_UTIL_RATIO", percent / 100.0),
                };
                let mut all =
                    labels(&[("__name__", name), ("UUID", &uuid), ("Hostname", &node), ("job", &job)]);
                if let Some((index, run)) = run {
                    all.extend(labels(&[("namespace", run.account), ("pod", &format!("pod-{index}"))]));
                }
                Scraped { labels: all, time_ms, value }
            };
            times.into_iter().flat_map(|time| (0..GPU_COUNT).map(move |gpu| (time, gpu))).map(point).collect()
        };
        (0..count).map(scraper).collect()
    }

    /// Up to three ranges that overlap and cover everything, in any order.
    fn ranges(&mut self) -> Vec<Range<i64>> {
        let mut cuts = vec![START - MINUTE, END + MINUTE];
        (0..self.dice.below(3)).for_each(|_| cuts.push(self.moment()));
        cuts.sort_unstable();
        let mut widen =
            |pair: &[i64]| pair[0] - 3 * MINUTE..pair[1] + 3 * MINUTE + self.dice.below(20 * MINUTE);
        let mut ranges = Vec::from_iter(cuts.windows(2).map(&mut widen));
        ranges.shuffle(&mut self.dice.0);
        ranges
    }

    /// In one command, or in one each.
    fn import(&mut self, files: Vec<String>, flags: &str) {
        let names = Vec::from_iter((0..files.len()).map(|index| format!("file-{index}")));
        names.iter().zip(files).for_each(|(name, content)| self.sandbox.write(name, content));
        let commands = if self.dice.one_in(2) { vec![names.join(" ")] } else { names };
        commands
            .iter()
            .for_each(|names| _ = self.sandbox.ok(&format!("import --data ledger {names} {flags}")));
    }

    fn write_jobs(&mut self) {
        let mut files = Vec::new();
        for range in self.ranges() {
            let mut rows = Vec::new();
            for (id, run) in self
                .runs
                .iter()
                .enumerate()
                .filter(|(_, it)| it.time.start < range.end && range.start < it.time.end)
            {
                let local = |time: i64| written(time).replace('Z', "");
                let (state, end) = if run.time.end < range.end {
                    ("COMPLETED", local(run.time.end))
                } else {
                    ("RUNNING", "Unknown".to_owned())
                };
                rows.push(format!(
                    "{id}|{}|{state}|{}|{end}|n{}|cpu=4,gres/gpu=1\n",
                    run.account,
                    local(run.time.start),
                    run.gpu
                ));
            }
            rows.shuffle(&mut self.dice.0);
            files.extend(
                (!rows.is_empty())
                    .then(|| format!("JobID|Account|State|Start|End|NodeList|AllocTRES\n{}", rows.concat())),
            );
        }
        self.import(files, "");
    }

    fn check(&self) {
        let report = self.sandbox.json("statement --data ledger --period 2026-06");
        let assert_near = |what: &str, hours: &Value, truth: i64, edge_count: usize| {
            let got =
                (hours.as_str().unwrap().parse::<Decimal>().unwrap() * Decimal::from(HOUR)).to_i64().unwrap();
            let allowed = edge_count as i64 * (self.scrape_ms + 20) + ROUNDING_MS;
            assert!(
                (got - truth).abs() <= allowed,
                "seed {}: {what} is {got} ms, not {truth} ± {allowed}",
                self.seed
            );
        };
        let length = |run: &&Run| run.time.end - run.time.start;
        let active = |runs: &[&Run]| runs.iter().map(|run| length(run) * run.percent / 100).sum();
        for (account, statement) in ACCOUNTS.into_iter().zip(report["statements"].as_array().unwrap()) {
            let own = Vec::from_iter(self.runs.iter().filter(|run| run.account == account));
            // Both edges of a run are late, so they are off by one scrape between them.
            assert_near("billable", &statement["hours"]["billable"], own.iter().map(length).sum(), own.len());
            assert_near("active", &statement["hours"]["active"], active(&own), 2 * own.len());
            let blocker = statement["findings"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["kind"] == "oversubscribed_gpu");
            assert_eq!(blocker, None, "seed {}", self.seed);
        }
        let (fleet, all) = (&report["fleet"]["hours"], Vec::from_iter(&self.runs));
        assert_near("the fleet's active", &fleet["active"], active(&all), all.len());
        let observed = ["active", "idle"].map(|it| fleet[it].as_str().unwrap().parse::<Decimal>().unwrap());
        assert_near(
            "observed",
            &(observed[0] + observed[1]).to_string().into(),
            GPU_COUNT as i64 * (END - START),
            2 * GPU_COUNT,
        );
    }
}

#[test]
fn saved_answers_and_scrapes_give_the_truth() {
    for mut truth in seeds().map(Truth::new) {
        let mut points = truth.scrapes().concat();
        points.sort_by_key(|point| point.time_ms);
        let ranges = truth.ranges();
        let file = |range: Range<i64>| {
            let within = points.iter().filter(|it| range.contains(&it.time_ms));
            if truth.dice.one_in(2) { as_answer(within).to_string() } else { as_text(within) }
        };
        let files = ranges.into_iter().map(file).collect();
        truth.import(files, "--pods");
        truth.check();
    }
}

#[test]
fn backfills_give_the_truth() {
    for mut truth in seeds().map(Truth::new) {
        let points = truth.scrapes().concat();
        let address = serve_http(move |head| (200, answer_query(&points, head).to_string()));
        for Range { start, end } in truth.ranges() {
            let (from, to) = (written(start), written(end));
            truth
                .sandbox
                .ok(&format!("import --data ledger --pods --prometheus {address} --from {from} --to {to}"));
        }
        truth.check();
    }
}

#[test]
fn remote_write_gives_the_truth_with_late_and_repeated_requests() {
    for mut truth in seeds().map(Truth::new) {
        let mut requests = Vec::new();
        for points in truth.scrapes() {
            for chunk in points.chunks(2 + truth.dice.below(20) as usize) {
                // Several queues, each with a delay of its own, and now and then a second try.
                for _ in 0..1 + usize::from(truth.dice.one_in(10)) {
                    requests.push((
                        chunk[chunk.len() - 1].time_ms + truth.dice.below(2 * MINUTE),
                        as_request(chunk),
                    ));
                }
            }
        }
        requests.sort();
        let server = Server::start(
            &mut truth.sandbox.command("serve --data ledger --listen 127.0.0.1:0 --pods"),
            Stdio::null(),
        );
        requests.iter().for_each(|(_, body)| assert_eq!(send(&server, "", VERSION_1, body), 204));
        server.kill();
        truth.check();
    }
}

#[test]
fn slurm_s_jobs_and_nvidia_smi_s_logs_give_the_truth() {
    for mut truth in seeds().map(Truth::new) {
        truth.write_jobs();
        let mut times = truth.times();
        if truth.dice.one_in(2) {
            times.extend(truth.times());
            times.sort_unstable();
        }
        let ranges = truth.ranges();
        let row = |(time, gpu): (i64, usize)| {
            let stamp = written(time).replace('-', "/").replace('T', " ").replace('Z', "");
            format!("{stamp}, GPU-{gpu}, {} %\n", truth.run_at(gpu, time).map_or(0, |(_, run)| run.percent))
        };
        let log = |range: Range<i64>| {
            let rows = times
                .iter()
                .filter(|time| range.contains(time))
                .flat_map(|time| (0..GPU_COUNT).map(|gpu| (*time, gpu)));
            format!("timestamp, uuid, utilization.gpu [%]\n{}", String::from_iter(rows.map(row)))
        };
        let logs = ranges.into_iter().map(log).collect();
        truth.import(logs, "");
        truth.check();
    }
}
