//! The threads that call NVML: one that loads the driver, and one for each of its indexes. A thread
//! that is stuck in a call is left there, and no other takes its place until it returns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use gpuledger_core::{Instant, Millis, SECOND};
use parking_lot::{Condvar, Mutex};

use super::sampler::Sampling;
use super::tracks::{Place, Tracks};
use crate::nvml::{Board, Driver, LoadFailure};
use crate::timeline::{Monotonic, next_step};

const GAP_INTERVALS_MAX: Millis = 3;
/// Less than this is the scheduler's doing, whatever the interval.
const GAP_MIN: Millis = SECOND / 2;
const GPU_COUNT_MAX: u32 = 256;
/// The driver is tried again, and its GPUs counted again, once in so many polls.
const RECHECK_POLLS: Millis = 10;

/// By the driver's count of GPUs and the index, since with another count an index is another GPU.
type Pollers = BTreeMap<(u32, u32), JoinHandle<()>>;

#[derive(Default)]
struct Orders {
    /// Raising it ends every thread that polls.
    session: u64,
    released_until: Instant,
    is_stopping: bool,
    polling_count: usize,
}

pub(crate) struct Watch {
    pub(crate) sampling: Sampling,
    pub(crate) clock: Monotonic,
    pub(crate) tracks: Mutex<Tracks>,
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
    pub(crate) fn gap_max(&self) -> Millis {
        GAP_MIN.max(GAP_INTERVALS_MAX * self.sampling.poll_interval)
    }

    fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders.lock());
        self.changed.notify_all();
    }

    pub(crate) fn release(&self) {
        tracing::info!("releasing the driver");
        self.order(|orders| {
            orders.session += 1;
            orders.released_until = self.clock.now() + self.sampling.release_time;
        });
    }

    /// Waits up to `patience` for the last polls.
    pub(crate) fn stop(&self, patience: Duration) {
        self.order(|orders| (orders.session, orders.is_stopping) = (orders.session + 1, true));
        self.changed.wait_while_for(&mut self.orders.lock(), |orders| orders.polling_count > 0, patience);
    }

    /// Returns whether `session` is still the current one.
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
            self.order(|orders| orders.session += u64::from(orders.session == session));
            self.tracks.lock().places.clear();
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
        tracks.places =
            vec![Place::Unknown("it has not answered yet".to_owned()); count.min(GPU_COUNT_MAX) as usize];
        drop(tracks);
        loop {
            pollers.retain(|_, poller| !poller.is_finished());
            for index in (0..count.min(GPU_COUNT_MAX))
                .filter(|index| !pollers.contains_key(&(count, *index)))
                .collect::<Vec<u32>>()
            {
                let (watch, driver) = (self.clone(), driver.clone());
                let poller = std::thread::Builder::new().name(format!("gpu {index}")).spawn(move || {
                    watch.order(|orders| orders.polling_count += 1);
                    watch.poll_index(&driver, index, session);
                    watch.order(|orders| orders.polling_count -= 1);
                });
                pollers.insert(
                    (count, index),
                    poller.map_err(|error| format!("no thread could be started: {error}"))?,
                );
            }
            let recheck = self.clock.now() + RECHECK_POLLS * self.sampling.poll_interval;
            if !self.sleep(session, recheck) || driver.count()? != count {
                return Ok(());
            }
        }
    }

    fn set_place(&self, (index, session): (u32, u64), place: Place) {
        let orders = self.orders.lock();
        if let Some(known) =
            self.tracks.lock().places.get_mut(index as usize).filter(|_| orders.session == session)
        {
            *known = place;
        }
    }

    /// An index that cannot be opened ends its thread, and is tried again at the next recheck.
    fn poll_index(&self, driver: &Driver, index: u32, session: u64) {
        let mut board = match Board::open(driver, index) {
            Ok(board) => board,
            Err(symptoms) => {
                let problem = symptoms.blindness.unwrap_or_else(|| "it has no UUID".to_owned());
                let unknown =
                    if driver.is_mute(index) { Place::Mute(problem) } else { Place::Unknown(problem) };
                return self.set_place((index, session), symptoms.fault.map_or(unknown, Place::Lost));
            }
        };
        let (gpu, xids) = (board.identity.gpu.clone(), board.xids.clone());
        let is_mine = self.tracks.lock().watch(&board.identity, self.clock.now());
        self.set_place((index, session), Place::Gpu(gpu.clone()));
        if !is_mine {
            return;
        }
        let on_xid = |evidence| self.tracks.lock().record_fault(&gpu, self.clock.now(), evidence);
        let (polling, ended) = sync_channel::<()>(0);
        // The Xids that matter most come while a call hangs, so a second thread listens for them.
        let listen = || {
            let (ended, pause) = (ended, Duration::from_millis(self.gap_max().cast_unsigned()));
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let heard =
                    xids.try_lock().and_then(|mut it| it.drain(&self.sampling.xids, &mut Default::default()));
                heard.into_iter().for_each(on_xid);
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

    fn poll_board(
        &self,
        board: &mut Board,
        session: u64,
        on_xid: impl Fn(String),
        is_mute: impl Fn() -> bool,
    ) {
        let (gpu, interval) = (board.identity.gpu.clone(), self.sampling.poll_interval);
        let (mut due, mut is_current, mut mute_count) = (self.clock.now(), true, 0);
        loop {
            let began = self.clock.now();
            let mut poll = board.poll(&self.sampling.xids, &self.sampling.fault_actions, &on_xid);
            mute_count = if poll.reading.is_none() && is_mute() { mute_count + 1 } else { 0 };
            // By now the other GPUs have been polled too, and would be silent if the driver were at fault.
            if mute_count > RECHECK_POLLS && self.tracks.lock().some_gpu_answers() {
                let evidence =
                    "nvmlDeviceGetHandleByIndex failed with an unknown error, while other GPUs answer";
                poll.symptoms.fault.get_or_insert_with(|| evidence.to_owned());
            }
            let now = self.clock.now();
            if now - began > self.gap_max() {
                // Part of it was read before the call that hung.
                (poll.reading, poll.instances, poll.is_layout_read) = (None, Vec::new(), false);
            }
            let needs_reload = poll.symptoms.needs_reload;
            // On the planned instant if it was about on time, so that samples have round lengths.
            let time = if (0..=interval / 10).contains(&(now - due)) { due } else { now };
            self.tracks.lock().record(&gpu, time, poll, self.gap_max());
            if needs_reload {
                self.order(|orders| orders.session += u64::from(orders.session == session));
            }
            if !is_current || needs_reload {
                return self.tracks.lock().unwatch(&gpu, now);
            }
            due = next_step(now, interval);
            is_current = self.sleep(session, due);
        }
    }
}
