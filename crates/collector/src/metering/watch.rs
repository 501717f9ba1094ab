//! The threads that call NVML: one that loads the driver, and one for each of its indexes. A thread
//! that is stuck in a call is left there, and no other takes its place until it returns.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use gpuledger_core::{Instant, Millis, SECOND};
use parking_lot::{Condvar, Mutex};

use super::sampler::Sampling;
use super::tracks::{IndexState, Tracks};
use crate::nvml::{Board, Driver, LoadFailure};
use crate::timeline::{Monotonic, next_step};

/// One poll may stand for this many intervals at most.
const GAP_INTERVALS_MAX: Millis = 3;
/// A gap this short is allowed whatever the interval, since the kernel's scheduler can cause it.
const GAP_MIN: Millis = SECOND / 2;
const GPU_COUNT_MAX: u32 = 256;
/// The driver is tried again, and its GPUs counted again, once in so many polls.
const RECHECK_POLLS: Millis = 10;

/// The polling threads, keyed by the driver's count of GPUs and the index. With another count, an index
/// is another GPU.
type Pollers = BTreeMap<(u32, u32), JoinHandle<()>>;

/// What the threads are told to do. `Watch::changed` wakes them at each change.
#[derive(Default)]
struct Orders {
    /// Numbers one use of the driver. Raising it ends every thread that polls.
    session: u64,
    released_until: Instant,
    is_stopping: bool,
    polling_count: usize,
}

/// The state that the collector's threads share.
pub(crate) struct Watch {
    pub(super) sampling: Sampling,
    pub(super) clock: Monotonic,
    pub(super) tracks: Mutex<Tracks>,
    orders: Mutex<Orders>,
    changed: Condvar,
}

impl Watch {
    pub(crate) fn new(sampling: Sampling) -> Self {
        let tracks = Mutex::new(Tracks::default());
        tracks.lock().driver_problem = Some("blind: the driver has not answered yet".to_owned());
        Self {
            sampling,
            clock: Monotonic::start(),
            tracks,
            orders: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// The longest that one poll may stand for.
    pub(super) fn gap_max(&self) -> Millis {
        GAP_MIN.max(GAP_INTERVALS_MAX * self.sampling.poll_interval)
    }

    fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders.lock());
        self.changed.notify_all();
    }

    /// Ends `session`, unless it has ended already.
    fn end_session(&self, session: u64) {
        self.order(|orders| {
            if orders.session == session {
                orders.session += 1;
            }
        });
    }

    /// Lets go of the driver for `release_time`, so that it can be upgraded.
    pub(crate) fn release(&self) {
        tracing::info!("releasing the driver");
        self.order(|orders| {
            orders.session += 1;
            orders.released_until = self.clock.now() + self.sampling.release_time;
        });
    }

    /// Waits up to `patience` for the last polls.
    pub(super) fn stop(&self, patience: Duration) {
        self.order(|orders| {
            orders.session += 1;
            orders.is_stopping = true;
        });
        self.changed.wait_while_for(&mut self.orders.lock(), |orders| orders.polling_count > 0, patience);
    }

    /// Sleeps until `until`, or until `session` ends. Returns whether it is still the current one.
    fn sleep(&self, session: u64, until: Instant) -> bool {
        let mut orders = self.orders.lock();
        self.changed.wait_while_for(&mut orders, |orders| orders.session == session, self.clock.until(until));
        orders.session == session
    }

    fn set_problem(&self, problem: Option<String>) {
        let before = std::mem::replace(&mut self.tracks.lock().driver_problem, problem.clone());
        if let Some(problem) = problem.filter(|problem| Some(problem) != before.as_ref()) {
            tracing::warn!("{problem}");
        }
    }

    /// Runs until told to stop. It fails only if there is no NVML library to begin with.
    pub(crate) fn supervise(self: &Arc<Self>) -> Result<(), String> {
        let mut pollers: Pollers = BTreeMap::new();
        let mut is_first_try = true;
        loop {
            let Orders { session, released_until, is_stopping, .. } = *self.orders.lock();
            if is_stopping {
                return Ok(());
            } else if self.clock.now() < released_until {
                let is_held = pollers.values().any(|poller| !poller.is_finished());
                let state = if is_held {
                    "not released yet: a call to it has not returned"
                } else {
                    "released for an upgrade"
                };
                self.set_problem(Some(format!("blind: the driver is {state}")));
                self.sleep(session, released_until.min(self.clock.now() + self.gap_max()));
                continue;
            }
            let outcome = match Driver::load(self.sampling.library.as_deref()) {
                Ok(driver) => self.use_driver(&Arc::new(driver), session, &mut pollers),
                Err(LoadFailure { message, is_absent: true }) if is_first_try => return Err(message),
                Err(LoadFailure { message, .. }) => Err(message),
            };
            is_first_try = false;
            self.end_session(session);
            self.tracks.lock().indexes.clear();
            if let Err(problem) = outcome {
                self.set_problem(Some(format!("blind: {problem}")));
                self.sleep(session + 1, self.clock.now() + RECHECK_POLLS * self.sampling.poll_interval);
            } else {
                // Time for the pollers to let go, since NVML is only unloaded when they all have.
                self.sleep(session + 1, self.clock.now() + self.sampling.poll_interval.min(SECOND));
            }
        }
    }

    /// Returns when the session ends, or the driver should be loaded again.
    fn use_driver(
        self: &Arc<Self>,
        driver: &Arc<Driver>,
        session: u64,
        pollers: &mut Pollers,
    ) -> Result<(), String> {
        let count = driver.count()?;
        tracing::info!(version = driver.version, gpus = count, "loaded the NVIDIA driver");
        self.set_problem((count == 0).then(|| "the driver lists no GPU; check with nvidia-smi".to_owned()));
        let mut tracks = self.tracks.lock();
        tracks.driver_version.clone_from(&driver.version);
        tracks.loaded = self.clock.now();
        tracks.indexes = vec![
            IndexState::Unknown("it has not answered yet".to_owned());
            count.min(GPU_COUNT_MAX) as usize
        ];
        drop(tracks);
        loop {
            pollers.retain(|_, poller| !poller.is_finished());
            for index in 0..count.min(GPU_COUNT_MAX) {
                let Entry::Vacant(vacancy) = pollers.entry((count, index)) else { continue };
                let watch = self.clone();
                let driver = driver.clone();
                let poller = std::thread::Builder::new().name(format!("gpu {index}")).spawn(move || {
                    watch.order(|orders| orders.polling_count += 1);
                    watch.poll_index(&driver, index, session);
                    watch.order(|orders| orders.polling_count -= 1);
                });
                vacancy.insert(poller.map_err(|error| format!("no thread could be started: {error}"))?);
            }
            let recheck = self.clock.now() + RECHECK_POLLS * self.sampling.poll_interval;
            if !self.sleep(session, recheck) || driver.count()? != count {
                return Ok(());
            }
        }
    }

    /// Does nothing once `session` has ended, since the index may then be another GPU's.
    fn set_index_state(&self, index: u32, session: u64, state: IndexState) {
        let orders = self.orders.lock();
        if let Some(known) = self.tracks.lock().indexes.get_mut(index as usize)
            && orders.session == session
        {
            *known = state;
        }
    }

    /// An index that cannot be opened ends its thread, and is tried again at the next recheck.
    fn poll_index(&self, driver: &Driver, index: u32, session: u64) {
        let mut board = match Board::open(driver, index) {
            Ok(board) => board,
            Err(symptoms) => {
                let problem = symptoms.blindness.unwrap_or_else(|| "it has no UUID".to_owned());
                let unknown = if driver.is_mute(index) {
                    IndexState::Mute(problem)
                } else {
                    IndexState::Unknown(problem)
                };
                return self.set_index_state(
                    index,
                    session,
                    symptoms.fault.map_or(unknown, IndexState::Lost),
                );
            }
        };
        let gpu = board.identity.gpu.clone();
        let xids = board.xids.clone();
        let is_mine = self.tracks.lock().watch(&board.identity, self.clock.now());
        self.set_index_state(index, session, IndexState::Gpu(gpu.clone()));
        if !is_mine {
            return;
        }

        let on_xid = |evidence| self.tracks.lock().record_fault(&gpu, self.clock.now(), evidence);
        let (polling, ended) = sync_channel::<()>(0);
        // The Xids that matter most come while a call hangs, so a second thread listens for them.
        let listen = || {
            // A receiver cannot be shared between threads, so the closure takes this one.
            let ended = ended;
            let pause = Duration::from_millis(self.gap_max().cast_unsigned());
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let heard = xids
                    .try_lock()
                    .and_then(|mut xids| xids.drain(&self.sampling.xids, &mut Default::default()));
                if let Some(evidence) = heard {
                    on_xid(evidence);
                }
            }
        };
        std::thread::scope(|scope| {
            if let Err(error) =
                std::thread::Builder::new().name(format!("xids {index}")).spawn_scoped(scope, listen)
            {
                tracing::warn!(gpu = gpu.as_str(), "Xids will not be read while a call hangs: {error}");
            }
            self.poll_board(&mut board, session, on_xid, || driver.is_mute(index));
            drop(polling);
        });
    }

    /// Polls one GPU until the session ends, and once more after that.
    fn poll_board(
        &self,
        board: &mut Board,
        session: u64,
        on_xid: impl Fn(String),
        is_mute: impl Fn() -> bool,
    ) {
        let gpu = board.identity.gpu.clone();
        let interval = self.sampling.poll_interval;
        let mut due = self.clock.now();
        let mut is_current = true;
        let mut mute_count = 0;
        loop {
            let began = self.clock.now();
            let mut poll = board.poll(&self.sampling.xids, &self.sampling.fault_actions, &on_xid);
            mute_count = if poll.reading.is_none() && is_mute() { mute_count + 1 } else { 0 };
            // By now the other GPUs have been polled too, and would be silent if the driver were to blame.
            if mute_count > RECHECK_POLLS && self.tracks.lock().some_gpu_answers() {
                let evidence =
                    "nvmlDeviceGetHandleByIndex failed with an unknown error, while other GPUs answer";
                poll.symptoms.fault.get_or_insert_with(|| evidence.to_owned());
            }

            let now = self.clock.now();
            if now - began > self.gap_max() {
                // Part of the poll was read before the call that hung.
                poll.reading = None;
                poll.instances = Vec::new();
                poll.is_layout_read = false;
            }
            let needs_reload = poll.symptoms.needs_reload;
            // A poll that is about on time is recorded at the planned instant, so that samples have round
            // lengths.
            let time = if (0..=interval / 10).contains(&(now - due)) { due } else { now };
            self.tracks.lock().record(&gpu, time, poll, self.gap_max());

            if needs_reload {
                self.end_session(session);
            }
            if !is_current || needs_reload {
                return self.tracks.lock().unwatch(&gpu, now);
            }
            due = next_step(now, interval);
            is_current = self.sleep(session, due);
        }
    }
}
