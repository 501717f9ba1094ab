//! The turn to write, and the commit of a write to the journal.

use gpuledger_core::{Book, Instant};
use gpuledger_frames::Writer;
use gpuledger_samples::{Admission, Frozen, LogFile, PackedBatch, Position, SampleLog, SampleStore};
use parking_lot::{Mutex, MutexGuard};

use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::history::{History, Opened, open_history, segments_in};
use crate::journal::{self, Location, Record};

/// The journal and the sample store, shared between threads. Writes take turns; reads do not wait for them.
pub(crate) struct Storage {
    writers: Mutex<Writers>,
    /// Held while a segment is made of the sample logs. Taken before `writers`.
    pub(super) sealing: Mutex<()>,
    pub(crate) history: History,
    pub(crate) samples: SampleStore,
    /// This field is dropped last, so that the folder stays locked until all else has closed its files.
    pub(crate) folder: Folder,
}

struct Writers {
    journal: Writer,
    log: SampleLog,
    /// Set when the journal has a write that memory lacks. No write can then be checked until a restart.
    failure: Option<String>,
}

/// The sole right to write, for as long as it is held.
pub(crate) struct Turn<'a> {
    pub(super) storage: &'a Storage,
    writers: MutexGuard<'a, Writers>,
}

impl Storage {
    /// Replays the journal and the sample logs.
    pub(crate) fn open(folder: Folder, segment_samples: usize) -> Result<Self> {
        let Opened { history, writer, segments } = open_history(&folder)?;
        let samples = SampleStore::open(folder.root(), &segments, segment_samples)?;
        let mut latest = history.latest();
        let log = SampleLog::open(&samples, &mut latest)?;
        history.advance_to(latest);
        let writers = Mutex::new(Writers { journal: writer, log, failure: None });
        Ok(Self { writers, sealing: Mutex::default(), history, samples, folder })
    }

    /// Waits for the turn to write. A ledger of an earlier format is upgraded first.
    pub(crate) fn turn(&self) -> Result<Turn<'_>> {
        let mut turn = self.pause_writes();
        let writers = &mut *turn.writers;
        if let Some(failure) = &writers.failure {
            return Err(Error::Index(failure.clone()));
        }
        // What a failed write left in one file must go, or a write to the other could take the same position.
        writers.journal.clean_up()?;
        writers.log.recover(&self.samples)?;
        turn.upgrade()?;
        Ok(turn)
    }

    /// Holds off writes, for a caller that writes nothing. It works on a disk that takes no writes.
    pub(crate) fn pause_writes(&self) -> Turn<'_> {
        Turn { storage: self, writers: self.writers.lock() }
    }
}

impl Turn<'_> {
    /// Writes `records` to the journal at the next position, shows them to readers, and returns them.
    /// `book` is the book with them applied, if they hold facts.
    pub(crate) fn commit(
        &mut self,
        records: Vec<Record>,
        book: Option<Book>,
        author: (&str, Instant),
    ) -> Result<Vec<Record>> {
        let (actor, now) = author;
        let Storage { history, samples, .. } = self.storage;
        let writers = &mut *self.writers;
        let (frame, write) =
            journal::encode(writers.journal.next_offset(), history.next_tick(now), actor, records);
        writers.journal.append(&frame.payload)?;

        // Segments come first, so that whoever sees this position also sees its samples.
        for segment in segments_in(&write) {
            samples.add_segment(segment, write.position);
        }
        let absorbed = history.absorb(write, Location::of(&frame), writers.journal.length(), book);
        if let Err(error) = &absorbed {
            writers.failure = Some(format!("an earlier write failed ({error})"));
        }
        absorbed
    }

    /// Finds out which of `batches` are new.
    pub(crate) fn admit(&mut self, batches: Vec<PackedBatch>) -> Result<Admission> {
        let Storage { history, samples, .. } = self.storage;
        Ok(self.writers.log.admit(samples, history.position(), batches)?)
    }

    /// Writes the new batches to the sample log, and shows them to readers. Returns the first one's position.
    pub(crate) fn append(&mut self, admission: &Admission, now: Instant) -> Result<Position> {
        let Storage { history, samples, .. } = self.storage;
        let first = history.next_tick(now);
        if let Some(last) = self.writers.log.append(samples, admission, first)? {
            history.advance_to(last);
        }
        Ok(first.position)
    }

    pub(super) fn freeze_samples(&mut self) -> Result<Frozen> {
        Ok(self.writers.log.freeze(&self.storage.samples)?)
    }

    pub(crate) fn journal_length(&self) -> u64 {
        self.writers.journal.length()
    }

    pub(crate) fn log_files(&self) -> Vec<LogFile> {
        self.writers.log.files(&self.storage.samples)
    }
}
