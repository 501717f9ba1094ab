//! Rebuilds the history from the journal as the ledger opens, and brings the index up to date.

use std::path::Path;
use std::sync::mpsc::sync_channel;

use gpuledger_api::store::Segment;
use gpuledger_core::Replay;
use gpuledger_frames::Writer;
use gpuledger_samples::Position;
use parking_lot::{Mutex, RwLock};

use super::current::History;
use super::state::{State, numbered, segments_in};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::journal::{self, Index, Location, Record};

/// How many decoded writes may wait to be put in the book.
const QUEUED_WRITES_MAX: usize = 4;

/// All that comes of reading the journal.
pub(crate) struct Opened {
    pub(crate) history: History,
    /// The journal, ready for appending.
    pub(crate) writer: Writer,
    /// The segments that the journal names, each with its position.
    pub(crate) segments: Vec<(Position, Segment)>,
}

struct Replayed {
    state: State,
    writer: Writer,
    segments: Vec<(Position, Segment)>,
}

pub(crate) fn open_history(folder: &Folder) -> Result<Opened> {
    let journal = folder.journal();
    let (mut index, last_indexed) = Index::open(&folder.index(), &journal);
    let Replayed { state, writer, segments } = match replay(&journal, &index, last_indexed)? {
        Some(replayed) => replayed,
        None => {
            tracing::warn!("the index holds a write that the journal lacks; rebuilding it from the journal");
            index.clear();
            replay(&journal, &index, None)?.ok_or_else(|| Error::Index("it cannot be rebuilt".to_owned()))?
        }
    };
    let history = History { state: RwLock::new(state), recent_books: Mutex::default(), index, journal };
    Ok(Opened { history, writer, segments })
}

/// Reads every frame, and indexes those after `last_indexed`. `None` if that frame is not in this journal.
fn replay(path: &Path, index: &Index, mut last_indexed: Option<Location>) -> Result<Option<Replayed>> {
    let mut state = State::default();
    let mut book = Replay::default();
    let mut segments = Vec::new();
    let mut newly_indexed = None;
    let writer = std::thread::scope(|scope| {
        // Putting facts in the book takes as long as reading them, so it has a thread of its own.
        let (to_book, queued) = sync_channel::<(Vec<Record>, Position, u64)>(QUEUED_WRITES_MAX);
        let book = &mut book;
        scope.spawn(move || {
            for (records, position, first_entry) in queued {
                for (record, entry) in numbered(records, first_entry) {
                    match record {
                        Record::Change(change) => book.apply(*change, position, entry),
                        Record::Statement(closed) => book.close(closed.figures),
                        _ => {}
                    }
                }
            }
        });
        Writer::open(path, journal::MAGIC, |frame| {
            let write = journal::decode(path, &frame)?;
            let location = Location::of(&frame);

            // `last_indexed` is cleared once its frame has been passed. Every later frame must be indexed.
            let is_unindexed = last_indexed.is_none();
            index.replay(is_unindexed.then_some(&write), location);
            newly_indexed = is_unindexed.then_some(location);
            last_indexed.take_if(|last| *last == location);

            let position = write.position;
            segments.extend(segments_in(&write).map(|segment| (position, segment.clone())));
            let first_entry = state.tree.size();
            let records = state.absorb(path, write)?;
            let _ = to_book.send((records, position, first_entry));
            Ok::<(), Error>(())
        })
    })?;
    if let Some(frame) = newly_indexed {
        index.save(frame);
    }
    state.book = book.finish();
    state.journal_length = writer.length();
    Ok(last_indexed.is_none().then_some(Replayed { state, writer, segments }))
}
