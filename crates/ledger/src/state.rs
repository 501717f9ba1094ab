//! What the ledger holds in memory, and the one path by which a journal write reaches it.

use std::ops::Range;
use std::sync::Arc;

use gpuledger_api::fields::{stamp, text_of};
use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{Extent, SealedLog, Segment};
use gpuledger_api::v1;
use gpuledger_core::facts::{FactName, Kind};
use gpuledger_core::{Book, Instant};
use gpuledger_frames::{Frame, Writer};
use gpuledger_proof::{KeyChain, Tree};

use crate::folder::Folder;
use crate::head::Head;
use crate::index::Index;
use crate::journal::{self, Decoded, Location, Record};
use crate::segment::SegmentFile;
use crate::{Error, Ledger, Placed, Position, Registers, Result};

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
    pub(crate) directory: Option<Extent>,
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

#[derive(Debug, Clone, Copy)]
pub(crate) struct FactWrite {
    pub(crate) position: Position,
    /// Of its frame's payload.
    pub(crate) offset: u64,
    pub(crate) first_entry: u64,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) position: Position,
    /// Of the last write. Record times never go backwards.
    pub(crate) recorded: Instant,
    pub(crate) book: Book,
    /// The writes that changed the book.
    pub(crate) fact_writes: Vec<FactWrite>,
    pub(crate) tree: Tree,
    /// Where each leaf's entry is in the journal.
    pub(crate) entries: Vec<Range<u64>>,
    pub(crate) keys: KeyChain,
    /// Each with the index of its entry.
    pub(crate) key_notes: Vec<(u64, v1::Key)>,
    pub(crate) registers: Registers,
    /// The position and record time of each journal write.
    pub(crate) clock: Vec<(Position, Instant)>,
    pub(crate) journal_length: u64,
    /// In order of number.
    pub(crate) statements: Vec<Placed>,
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
    pub(crate) fn absorb(&mut self, folder: &Folder, write: Decoded) -> Result<()> {
        let Decoded { position, recorded, actor, records, leaves } = write;
        self.advance(position, recorded);
        self.clock.push((position, recorded));
        let (first_entry, mut next_entry) = (self.tree.size(), self.tree.size());
        if records.iter().any(|(record, _)| matches!(record, Record::Change(_) | Record::Statement(_))) {
            self.fact_writes.push(FactWrite { position, offset: records[0].1.offset, first_entry });
        }
        let first_number = self.statements.len() as i64 + 1;
        for (hash, bytes) in leaves {
            self.tree.push(hash);
            self.entries.push(bytes);
        }
        for (record, location) in records {
            next_entry += record.entry_count();
            let entry = next_entry - 1;
            match record {
                Record::Statement(closed) => {
                    let sha256 = closed.0.attestation.unwrap_or_default().sha256;
                    self.statements.push(Placed {
                        position,
                        location,
                        entry,
                        close: first_entry..self.tree.size(),
                        first_number,
                        sha256,
                    });
                }
                Record::Segment(segment) => {
                    let info = SegmentInfo::new(folder, &segment, position);
                    if info.log.is_some() {
                        self.frozen = None;
                    }
                    self.segments.push(Arc::new(info));
                }
                Record::KeyNote(note) => {
                    let damaged = |error| {
                        gpuledger_frames::Error::damaged(
                            &folder.journal(),
                            location.offset,
                            format!("a key's note {error}"),
                        )
                    };
                    self.keys.push(&note).map_err(damaged)?;
                    let key = v1::Key {
                        verifier_key: text_of(self.keys.latest()),
                        note,
                        create_time: stamp(recorded),
                    };
                    self.key_notes.push((entry, key));
                }
                Record::Note(note) => self.registers.take(*note, &actor, recorded),
                Record::Change(_) | Record::Request(_) | Record::Inputs(_) => {}
            }
        }
        Ok(())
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
        Self { file, directory: segment.directory.clone(), position, import, log }
    }
}

pub(crate) fn apply_facts(book: &mut Book, write: &Decoded, mut next_entry: u64) {
    for (record, _) in &write.records {
        next_entry += record.entry_count();
        match record {
            Record::Change(change) => book.apply(change, write.position, next_entry - 1),
            Record::Statement(closed) => book.close(closed.1.clone()),
            _ => {}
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
            Record::Statement(_) | Record::Inputs(_) | Record::KeyNote(_) | Record::Note(_) => {}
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
        state.absorb(&self.folder, write)?;
        state.journal_length = writers.journal.length();
        if let Some(book) = book {
            state.book = book;
        }
        Ok(position)
    }
}
