//! Opening a ledger: replays the journal and the sample logs, and brings the index up to date.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use gpuledger_api::store::LoggedBatches;

use gpuledger_core::{Instant, Replay};
use gpuledger_frames::{AtPath, Frame, Reader, Writer, numbered_files};
use parking_lot::{Mutex, RwLock};
use prost::Message;

use crate::append::LOG_MAGIC;
use crate::folder::{Folder, LOG_EXTENSION};
use crate::index::Index;
use crate::journal::{self, Location, Record};
use crate::packed::Said;
use crate::segment::OpenFiles;
use crate::state::{State, Writers, numbered};
use crate::{Error, Ledger, Position, Result};

const UNFILED_WRITES_MAX: usize = 4;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether a new or empty folder becomes a ledger.
    pub create: bool,
    /// The most samples that gather in memory before they are written as a segment.
    pub segment_samples: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { create: true, segment_samples: 56_000_000 }
    }
}

impl Ledger {
    pub fn open(root: &Path, options: Options) -> Result<Self> {
        let folder = Folder::open(root, options.create)?;
        let (mut index, applied) = Index::open(&folder.index(), &folder.journal());
        let (mut state, journal) = match replay_journal(&folder, &index, applied)? {
            Some(replayed) => replayed,
            None => {
                tracing::warn!(
                    "the index holds a write that the journal lacks; rebuilding it from the journal"
                );
                index.clear();
                replay_journal(&folder, &index, None)?
                    .ok_or_else(|| Error::Index("it cannot be rebuilt".to_owned()))?
            }
        };
        let log = replay_logs(&folder, &mut state)?;
        Arc::make_mut(&mut state.store).find_catalogs(&folder);
        Ok(Self {
            options,
            writers: Mutex::new(Writers::new(journal, log)),
            compacting: Mutex::default(),
            files: OpenFiles::default(),
            state: RwLock::new(state),
            sealing: Mutex::default(),
            closing: Mutex::default(),
            recent_books: Mutex::default(),
            index,
            folder,
            _copy: None,
        })
    }

    /// Opens a temporary copy with a new index, and so leaves `root` as it is.
    pub fn open_copy(root: &Path) -> Result<Self> {
        let copy = Folder::copy(root)?;
        let in_root = |error: Error| {
            Error::Check(error.to_string().replace(&*copy.path().to_string_lossy(), &root.to_string_lossy()))
        };
        let ledger =
            Self::open(copy.path(), Options { create: false, ..Options::default() }).map_err(in_root)?;
        Ok(Self { _copy: Some(copy), ..ledger })
    }
}

/// Indexes the frames after `applied`. `None` if that frame is not in this journal.
fn replay_journal(
    folder: &Folder,
    index: &Index,
    mut applied: Option<Location>,
) -> Result<Option<(State, Writer)>> {
    let path = folder.journal();
    let (mut state, mut book, mut newly_applied) = (State::default(), Replay::default(), None);
    let writer = std::thread::scope(|scope| {
        // Filing facts takes as long as reading them, so it has a thread of its own.
        let (to_file, unfiled) = sync_channel::<(Vec<Record>, Position, u64)>(UNFILED_WRITES_MAX);
        let book = &mut book;
        scope.spawn(move || {
            for (records, position, first_entry) in unfiled {
                for (record, entry) in numbered(records, first_entry) {
                    match record {
                        Record::Change(change) => book.apply(*change, position, entry),
                        Record::Statement(closed) => book.close(closed.figures),
                        _ => {}
                    }
                }
            }
        });
        Writer::open(&path, journal::MAGIC, |frame| {
            let (write, location) = (journal::decode(&path, &frame)?, Location::of(&frame));
            index.replay(Some(&write).filter(|_| applied.is_none()), location);
            newly_applied = applied.is_none().then_some(location);
            applied.take_if(|last| *last == location);
            let (position, first_entry) = (write.position, state.tree.size());
            let _ = to_file.send((state.absorb(folder, write)?, position, first_entry));
            Ok::<(), Error>(())
        })
    })?;
    newly_applied.inspect(|frame| index.save(*frame));
    state.book = book.finish();
    state.journal_length = writer.length();
    Ok(applied.is_none().then_some((state, writer)))
}

fn replay_logs(folder: &Folder, state: &mut State) -> Result<(Writer, i64)> {
    let sealed = state.store.last_sealed_log();
    let numbers = numbered_files(&folder.logs(), LOG_EXTENSION)?;
    let last = numbers.last().copied().unwrap_or(0).max(sealed + 1);
    for number in sealed + 1..last {
        let path = folder.log(number);
        let (mut reader, mut said) = (Reader::open(&path, LOG_MAGIC)?, Said::default());
        while let Some(frame) = reader.next_frame()? {
            replay_batches(&path, &frame, &mut said, state)?;
        }
        reader.expect_end()?;
    }
    let path = folder.log(last);
    // A log is made before any position is taken, and before the one before it is sealed.
    if state.position > 0 && !path.exists() {
        let problem = "this sample log is missing; restore it from a backup".to_owned();
        return Err(Error::Folder { path, problem });
    }
    let mut said = Said::default();
    let writer = Writer::open(&path, LOG_MAGIC, |frame| replay_batches(&path, &frame, &mut said, state))?;
    remove_logs_through(folder, sealed)?;
    Ok((writer, last))
}

pub(crate) fn remove_logs_through(folder: &Folder, sealed: i64) -> Result<()> {
    for number in
        numbered_files(&folder.logs(), LOG_EXTENSION)?.into_iter().filter(|number| *number <= sealed)
    {
        fs::remove_file(folder.log(number)).at_path(&folder.log(number))?;
    }
    Ok(())
}

fn replay_batches(path: &Path, frame: &Frame, said: &mut Said, state: &mut State) -> Result<()> {
    let damaged =
        |problem: &dyn ToString| gpuledger_frames::Error::damaged(path, frame.offset, problem.to_string());
    let logged = LoggedBatches::decode(frame.payload.as_slice()).map_err(|error| damaged(&error))?;
    let recorded = Instant::from_millis(logged.record_time_ms).map_err(|fault| damaged(&fault))?;
    let mut batches = Vec::with_capacity(logged.batches.len());
    for batch in logged.batches {
        batches.push(said.read(batch, batches.last()).map_err(|fault| damaged(&fault))?);
    }
    let last_position =
        state.store.take_frame(&batches, (logged.first_position, recorded), frame.payload.len());
    state.advance(last_position.ok_or_else(|| damaged(&"a batch cannot be decoded"))?, recorded);
    Ok(())
}
