//! The sample log: where a streamed batch is made durable before it is acknowledged.

use std::path::PathBuf;

use gpuledger_api::store::LoggedBatches;
use gpuledger_frames::Writer;
use prost::Message;

use super::admission::Admission;
use super::replay::{LOG_MAGIC, ReplayedLogs};
use crate::codec::LogDictionary;
use crate::error::{Error, Result};
use crate::folder::LOGS;
use crate::position::Tick;
use crate::store::{Frozen, SampleStore};

/// The writing end of the logs. There is one, and its owner lets one thread use it at a time.
pub struct SampleLog {
    pub(super) writer: Writer,
    pub(super) number: i64,
    dictionary: LogDictionary,
    /// The dictionary for reading the frames that another server adds to this log.
    pub(super) followed: LogDictionary,
    /// Set while the next log may exist. A write that tore in this one would then be taken for damage.
    is_ended: bool,
    /// Whether each frame is durable elsewhere before it is written here, so that no sync is needed.
    is_copy: bool,
}

/// A log that is not sealed yet.
pub struct LogFile {
    /// The log's path within the ledger's folder.
    pub name: String,
    pub path: PathBuf,
    /// How many of its bytes are durable. `None` for an ended log, which is durable to its end.
    pub length: Option<u64>,
}

impl SampleLog {
    /// Puts the unsealed logs in the store's memory, and advances `latest` past their batches. `ahead` saves
    /// reading them, if it is of just those logs.
    pub fn open(store: &SampleStore, ahead: Option<ReplayedLogs>, latest: &mut Tick) -> Result<Self> {
        let folder = &store.folder;
        let last_sealed = store.layout().last_sealed_log();
        let number = folder.log_numbers()?.last().copied().unwrap_or(0).max(last_sealed + 1);
        let unsealed = Vec::from_iter(last_sealed + 1..=number);
        let replayed = match ahead {
            Some(ahead) if ahead.numbers == unsealed => ahead,
            _ => ReplayedLogs::read(&folder.logs(), unsealed)?,
        };
        replayed.head.clock.iter().for_each(|tick| latest.advance_to(*tick));
        *store.layout().head.write() = replayed.head;

        let path = folder.log(number);
        // A log is made before any position is taken, and before the log before it is sealed.
        if latest.position > 0 && !path.exists() {
            let problem = "this sample log is missing; restore it from a backup".to_owned();
            return Err(Error::Folder { path, problem });
        }
        let writer = Writer::open_from(&path, LOG_MAGIC, replayed.last_length, |_| Ok::<(), Error>(()))?;
        folder.remove_logs_through(last_sealed)?;
        Ok(Self {
            writer,
            number,
            dictionary: LogDictionary::default(),
            followed: replayed.dictionary,
            is_ended: false,
            is_copy: false,
        })
    }

    /// Says that the logs are a copy, which the owner makes whole again after a power cut.
    pub fn into_copy(self) -> Self {
        Self { is_copy: true, ..self }
    }

    /// Returns the payload's offset.
    pub(super) fn write(&mut self, payload: &[u8]) -> Result<u64> {
        Ok(if self.is_copy { self.writer.append_unsynced(payload) } else { self.writer.append(payload) }?)
    }

    /// Removes what a failed write left behind, and finishes a change of logs that failed.
    pub fn recover(&mut self, store: &SampleStore) -> Result<()> {
        self.writer.clean_up()?;
        if self.is_ended {
            self.begin_next(store)?;
        }
        Ok(())
    }

    /// Stores the new batches with one sync, the first of them at `first`. Returns the tick of the last,
    /// if there is one. After an error, none of them is stored.
    pub fn append(
        &mut self,
        store: &SampleStore,
        admission: &Admission,
        first: Tick,
    ) -> Result<Option<Tick>> {
        self.append_shared(store, admission, first, |_, _, _| Ok::<(), Error>(()))
    }

    /// Like [`Self::append`], but the frame is written only once `share` has taken it. That is given the log's
    /// number, the offset at which the frame begins, and its payload.
    pub fn append_shared<E: From<Error>>(
        &mut self,
        store: &SampleStore,
        admission: &Admission,
        first: Tick,
        share: impl FnOnce(i64, u64, &[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Tick>, E> {
        let new = admission.new_entries.as_slice();
        if new.is_empty() {
            return Ok(None);
        }
        let predecessors = std::iter::once(None).chain(new.iter().map(Some));
        let batches = new
            .iter()
            .zip(predecessors)
            .map(|(batch, before)| self.dictionary.write(batch, before))
            .collect();
        let logged = LoggedBatches {
            first_position: first.position,
            record_time_ms: first.recorded.millis(),
            batches,
        };
        let frame = logged.encode_to_vec();
        let shared = share(self.number, self.writer.length(), &frame);
        if let Err(error) = shared.and_then(|()| Ok(self.write(&frame)?)) {
            // Later frames must not lean on one that is not in the log.
            self.dictionary = LogDictionary::default();
            return Err(error);
        }
        let last = store.layout().head.write().insert_frame(new, first, frame.len());
        last.map(Some).ok_or_else(|| Error::Derived("a batch cannot be read back".to_owned()).into())
    }

    /// The number of the log that [`Self::freeze`] would begin, if it would begin one.
    pub fn next_number(&self, store: &SampleStore) -> Option<i64> {
        store.layout().frozen.is_none().then_some(self.number + 1)
    }

    /// Sets the samples in memory aside for a seal, and begins a new log. If an earlier seal failed,
    /// this gives its samples again instead.
    pub fn freeze(&mut self, store: &SampleStore) -> Result<Frozen> {
        if let Some(frozen) = &store.layout().frozen {
            return Ok(frozen.clone());
        }
        let ended = self.number;
        self.begin_next(store)?;
        Ok(store.freeze(ended))
    }

    /// The logs that a backup needs, oldest first.
    pub fn files(&self, store: &SampleStore) -> Vec<LogFile> {
        let file = |number: i64| {
            let path = store.folder.log(number);
            let name = format!("{LOGS}/{}", path.file_name().unwrap_or_default().display());
            LogFile { name, path, length: (number == self.number).then(|| self.writer.length()) }
        };
        (store.layout().last_sealed_log() + 1..=self.number).map(file).collect()
    }

    pub(super) fn begin_next(&mut self, store: &SampleStore) -> Result<()> {
        self.is_ended = true;
        self.writer = Writer::open(&store.folder.log(self.number + 1), LOG_MAGIC, |_| Ok::<(), Error>(()))?;
        self.number += 1;
        self.dictionary = LogDictionary::default();
        self.followed = LogDictionary::default();
        self.is_ended = false;
        Ok(())
    }
}
