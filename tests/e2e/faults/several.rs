//! Seeded faults in three servers, PostgreSQL with a synchronous replica, and a bucket. The checks are those of one
//! server's faults, on each of the three.
//!
//! `GPULEDGER_FAULTS` makes a longer run, and `GPULEDGER_FAULT_SEED` says where it starts.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gpuledger_core::Period;
use gpuledger_testkit::engines::{Replica, Seaweed};
use gpuledger_testkit::worlds::{Dice, name};
use rand::seq::SliceRandom;
use rustix::process::Signal;
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::PATIENCE;
use super::disk::Disk;
use super::promises::{Promises, send, statements};
use super::site::{LOOK_TIME, Site};
use super::wire::{Acknowledged, Wire};
use super::work::{self, COLLECTOR_COUNT, FIRST_MONTH, Month};
use crate::deals::ledger_with;
use crate::events::events;
use crate::shared::cable::{Switch, Trap, is_signed};
use crate::shared::cluster::Cluster;
use crate::support::{Process, Sandbox, Server, eventually, figures};

const SERVER_COUNT: usize = 3;
/// A caller gives up on a server after this long, and asks another.
const CALL_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    LeaderKilled,
    LeaderLosesDisk,
    LeaderPaused,
    LeaderCutOff,
    /// With SIGTERM, as in a rolling upgrade.
    LeaderStopped,
    FollowerLosesDisk,
    DatabaseRestarted,
    ReplicaPromoted,
    StoreAway,
}

const FAULTS: [Fault; 9] = [
    Fault::LeaderKilled,
    Fault::LeaderLosesDisk,
    Fault::LeaderPaused,
    Fault::LeaderCutOff,
    Fault::LeaderStopped,
    Fault::FollowerLosesDisk,
    Fault::DatabaseRestarted,
    Fault::ReplicaPromoted,
    Fault::StoreAway,
];

/// A fault strikes while one of the leader's commits is on the network.
#[derive(Debug, Clone, Copy)]
struct Moment {
    /// Whether the commit is that of the month's statements, or one of its samples, facts and seals.
    is_close: bool,
    /// Whether PostgreSQL has it, so that only its answer is missing.
    has_arrived: bool,
}

/// Sends a month's work to whichever server takes it, as a billing system would.
struct Caller {
    urls: Vec<String>,
    /// One in front of each server, as the witness of what it acknowledges.
    wires: Vec<Wire>,
    promises: Promises,
}

struct Run {
    cluster: Cluster,
    caller: Caller,
    store_network: Switch,
    twin: Site,
    sample_count: u64,
}

/// Tries each server in turn, from `first` on, until `call` succeeds. Every failure must be one to retry.
async fn insist(first: usize, mut call: impl AsyncFnMut(usize) -> Result<(), Status>) {
    for index in first.. {
        match timeout(CALL_TIME, call(index % SERVER_COUNT)).await {
            Ok(Ok(())) => return,
            Ok(Err(status)) => {
                let is_of_connection =
                    std::error::Error::source(&status).is_some() || status.code() == Code::Aborted;
                assert!(is_of_connection || status.code() == Code::Unavailable, "{status:?}");
            }
            Err(_) => {}
        }
        sleep(50 * LOOK_TIME).await;
    }
}

impl Caller {
    async fn deliver(&mut self, month: &Month, first: usize, collectors: &mut [Process]) {
        let Self { urls, wires, promises } = self;
        let batches = [&month.batches[..], std::slice::from_ref(&month.spare.0)].concat();
        let sending =
            insist(first, async |index| send(&wires[index].url, batches.clone(), false).await.map(drop));
        let writing = async {
            for (later, request) in month.writes.iter().chain([&month.spare.1]).enumerate() {
                insist(first + later, async |index| promises.write(&urls[index], request).await).await;
            }
        };
        tokio::join!(sending, writing);

        for collector in collectors {
            while collector.exit().is_none() {
                sleep(LOOK_TIME).await;
            }
            assert!(collector.wait().success(), "a collector failed");
        }
    }

    async fn close(&mut self, month: &Month, first: usize) {
        insist(first, async |index| self.promises.close(&self.urls[index], month).await).await;
    }

    fn acknowledged(&self) -> Acknowledged {
        let mut all = Acknowledged::new();
        for (id, positions) in self.wires.iter().flat_map(Wire::acknowledged) {
            all.entry(id).or_default().extend(positions);
        }
        all
    }
}

/// The leader's network has just been cut, with a commit on it. Returns once all is mended.
fn strike(cluster: &mut Cluster, store_network: &Switch, leader: usize, fault: Fault) {
    let network = cluster.nodes[leader].network.clone();
    let others = [1, 2].map(|later| (leader + later) % SERVER_COUNT);
    match fault {
        Fault::LeaderKilled | Fault::LeaderLosesDisk => {
            cluster.kill(leader);
            if fault == Fault::LeaderLosesDisk {
                cluster.delete_cache(leader);
            }
            cluster.leader_among(&others);
        }
        Fault::LeaderPaused => {
            cluster.server(leader).process.signal(Signal::STOP);
            cluster.leader_among(&others);
            network.mend();
            cluster.server(leader).process.signal(Signal::CONT);
        }
        Fault::LeaderCutOff => {
            cluster.leader_among(&others);
            assert_ne!(cluster.health(leader, "/health/leader"), Some(200), "two servers lead");
        }
        Fault::LeaderStopped => {
            cluster.server(leader).process.signal(Signal::TERM);
            network.mend();
            cluster.stop(leader);
        }
        Fault::FollowerLosesDisk => {
            cluster.kill(others[0]);
            cluster.delete_cache(others[0]);
        }
        Fault::DatabaseRestarted => {
            cluster.postgres.crash();
            network.mend();
            cluster.postgres.recover();
        }
        Fault::ReplicaPromoted => {
            cluster.postgres.crash();
            network.mend();
            cluster.postgres.promote();
        }
        Fault::StoreAway => {
            store_network.cut();
            network.mend();
            std::thread::sleep(Duration::from_secs(5));
            store_network.mend();
        }
    }
    network.mend();
    cluster.start_all();
}

impl Run {
    async fn new(seaweed: &Seaweed, seed: usize) -> Self {
        let mut cluster = Cluster::new(Sandbox::new(), Replica::Synchronous, SERVER_COUNT);
        let store_network = Switch::default();
        cluster.store = format!("s3://ledgers/{seed}");
        cluster.variables = Seaweed::variables(store_network.lay(seaweed.port)).into();
        cluster.flags = "--seal-samples 4000 --save-after 1000".to_owned();
        cluster.start_all();
        cluster.sandbox.write("contracts.toml", work::TERMS);
        cluster.sandbox.write("gpus.csv", work::inventory());
        cluster.ok("import contracts.toml gpus.csv");

        let urls = Vec::from_iter((0..SERVER_COUNT).map(|index| cluster.url(index)));
        let mut wires = Vec::new();
        for url in &urls {
            wires.push(Wire::new().await);
            wires.last().unwrap().lead_to(Some(url));
        }
        let mut twin = Site::new().await;
        twin.start_server();
        let caller = Caller { urls, wires, promises: Promises::default() };
        Self { cluster, caller, store_network, twin, sample_count: 0 }
    }

    fn start_collectors(&self, month: &Month, first: usize) -> Vec<Process> {
        let start = |number: usize| {
            let url = |later: usize| self.caller.wires[(first + number + later) % SERVER_COUNT].url.as_str();
            let servers = [0, 1, 2].map(url).join(",");
            let sandbox = &self.cluster.sandbox;
            sandbox.write(&format!("samples-{number}.csv"), &month.recordings[number]);
            let line =
                format!("collect --server {servers} --spool spool-{number} --replay samples-{number}.csv");
            Process::start(sandbox.command(&line).stdout(Stdio::null()))
        };
        (0..COLLECTOR_COUNT).map(start).collect()
    }

    /// Works through the month, while `fault` strikes at `moment`.
    async fn suffer(&mut self, month: &Month, (fault, moment): (Fault, Moment), dice: &mut Dice) {
        let leader = block_in_place(|| self.cluster.settle());
        let first = dice.below(SERVER_COUNT as i64) as usize;
        let network = self.cluster.nodes[leader].network.clone();
        // Beats and looks at the head are shorter than any frame of this work.
        let is_frame: fn(&[u8]) -> bool = |bytes| bytes.len() > 280;
        let (matches, skip_count) =
            if moment.is_close { (is_signed as _, 0) } else { (is_frame, dice.below(12)) };
        network.set(Trap { matches, skip_count, lets_through: moment.has_arrived });

        let mut collectors = self.start_collectors(month, first);
        let Self { cluster, caller, store_network, .. } = self;
        let runtime = tokio::runtime::Handle::current();
        let work = async {
            caller.deliver(month, first, &mut collectors).await;
            caller.close(month, first).await;
        };
        block_in_place(|| {
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    eventually("the moment comes", || network.is_cut().then_some(()));
                    strike(cluster, store_network, leader, fault);
                });
                runtime.block_on(timeout(PATIENCE, work)).expect("it hangs");
            });
            cluster.settle();
        });
    }

    /// Returns how many acknowledgements it checked.
    async fn check(&mut self, month: &Month) -> usize {
        self.twin.start_collectors(month);
        self.twin.wire.lead_to(Some(&self.twin.url()));
        self.twin.deliver(month).await.unwrap();
        send(&self.twin.url(), vec![month.spare.0.clone()], false).await.unwrap();
        self.twin.write(&month.spare.1).await.unwrap();
        self.twin.close(month).await.unwrap();
        let expected = self.twin.statements(month).await;
        assert!(expected.iter().any(|it| it.period == month.period.to_string() && it.number.is_some()));

        let acknowledged = self.caller.acknowledged();
        let mut checked_count = 0;
        for url in &self.caller.urls {
            checked_count = self.caller.promises.assert_kept(url, &acknowledged).await;
            assert_eq!(statements(url, month).await, expected);
        }

        // These have their hashes and signatures, so no two servers have different bytes under one number.
        let signed = |index: usize| {
            let line = format!("statement --period {} --server {}", month.period, self.cluster.url(index));
            self.cluster.sandbox.json(&line)["statements"].take()
        };
        assert!(signed(0) == signed(1) && signed(0) == signed(2));
        let numbers =
            Vec::from_iter(events(self.cluster.server(0), "").into_iter().map(|it| it["number"].to_string()));
        assert!(
            numbers.iter().zip(1..).all(|(number, due)| number.trim_matches('"') == due.to_string()),
            "{numbers:?}"
        );

        self.sample_count += month.sample_count as u64;
        let sandbox = &self.cluster.sandbox;
        let server = self.cluster.url(checked_count % SERVER_COUNT);
        sandbox.ok(&format!("backup --to backups --server {server}"));
        let restored = sandbox.json("restore --from backups --data restored");
        assert_eq!(
            (&restored["sample_count"], &restored["not_recomputed"]),
            (&self.sample_count.into(), &json!([]))
        );
        std::fs::remove_dir_all(sandbox.path("restored")).unwrap();
        checked_count
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and SeaweedFS's weed"]
async fn three_servers_lose_and_double_nothing_whatever_breaks() {
    let [faults_wanted, first_seed] =
        ["GPULEDGER_FAULTS", "GPULEDGER_FAULT_SEED"].map(|it| std::env::var(it).map_or(0, name::<usize>));
    let seaweed = Seaweed::start();
    let mut tally: BTreeMap<String, usize> = BTreeMap::new();
    let mut checked_count = 0;
    for seed in (first_seed..).take(faults_wanted.div_ceil(FAULTS.len()).max(1)) {
        let mut dice = Dice::new(seed as u64);
        let mut faults = FAULTS;
        faults.shuffle(&mut dice.0);
        let mut run = Run::new(&seaweed, seed).await;
        for (period, fault) in name::<Period>(FIRST_MONTH).through(name("2025-12")).zip(faults) {
            let month = Month::new(period, &mut dice);
            let moment = Moment { is_close: dice.below(2) == 0, has_arrived: dice.below(2) == 0 };
            let started = Instant::now();
            run.suffer(&month, (fault, moment), &mut dice).await;
            checked_count += run.check(&month).await;
            println!("seed {seed}, {period}: {fault:?}, {moment:?}, {:.1?}", started.elapsed());
            *tally.entry(format!("{fault:?}, {moment:?}")).or_default() += 1;
        }
    }
    tally.iter().for_each(|(what, count)| println!("{count:>8} {what}"));
    println!("{:>8} faults\n{checked_count:>8} acknowledgements checked", tally.values().sum::<usize>());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_whose_disk_fails_or_hangs_gives_way_and_loses_no_write() {
    for state in ["full", "failing", "hung"] {
        let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "");
        cluster.stop(1);
        cluster.stop(0);
        let disk = Disk::new(&cluster.sandbox.path("disk"));
        let line =
            format!("serve --data {}/cache --listen 127.0.0.1:0 {}", disk.root.display(), cluster.parts());
        let leader = Server::start(disk.under(&mut cluster.sandbox.command(&line)), Stdio::null());
        assert_eq!(leader.post("GetKeys", "", &json!({})).0, 200);
        cluster.start(1);
        assert_eq!(cluster.top_up(1, "before").0, 200);

        disk.make(state);
        assert_eq!(cluster.top_up(1, "during").0, 503, "{state}");
        cluster.leader_among(&[1]);
        assert_eq!(cluster.top_up(1, "during").0, 200);
        assert!(cluster.has_top_up(1, "before") && cluster.has_top_up(1, "during"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cache_that_loses_power_is_made_whole_and_shows_no_loss() {
    let mut cluster = Cluster::new(Sandbox::new(), Replica::None, 1);
    let sandbox = &cluster.sandbox;
    sandbox.write("contracts.toml", work::TERMS);
    sandbox.write("gpus.csv", work::inventory());
    let disk = Disk::new(&sandbox.path("disk"));
    let line = format!("serve --data {}/cache --listen 127.0.0.1:0 {}", disk.root.display(), cluster.parts());
    cluster.start(0);
    cluster.ok("import contracts.toml gpus.csv");

    let mut dice = Dice::new(0);
    for period in name::<Period>(FIRST_MONTH).through(name("2025-06")) {
        let follower = Server::start(disk.under(&mut cluster.sandbox.command(&line)), Stdio::null());
        cluster.sandbox.write("samples.csv", &Month::new(period, &mut dice).recordings[0]);
        cluster.ok("collect --spool spool --replay samples.csv");
        let drafts = |url: &str| {
            figures(
                cluster.sandbox.json(&format!("statement --period {FIRST_MONTH}..{period} --server {url}")),
            )
        };
        assert_eq!(drafts(&follower.url), drafts(&cluster.url(0)));
        drop(follower);
        disk.lose_power(&mut dice);
    }
    cluster.ok(&format!("close --period {FIRST_MONTH}"));
}
