//! A member's threads: one that follows or leads, and those of its upkeep.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use gpuledger_frames::create_folder;
use gpuledger_ledger::Ledger;

use super::following::Vigil;
use super::standing::Role;
use super::state::Member;
use super::upkeep::Trimming;
use crate::cache::{Cache, Label};
use crate::database::Connection;
use crate::error::Result;

/// How often a follower looks at the log while no call waits for it.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
const BEAT_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_TIME: Duration = Duration::from_millis(250);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
const UPKEEP_RETRY_TIME: Duration = Duration::from_secs(10);
const NICENESS_MAX: i32 = 19;

impl Member {
    /// Looks at the log once, takes the lead if nobody has it, and goes on in the background. The thread that is
    /// returned ends once the member has left.
    pub fn start(self: &Arc<Self>, ledger: &Arc<Ledger>) -> std::io::Result<JoinHandle<()>> {
        let mut vigil = Vigil::default();
        self.step(ledger, &mut vigil);
        self.start_upkeep(ledger)?;

        self.is_unattended.store(false, Ordering::Relaxed);
        self.spawn("member", ledger, move |member, ledger| {
            while member.rest() != Role::Leaving {
                member.step(ledger, &mut vigil);
            }
            member.hand_over(ledger);
            if let Err(error) = member.relabel_cache() {
                tracing::warn!("the cache cannot be made ready for the next start: {error}");
            }
        })
    }

    /// Each job has a thread, so that one that waits for the store or the disk holds up no other.
    fn start_upkeep(self: &Arc<Self>, ledger: &Arc<Ledger>) -> std::io::Result<()> {
        self.spawn("own mark", ledger, |member, ledger| member.repeat(|| member.tend_own_mark(ledger)))?;
        self.spawn("other marks", ledger, |member, ledger| {
            member.repeat(|| member.tend_other_marks(ledger))
        })?;
        self.spawn("disk", ledger, |member, ledger| member.repeat(|| member.check_disk(ledger)))?;
        self.spawn("key", ledger, |member, ledger| {
            member.repeat(|| {
                member.note_key(ledger);
                Ok(())
            });
        })?;
        self.spawn("index", ledger, |_, ledger| {
            if let Err(error) = ledger.open_index() {
                tracing::warn!("the index is left for the first write to open: {error}");
            }
        })?;
        self.spawn("cache", ledger, |member, ledger| {
            // No call waits for this work. On Linux, niceness belongs to the thread and not the process.
            let _ = rustix::process::nice(NICENESS_MAX);
            member.repeat(|| member.tend_cache(ledger));
        })?;
        self.spawn("trimming", ledger, |member, ledger| {
            let mut trimming = Trimming::default();
            member.repeat(|| member.trim(ledger, &mut trimming));
        })?;
        self.spawn("snapshots", ledger, |member, ledger| {
            let mut database = Connection::new(&member.settings.database, &member.id);
            member.repeat(|| member.tend_snapshot(ledger, &mut database));
        })?;
        self.spawn("backups", ledger, |member, ledger| {
            let mut has_read_backups = false;
            member.repeat(|| {
                if member.standing().leads() && (!has_read_backups || ledger.is_held()) {
                    member.compare_with_backups(ledger)?;
                    has_read_backups = true;
                }
                Ok(())
            });
        })?;
        Ok(())
    }

    /// Stops following or leading. No write is committed after this.
    pub fn leave(&self) {
        self.update(|standing| standing.role = Role::Leaving);
        self.wake();
    }

    fn step(&self, ledger: &Ledger, vigil: &mut Vigil) {
        let mut outcome = match self.role() {
            Role::Following => self.follow(ledger, vigil),
            Role::TakingOver | Role::Leading => self.beat(ledger),
            Role::Leaving => Ok(()),
        };
        if outcome.is_ok() && self.role() == Role::TakingOver {
            outcome = self.finish_takeover(ledger);
        }
        if let Err(error) = outcome {
            *vigil = Vigil::default();
            self.note_problem(&error);
        }
    }

    /// Waits until the next step is due, or is wanted.
    fn rest(&self) -> Role {
        let pause = match &*self.standing() {
            standing if standing.problem.is_some() => RETRY_TIME,
            standing if standing.role == Role::Following => FOLLOW_INTERVAL,
            _ => BEAT_INTERVAL,
        };
        let mut is_wanted = self.is_wanted.lock();
        self.wanted.wait_while_for(&mut is_wanted, |is_wanted| !*is_wanted, pause);
        *is_wanted = false;
        drop(is_wanted);
        self.role()
    }

    /// If the database is away, the others take over once the lease has ended.
    fn hand_over(&self, ledger: &Ledger) {
        let mut cursor = self.cursor.lock();
        cursor.beat = None;
        // A loss is reported first, so that nobody leads without knowing of it.
        let handed = self
            .fitting_head(&mut cursor, ledger)
            .and_then(|_| cursor.database.resign(&self.id))
            .and_then(|()| cursor.database.check_out(&self.id));
        if let Err(error) = handed {
            tracing::warn!("the other servers were not told that this one stops: {error}");
        }
        drop(cursor);

        // With the database away, this may be the only trace of the last writes.
        if self.own_mark.lock().is_some() && self.standing().is_store_up {
            let _ = self.write_mark(self.witness(ledger));
        }
    }

    /// A folder that was deleted under the server has had some parts made again since, and would be refused.
    fn relabel_cache(&self) -> Result<()> {
        let root = &self.settings.cache;
        if Label::read(root).is_ok_and(|label| label.is_some()) {
            return Ok(());
        }
        create_folder(root)?;
        Cache::mark_unsound(root)?;
        self.write_label(self.loss_count.load(Ordering::Relaxed))
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        ledger: &Arc<Ledger>,
        run: impl FnOnce(&Self, &Ledger) + Send + 'static,
    ) -> std::io::Result<JoinHandle<()>> {
        let member = self.clone();
        let ledger = ledger.clone();
        Builder::new().name(name.to_owned()).spawn(move || {
            let _on_panic = RestartOnPanic(&member);
            run(&member, &ledger);
        })
    }

    /// Does `work` at intervals, until the member leaves.
    fn repeat(&self, mut work: impl FnMut() -> Result<()>) {
        let thread = std::thread::current();
        while self.role() != Role::Leaving {
            let began = Instant::now();
            let mut pause = UPKEEP_INTERVAL;
            if let Err(error) = work() {
                tracing::warn!(work = thread.name(), "the shared ledger's upkeep waits: {error}");
                pause = UPKEEP_RETRY_TIME;
            }
            // Work that takes long rests for as long, so that it leaves the cores to the calls.
            std::thread::sleep(pause.max(began.elapsed()));
        }
    }
}

/// A server whose thread has crashed would go on serving a cache that nothing keeps up.
struct RestartOnPanic<'a>(&'a Member);

impl Drop for RestartOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.restart("one of its threads crashed");
        }
    }
}
