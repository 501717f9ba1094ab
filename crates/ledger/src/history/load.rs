//! Loads the saved history as the ledger opens, and replays the tail.

use std::sync::Arc;

use gpuledger_api::store::Segment;
use gpuledger_frames::Writer;
use gpuledger_samples::Position;
use parking_lot::{Mutex, RwLock};

use super::contents::{Additions, Contents};
use super::current::History;
use super::scrub::Scrub;
use super::state::State;
use crate::error::{Error, Result, catching};
use crate::folder::Folder;
use crate::journal::{self, JournalFile, Record, RequestIndex};
use crate::saved::{HistoryFolder, Resident, SavedHistory};

/// A longer tail is saved before the start, so that it need not fit in memory.
const REPLAYED_BYTES_MAX: u64 = 32 << 20;

/// All that comes of reading the journal.
pub(crate) struct Opened {
    pub(crate) history: History,
    /// The journal, ready for appending.
    pub(crate) writer: Writer,
    /// The segments that the journal names, each with its position.
    pub(crate) segments: Vec<(Position, Segment)>,
}

pub(crate) fn open_history(folder: &Folder) -> Result<Opened> {
    let journal = Arc::new(JournalFile::open(folder.journal())?);
    let requests = RequestIndex::new(folder.index(), journal.clone());
    let saved = SavedHistory::load(HistoryFolder::new(folder.history(), journal.clone()));
    if saved.reach().last_request.is_none() {
        requests.delete();
    }

    let empty = saved.emptied();
    let (mut contents, mut additions) = match load_residents(catch_up(saved, &requests)?) {
        Err(Error::Index(cause)) => {
            tracing::warn!(cause, "the saved history cannot be read; rebuilding it from the journal");
            load_residents(catch_up(empty, &requests)?)?
        }
        loaded => loaded?,
    };
    let writer = catching(|| {
        Writer::open_from(journal.path(), journal::MAGIC, contents.journal_length, |frame| {
            contents.add_frame(&frame, journal.records(&frame), &mut additions)
        })
    })?;

    let segments = additions.segments().map(|(position, segment)| (position, segment.clone())).collect();
    let mut state = State::new(contents);
    state.add(additions)?;
    let history = History {
        state: RwLock::new(state),
        recent_books: Mutex::default(),
        recent_tiles: Mutex::default(),
        requests,
        scrub: Scrub::default(),
    };

    // With an empty tail, only the log says how far positions have got.
    let [last, _] = history.log().ticks_around(|_| true)?;
    history.advance_to(last.unwrap_or_default());
    Ok(Opened { history, writer, segments })
}

/// Saves a long tail. A disk that takes no writes leaves it to be replayed.
fn catch_up(saved: SavedHistory, requests: &RequestIndex) -> Result<SavedHistory> {
    let journal_length = saved.journal().length()?;
    if journal_length <= saved.reach().journal_length() + REPLAYED_BYTES_MAX {
        return Ok(saved);
    }
    match saved.save_through(journal_length, requests) {
        Err(error) if error.is_of_disk() => {
            tracing::warn!("the history cannot be saved, so it is held in memory: {error}");
            Ok(saved)
        }
        caught_up => caught_up,
    }
}

fn load_residents(saved: SavedHistory) -> Result<(Contents, Additions)> {
    let saved = Arc::new(saved);
    let mut contents = Contents::over(saved.clone());
    let mut additions = Additions::default();
    saved.residents(|resident| {
        match resident {
            Resident::Record(entry, stored) => match stored.record {
                Record::Change(change) => contents.book.apply_owned(*change, stored.tick.position, entry),
                _ => additions.others.push((entry, stored)),
            },
            Resident::Statement(location, contract, closed) => {
                contents.book.note_close(&contract, closed);
                additions.statements.push(location);
            }
            Resident::TileRoot(root) => additions.tile_roots.push(root),
        }
        Ok(())
    })?;
    Ok((contents, additions))
}
