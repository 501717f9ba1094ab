//! What the ledger holds in memory, and the one path by which a journal write reaches it.

use std::sync::Arc;

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{SealedLog, Segment};
use gpuledger_core::facts::{FactName, Kind};
use gpuledger_core::{Book, Instant};
use gpuledger_frames::{Frame, Writer};

use crate::folder::Folder;
use crate::head::Head;
use crate::index::Index;
use crate::journal::{self, Decoded, Location, Record};
use crate::segment::SegmentFile;
use crate::{Error, Ledger, Position, Result};

pub(crate) struct Writers {
    pub(crate) journal: Writer,
    pub(crate) log: Writer,
    pub(crate) log_number: i64,
    /// The journal has a write that the index lacks, so no write can be checked until a restart.
    pub(crate) failure: Option<String>,
}

impl Writers {
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(Error::Index(failure)))
    }
}

#[derive(Debug)]
pub(crate) struct SegmentInfo {
    pub(crate) file: SegmentFile,
    /// Of the journal entry that added it.
    pub(crate) position: Position,
    /// The fact that must stand for its samples to count.
    pub(crate) import: Option<FactName>,
    pub(crate) log: Option<SealedLog>,
}

/// Samples that are on their way into a segment.
#[derive(Debug, Clone)]
pub(crate) struct Frozen {
    pub(crate) head: Arc<Head>,
    pub(crate) last_log_number: i64,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) position: Position,
    /// Of the last write. Record times never go backwards.
    pub(crate) recorded: Instant,
    pub(crate) book: Book,
    /// The positions of the writes that changed the book.
    pub(crate) fact_positions: Vec<Position>,
    /// The position and record time of each journal write.
    pub(crate) clock: Vec<(Position, Instant)>,
    pub(crate) journal_length: u64,
    /// Each closed statement's position and place in the journal, in order of number.
    pub(crate) statements: Vec<(Position, Location)>,
    /// In the journal's order, which numbers them.
    pub(crate) segments: Vec<Arc<SegmentInfo>>,
    pub(crate) frozen: Option<Frozen>,
    pub(crate) head: Head,
}

impl State {
    pub(crate) fn heads(&self) -> impl Iterator<Item = &Head> {
        self.frozen.iter().map(|frozen| frozen.head.as_ref()).chain([&self.head])
    }

    pub(crate) fn advance(&mut self, position: Position, recorded: Instant) {
        self.position = self.position.max(position);
        self.recorded = self.recorded.max(recorded);
    }

    /// Takes in all of a journal write but its facts, which the caller puts in the book.
    pub(crate) fn absorb(&mut self, folder: &Folder, write: &Decoded) {
        self.advance(write.position, write.recorded);
        self.clock.push((write.position, write.recorded));
        if write.records.iter().any(|(record, _)| matches!(record, Record::Change(_) | Record::Statement(_)))
        {
            self.fact_positions.push(write.position);
        }
        for (record, location) in &write.records {
            match record {
                Record::Statement(_) => self.statements.push((write.position, *location)),
                Record::Segment(segment) => {
                    let info = SegmentInfo::new(folder, segment, write.position);
                    if info.log.is_some() {
                        self.frozen = None;
                    }
                    self.segments.push(Arc::new(info));
                }
                Record::Change(_) | Record::Request(_) => {}
            }
        }
    }
}

impl SegmentInfo {
    fn new(folder: &Folder, segment: &Segment, position: Position) -> Self {
        let file = SegmentFile(folder.segment(segment.directory.as_ref().map_or(&[], |it| &it.sha256)));
        let (import, log) = match &segment.origin {
            Some(Origin::ImportId(id)) => {
                (id.parse().ok().map(|id| FactName::with_id(Kind::SampleImport, &id)), None)
            }
            Some(Origin::Log(log)) => (None, Some(log.clone())),
            None => (None, None),
        };
        Self { file, position, import, log }
    }
}

pub(crate) fn apply_facts(book: &mut Book, write: &Decoded) {
    for (record, _) in &write.records {
        match record {
            Record::Change(change) => book.apply(change, write.position),
            Record::Statement(closed) => book.close(closed.1.clone()),
            Record::Segment(_) | Record::Request(_) => {}
        }
    }
}

/// `segment_count` is how many segments came before this write. Doing it twice is harmless.
pub(crate) fn index_write(
    index: &Index,
    folder: &Folder,
    write: &Decoded,
    mut segment_count: usize,
) -> Result<()> {
    for (record, location) in &write.records {
        match record {
            Record::Change(change) => index.add_version(&change.name, write.position, *location)?,
            Record::Statement(_) => {}
            Record::Request(request) => index.add_request(&request.request_id, *location)?,
            Record::Segment(segment) => {
                let file = SegmentInfo::new(folder, segment, write.position).file;
                index.add_segment(segment_count, file.message(segment.directory.as_ref())?)?;
                segment_count += 1;
            }
        }
    }
    Ok(())
}

impl Location {
    pub(crate) fn of(frame: &Frame) -> Self {
        Self {
            offset: frame.offset,
            length: frame.payload.len() as u32,
            crc: crc32fast::hash(&frame.payload),
        }
    }
}

impl Ledger {
    /// Writes `records` to the journal at the next position, then shows them to readers. `book` is
    /// the book with them applied, if they hold facts.
    pub(crate) fn commit(
        &self,
        writers: &mut Writers,
        records: Vec<Record>,
        book: Option<Book>,
        (actor, now): (&str, Instant),
    ) -> Result<Position> {
        let (position, recorded, segment_count) = {
            let state = self.state.read();
            (state.position + 1, state.recorded.max(now), state.segments.len())
        };
        let mut frame = Frame { offset: 0, payload: journal::encode(position, recorded, actor, records) };
        frame.offset = writers.journal.append(&frame.payload)?;
        let indexed =
            journal::decode(&self.folder.journal(), &frame).map_err(Error::from).and_then(|write| {
                index_write(&self.index, &self.folder, &write, segment_count)?;
                self.index.mark_applied(Location::of(&frame)).map(|()| write)
            });
        let write = indexed
            .inspect_err(|error| writers.failure = Some(format!("an earlier write failed ({error})")))?;
        let mut state = self.state.write();
        state.absorb(&self.folder, &write);
        state.journal_length = writers.journal.length();
        if let Some(book) = book {
            state.book = book;
        }
        Ok(position)
    }
}
