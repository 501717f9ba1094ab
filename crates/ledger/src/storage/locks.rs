//! The journal and the sample store, with the locks that their writers take.

use std::sync::atomic::AtomicU64;

use gpuledger_core::Instant;
use gpuledger_frames::Writer;
use gpuledger_samples::{Admission, Ceilings, LogFile, Position, ReplayedLogs, SampleLog, SampleStore, Tick};
use parking_lot::{Mutex, MutexGuard};

use super::save::SAVED_BYTES_MIN;
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::history::{History, Opened, open_history};
use crate::sharing::{FrameFile, FrameHeading, Sharing};

/// Shared between threads. Reads wait for no write. The locks are listed in the order in which they are taken.
pub(crate) struct Storage {
    /// Held while a segment is made of the sample logs.
    pub(super) sealing: Mutex<()>,
    /// Held while the history is saved.
    pub(super) saving: Mutex<()>,
    /// Held from when batches are found to be new until they are stored.
    pub(crate) appending: Mutex<Ceilings>,
    /// Held, as a [`super::Turn`], from when a write to the journal is planned until readers see it.
    pub(super) journal: Mutex<Writer>,
    /// Held from when positions are taken until the write that took them is on disk.
    pub(super) positions: Mutex<Positions>,
    pub(super) saved_bytes_min: AtomicU64,
    /// The last time at which a clock that is behind the ledger was looked into.
    pub(super) clock_checked: Mutex<Option<Instant>>,
    /// Set if the folder is a cache of a ledger that several servers share.
    pub(crate) sharing: Option<Sharing>,
    pub(crate) history: History,
    pub(crate) samples: SampleStore,
    /// This field is dropped last, so that the folder stays locked until all else has closed its files.
    pub(crate) folder: Folder,
}

pub(super) struct Positions {
    pub(super) log: SampleLog,
    /// Set while the journal may hold the remains of a failed write, whose position a batch must not take.
    pub(super) is_journal_dirty: bool,
    /// Set when the journal has a write that memory lacks. No write can then be checked until a restart.
    pub(super) failure: Option<String>,
}

impl Storage {
    /// Loads the history, and replays the sample logs.
    pub(crate) fn open(folder: Folder, segment_samples: usize, sharing: Option<Sharing>) -> Result<Self> {
        let (opened, logs) = std::thread::scope(|scope| {
            // If this fails on a log that is not sealed, the error comes again below.
            let logs = scope.spawn(|| ReplayedLogs::ahead(folder.root()).ok());
            (open_history(&folder), logs.join().unwrap_or_default())
        });
        let Opened { history, writer, segments } = opened?;
        // Damage to a small journal is found at once, and that to a large one in the background.
        history.scrub()?;

        let samples = SampleStore::open(folder.root(), &segments, segment_samples)?;
        if let Some(sharing) = &sharing {
            samples.read_through(&sharing.store)?;
        }
        let mut latest = history.latest();
        let log = SampleLog::open(&samples, logs, &mut latest)?;
        let log = if sharing.is_some() { log.into_copy() } else { log };
        history.advance_to(latest);
        Ok(Self {
            sealing: Mutex::default(),
            saving: Mutex::default(),
            appending: Mutex::default(),
            journal: Mutex::new(writer),
            positions: Mutex::new(Positions { log, is_journal_dirty: false, failure: None }),
            saved_bytes_min: SAVED_BYTES_MIN.into(),
            clock_checked: Mutex::default(),
            sharing,
            history,
            samples,
            folder,
        })
    }

    /// Waits for the right to take positions.
    pub(super) fn positions(&self) -> Result<MutexGuard<'_, Positions>> {
        let mut positions = self.positions.lock();
        if let Some(failure) = &positions.failure {
            return Err(Error::Index(failure.clone()));
        }
        // What a failed write left in one file must go, or a write to the other could take the same position.
        positions.log.recover(&self.samples)?;
        Ok(positions)
    }

    /// The tick that a write made `now` takes after `previous`.
    pub(super) fn tick_after(previous: Tick, now: Instant) -> Tick {
        Tick { position: previous.position + 1, recorded: previous.recorded.max(now) }
    }

    /// Writes the new batches to the sample log, and shows them to readers. Returns the first one's position.
    /// The ledger must be of the current format.
    pub(crate) fn append(&self, admission: &Admission, now: Instant) -> Result<Position> {
        let mut positions = self.positions()?;
        while positions.is_journal_dirty {
            drop(positions);
            drop(self.turn()?);
            positions = self.positions()?;
        }
        let first = Self::tick_after(self.history.latest(), now);
        let share = |number, start, payload: &[u8]| {
            self.share(FrameHeading { file: FrameFile::SampleLog(number), start, reserves: None }, payload)
        };
        let appended = positions.log.append_shared(&self.samples, admission, first, share);
        if let Some(last) = self.or_abandon(appended)? {
            self.history.advance_to(last);
        }
        Ok(first.position)
    }

    /// Does `work` while no write goes on, and gives it the journal's length and the logs. It works on a disk that
    /// takes no writes.
    pub(crate) fn while_paused<T>(&self, work: impl FnOnce(u64, Vec<LogFile>) -> T) -> T {
        let journal = self.journal.lock();
        let positions = self.positions.lock();
        work(journal.length(), positions.log.files(&self.samples))
    }

    /// Whether readers see `position`. If it was given out during a long write, this waits for that write.
    pub(crate) fn reaches(&self, position: Position) -> bool {
        if position > self.history.position() && position <= self.history.latest().position {
            drop(self.journal.lock());
            self.await_reservation(position);
        }
        (0..=self.history.position()).contains(&position)
    }
}
