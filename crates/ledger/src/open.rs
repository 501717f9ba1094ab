//! Opening a ledger: replays the journal and the sample logs, and brings the index up to date.

use std::fs;
use std::path::Path;

use gpuledger_api::store::LoggedBatches;
use gpuledger_api::v1;
use gpuledger_core::{Batch, Instant, Invalid};
use gpuledger_frames::{AtPath, Frame, Reader, Writer, numbered_files};
use parking_lot::{Mutex, RwLock};
use prost::Message;

use crate::append::LOG_MAGIC;
use crate::folder::{Folder, LOG_EXTENSION};
use crate::index::Index;
use crate::journal::{self, Location};
use crate::state::{State, Writers, apply_facts, index_write};
use crate::{Error, Ledger, Result, head};

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether a new or empty folder becomes a ledger.
    pub create: bool,
    /// How many samples gather in memory before they are written as a segment.
    pub segment_samples: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { create: true, segment_samples: 2_000_000 }
    }
}

impl Ledger {
    pub fn open(root: &Path, options: Options) -> Result<Self> {
        let folder = Folder::open(root, options.create)?;
        let (mut index, applied) = Index::open(&folder.index())?;
        let (mut state, journal) = match replay_journal(&folder, &index, applied)? {
            Some(replayed) => replayed,
            None => {
                tracing::warn!(
                    "the index holds a write that the journal lacks; rebuilding it from the journal"
                );
                drop(index);
                index = Index::afresh(&folder.index())?;
                replay_journal(&folder, &index, None)?
                    .ok_or_else(|| Error::Index("it cannot be rebuilt".to_owned()))?
            }
        };
        let (log, log_number) = replay_logs(&folder, &mut state)?;
        Ok(Self {
            options,
            writers: Mutex::new(Writers { journal, log, log_number, failure: None }),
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
    let mut state = State::default();
    let mut newly_applied = None;
    let writer = Writer::open(&path, journal::MAGIC, |frame| {
        let write = journal::decode(&path, &frame)?;
        match applied {
            None => {
                index_write(index, folder, &write, state.segments.len())?;
                newly_applied = Some(Location::of(&frame));
            }
            Some(last) if last.offset == frame.offset && last == Location::of(&frame) => applied = None,
            Some(_) => {}
        }
        apply_facts(&mut state.book, &write, state.tree.size());
        state.absorb(folder, write)
    })?;
    newly_applied.map(|frame| index.mark_applied(frame)).transpose()?;
    state.journal_length = writer.length();
    Ok(applied.is_none().then_some((state, writer)))
}

fn replay_logs(folder: &Folder, state: &mut State) -> Result<(Writer, i64)> {
    let sealed =
        state.segments.iter().filter_map(|it| Some(it.log.as_ref()?.last_log_number)).max().unwrap_or(0);
    let numbers = numbered_files(&folder.logs(), LOG_EXTENSION)?;
    let last = numbers.last().copied().unwrap_or(0).max(sealed + 1);
    for number in sealed + 1..last {
        let path = folder.log(number);
        let mut reader = Reader::open(&path, LOG_MAGIC)?;
        while let Some(frame) = reader.next_frame()? {
            replay_batches(&path, &frame, state)?;
        }
        reader.expect_end()?;
    }
    let path = folder.log(last);
    // A log is made before any position is taken, and before the one before it is sealed.
    if state.position > 0 && !path.exists() {
        let problem = "this sample log is missing; restore it from a backup".to_owned();
        return Err(Error::Folder { path, problem });
    }
    let writer = Writer::open(&path, LOG_MAGIC, |frame| replay_batches(&path, &frame, state))?;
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

fn replay_batches(path: &Path, frame: &Frame, state: &mut State) -> Result<()> {
    let damaged =
        |problem: &dyn ToString| gpuledger_frames::Error::damaged(path, frame.offset, problem.to_string());
    let logged = LoggedBatches::decode(frame.payload.as_slice()).map_err(|error| damaged(&error))?;
    let recorded = Instant::from_millis(logged.record_time_ms).map_err(|fault| damaged(&fault))?;
    let mut batches = Vec::new();
    for (index, bytes) in (0..).zip(&logged.batches) {
        let message = v1::SampleBatch::decode(bytes.as_slice()).map_err(|error| damaged(&error))?;
        let batch = Batch::try_from(message).map_err(|fault: Invalid| damaged(&fault))?;
        let actor = logged.actors.get(&index).map(|actor| actor.as_str().into());
        batches.push((Batch { actor, ..batch }, head::digest(bytes)));
    }
    state.take_batches(batches, logged.first_position, recorded);
    Ok(())
}
