//! Seeded faults in a real server and real collectors. After each, all that was acknowledged is there
//! once, the statements are those of a twin that had no fault, and the ledger verifies.
//!
//! `GPULEDGER_KILLS` makes a longer run, and `GPULEDGER_FAULT_SEED` says where it starts. A seed
//! fixes the data and the faults, but not how the processes take turns.

mod disk;
mod outputs;
mod promises;
mod several;
mod site;
mod wire;
mod work;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuledger_core::Period;
use rand::seq::SliceRandom;
use rustix::process::Signal;

use self::promises::send;
use self::site::{LOOK_TIME, Site, force_seals};
use self::work::{FIRST_MONTH, Month};
use crate::support::{assert_says, eventually, files_under, reason};
use gpuledger_testkit::worlds::{Dice, name};

const MONTHS_PER_LEDGER: usize = 7;
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Moment {
    Opening,
    Delivering,
    Sealing,
    Compacting,
    /// While the history is saved.
    Saving,
    Closing,
    /// By the clock, and not at an operation on a file.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    ServerKilled(Moment),
    ServerLosesPower(Moment),
    CollectorKilled,
    CollectorLosesPower,
    /// One of the states of [`disk::Disk`].
    Disk(&'static str),
    IndexDeleted,
    IndexGarbled,
    /// One file, while the server runs.
    HistoryGarbled,
    BitFlipped(&'static str),
    Cut,
    Stalled,
}

fn every_fault() -> Vec<Fault> {
    use Fault::*;
    use Moment::*;
    let kills = [Opening, Delivering, Sealing, Compacting, Saving, Closing, Any]
        .map(|it| [ServerKilled(it), ServerLosesPower(it)]);
    let others = [
        CollectorKilled,
        CollectorLosesPower,
        Disk("full"),
        Disk("failing"),
        Disk("stuck"),
        IndexDeleted,
        IndexGarbled,
        HistoryGarbled,
        Cut,
        Stalled,
    ];
    [kills.as_flattened(), &others, &["journal", "segments", "samples"].map(BitFlipped)].concat()
}

struct Run {
    dice: Dice,
    /// How often each thing came about.
    tally: BTreeMap<String, usize>,
    kill_count: usize,
}

impl Run {
    fn note(&mut self, what: String, count: usize) {
        *self.tally.entry(what).or_default() += count;
    }

    fn flip_a_bit(&mut self, path: &Path) {
        let mut bytes = std::fs::read(path).unwrap();
        let at = self.dice.below(bytes.len() as i64) as usize;
        bytes[at] ^= 1 << self.dice.below(8);
        std::fs::write(path, bytes).unwrap();
    }

    fn arm(&mut self, site: &Site, fault: &str, moment: Moment) {
        let (count_max, pattern) = match moment {
            Moment::Opening => (12, "/"),
            Moment::Delivering => (60, "/"),
            Moment::Sealing => (16, "/staging"),
            Moment::Compacting => {
                self.dice.pick(&[(2, "write /ledger/staging/merge-"), (16, "unlink /ledger/catalogs")])
            }
            Moment::Saving => self.dice.pick(&[(30, "/ledger/history"), (6, "unlink /ledger/history")]),
            // The first operations are all those of the seal that a close begins with.
            Moment::Closing => self.dice.pick(&[(8, "/"), (4, "/ledger/journal")]),
            Moment::Any => return,
        };
        site.disk.arm(fault, self.dice.below(count_max), pattern);
    }

    /// Works through the month until the fault has come, or until there is nothing left to do.
    async fn work_until(&mut self, site: &mut Site, month: &Month, (fault, moment): (&str, Moment)) {
        if moment == Moment::Opening {
            self.arm(site, fault, moment);
        }
        site.start_server();
        if !matches!(moment, Moment::Opening | Moment::Closing) {
            self.arm(site, fault, moment);
        }
        let (disks, wire) = ([&site.disk, &site.spools[0]].map(Clone::clone), site.wire.clone());
        let due = tokio::time::Instant::now()
            + if moment == Moment::Any && !fault.is_empty() {
                Duration::from_millis(self.dice.below(200) as u64)
            } else {
                PATIENCE
            };
        wire.lead_to(Some(&site.url()));
        let has_come = async {
            while disks.iter().all(|it| it.fired().is_none())
                && !wire.is_held()
                && tokio::time::Instant::now() < due
            {
                tokio::time::sleep(LOOK_TIME).await;
            }
        };
        let work = async {
            if matches!(moment, Moment::Compacting | Moment::Saving) {
                let url = site.url();
                tokio::try_join!(site.deliver(month), force_seals(&url, month))?;
            }
            site.deliver(month).await?;
            if moment == Moment::Closing {
                self.arm(site, fault, moment);
            }
            site.close(month).await
        };
        tokio::select! {
            () = has_come => {}
            _ = work => {}
        }
    }

    async fn kill_server(&mut self, site: &mut Site, month: &Month, moment: Moment, loses_power: bool) {
        self.work_until(site, month, ("kill", moment)).await;
        let stage = if site.server.is_none() {
            "while opening"
        } else if moment == Moment::Closing {
            "while closing"
        } else if moment == Moment::Compacting {
            assert!(site.disk.fired().is_some(), "no catalogs were merged: {}", site.log());
            "while compacting"
        } else if moment == Moment::Saving {
            assert!(site.disk.fired().is_some(), "no history was saved: {}", site.log());
            "while saving"
        } else {
            "while serving"
        };
        site.kill_server();
        let place = site.disk.fired().map(|event| event.split('/').take(3).collect::<Vec<_>>().join("/"));
        self.note(
            format!(
                "server killed {stage}, {}",
                place.map_or("at no file".to_owned(), |it| format!("before {it}"))
            ),
            1,
        );
        site.disk.mend();
        self.kill_count += 1;
        if loses_power {
            site.disk.lose_power(&mut self.dice);
        }
        // A ledger that was never finished has acknowledged nothing.
        if Path::new(&site.ledger()).join("FORMAT").exists() {
            site.verify();
        }
        site.start_server();
    }

    async fn kill_collector(&mut self, site: &mut Site, month: &Month, loses_power: bool) {
        self.work_until(site, month, ("", Moment::Any)).await;
        site.collectors.remove(0);
        self.note(
            format!("collector killed {}", site.spools[0].fired().map_or("after its work", |_| "at a file")),
            1,
        );
        site.spools[0].mend();
        self.kill_count += 1;
        if loses_power {
            site.spools[0].lose_power(&mut self.dice);
        }
        site.collectors.insert(0, site.start_collector(0));
    }

    async fn break_disk(&mut self, site: &mut Site, month: &Month, state: &str) {
        let moment = self.dice.pick(&[Moment::Delivering, Moment::Sealing, Moment::Saving, Moment::Closing]);
        self.work_until(site, month, (state, moment)).await;
        site.disk.make(state);
        let cause = if state == "full" { "No space left on device" } else { "Input/output error" };
        for refusal in [
            send(&site.url(), vec![month.spare.0.clone()], false).await.unwrap_err(),
            site.write(&month.spare.1).await.unwrap_err(),
        ] {
            assert_says(refusal.message(), &[cause, "nothing was acknowledged"]);
            assert_eq!(
                (refusal.code(), reason::<()>(Err(refusal)).as_str()),
                (tonic::Code::Unavailable, "STORAGE_FAILED")
            );
        }
        site.statements(month).await;
        site.assert_keeps_its_word().await;
        site.disk.mend();
    }

    async fn garble_history(&mut self, site: &mut Site, month: &Month) {
        site.start_server();
        site.wire.lead_to(Some(&site.url()));
        site.deliver(month).await.unwrap();
        let folder = Path::new(&site.ledger()).join("history");
        eventually("the history is saved", || folder.join("manifest").exists().then_some(()));

        // A save could otherwise delete the file that is chosen.
        let server = &site.server.as_ref().unwrap().process;
        server.signal(Signal::STOP);
        let file = eventually("a file is garbled", || {
            let file = self.dice.pick(&files_under(&folder));
            let length = file.metadata().ok()?.len() as usize;
            std::fs::write(&file, vec![0x5a; length]).ok().map(|()| file)
        });
        server.signal(Signal::CONT);
        self.note(format!("history garbled: {}", file.extension().map_or("manifest", |_| "table")), 1);
    }

    /// On a copy. The damage is reported, and no figure comes from it.
    fn flip_bit_in(&mut self, site: &Site, month: &Month, part: &str) {
        let copy = site.sandbox.path("copy");
        site.sandbox.copy(site.ledger(), "copy");
        let statement = format!("statement --data copy --period {FIRST_MONTH}..{}", month.period);
        let before = site.sandbox.ok(&statement);
        let unnamed = |path: &PathBuf| path.extension().is_some_and(|it| it != "seg" && it != "log");
        let files: Vec<PathBuf> =
            files_under(&copy.join(part)).into_iter().filter(|it| !unnamed(it)).collect();
        // A segment that a kill kept out of the journal is no part of the ledger.
        let journal = hex::encode(std::fs::read(copy.join("journal")).unwrap());
        let files: Vec<PathBuf> = files
            .into_iter()
            .filter(|it| part != "segments" || journal.contains(it.file_stem().unwrap().to_str().unwrap()))
            .collect();
        let file = self.dice.pick(&files);
        self.flip_a_bit(&file);
        let report = [file.file_name().unwrap().to_str().unwrap(), "is damaged at byte"];
        assert_says(&site.sandbox.refusal("verify --data copy"), &report);
        let after = site.sandbox.command(&statement).output().unwrap();
        match after.status.success() {
            true => assert!(
                part == "segments" && after.stdout == before.as_bytes(),
                "a flipped bit in {file:?} was billed"
            ),
            false => assert_says(&String::from_utf8_lossy(&after.stderr), &report),
        }
        std::fs::remove_dir_all(copy).unwrap();
    }

    async fn suffer(&mut self, site: &mut Site, month: &Month, fault: Fault) {
        let derived = ["history", "index", "catalogs"].map(|it| Path::new(&site.ledger()).join(it));
        if matches!(fault, Fault::CollectorKilled | Fault::CollectorLosesPower) {
            site.spools[0].arm("kill", self.dice.below(20), "/");
        }
        site.start_collectors(month);
        match fault {
            Fault::ServerKilled(moment) => self.kill_server(site, month, moment, false).await,
            Fault::ServerLosesPower(moment) => self.kill_server(site, month, moment, true).await,
            Fault::CollectorKilled | Fault::CollectorLosesPower => {
                self.kill_collector(site, month, fault == Fault::CollectorLosesPower).await
            }
            Fault::Disk(state) => self.break_disk(site, month, state).await,
            Fault::IndexDeleted | Fault::IndexGarbled | Fault::BitFlipped(_) => {
                for folder in &derived {
                    match fault {
                        Fault::IndexDeleted => _ = std::fs::remove_dir_all(folder),
                        Fault::IndexGarbled => {
                            files_under(folder).iter().for_each(|file| self.flip_a_bit(file))
                        }
                        _ => {}
                    }
                }
                site.disk.sync_all();
                site.start_server();
            }
            Fault::HistoryGarbled => self.garble_history(site, month).await,
            Fault::Cut | Fault::Stalled => {
                site.wire.fail_after(Some(self.dice.below(200_000) as usize), fault == Fault::Cut);
                self.work_until(site, month, ("", Moment::Any)).await;
                assert!(site.wire.is_held(), "the wire never failed");
            }
        }
    }

    async fn month(&mut self, [site, twin]: &mut [Site; 2], month: &Month, fault: Fault, sample_count: u64) {
        self.suffer(site, month, fault).await;
        let found = site.assert_keeps_its_word().await;
        self.note("acknowledgements checked".to_owned(), found);
        site.finish(month).await;
        twin.start_collectors(month);
        twin.finish(month).await;
        let statements = site.statements(month).await;
        assert!(statements.iter().any(|it| it.period == month.period.to_string() && it.number.is_some()));
        assert_eq!(statements, twin.statements(month).await);
        site.assert_keeps_its_word().await;
        site.kill_server();
        assert_eq!(site.verify(), sample_count);
        if let Fault::BitFlipped(part) = fault {
            self.flip_bit_in(site, month, part);
        }
        self.note(format!("fault {fault:?}"), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_acknowledged_is_lost_or_doubled_whatever_breaks() {
    let [kills_wanted, mut seed] =
        ["GPULEDGER_KILLS", "GPULEDGER_FAULT_SEED"].map(|it| std::env::var(it).map_or(0, name::<usize>));
    let mut run = Run { dice: Dice::new(0), tally: BTreeMap::new(), kill_count: 0 };
    while run.kill_count < kills_wanted.max(1) {
        run.dice = Dice::new(seed as u64);
        let mut faults = every_fault();
        faults.shuffle(&mut run.dice.0);
        for faults in faults.chunks(MONTHS_PER_LEDGER) {
            let (mut sites, mut sample_count) = ([Site::new().await, Site::new().await], 0);
            sites[1].start_server();
            for (period, fault) in name::<Period>(FIRST_MONTH).through(name("2025-12")).zip(faults) {
                let month = Month::new(period, &mut run.dice);
                sample_count += month.sample_count as u64;
                println!("seed {seed}, {period}: {fault:?}");
                tokio::time::timeout(PATIENCE, run.month(&mut sites, &month, *fault, sample_count))
                    .await
                    .expect("it hangs");
            }
        }
        seed += 1;
    }
    run.tally.iter().for_each(|(what, count)| println!("{count:>8} {what}"));
    println!("{:>8} kills", run.kill_count);
}
