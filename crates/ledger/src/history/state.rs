//! What the ledger holds in memory, and the one path by which a journal write reaches it.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_api::fields::{stamp, text_of};
use gpuledger_api::v1;
use gpuledger_core::{Book, Instant, StreamId};
use gpuledger_frames::{Frame, Writer};
use gpuledger_proof::{KeyChain, Tree};
use parking_lot::MutexGuard;

use crate::append::LOG_MAGIC;
use crate::folder::Folder;
use crate::journal::{self, Decoded, Location, Record};
use crate::packed::Said;
use crate::segment::SegmentInfo;
use crate::store::Store;
use crate::{Error, Ledger, Placed, Position, Registers, Result};

pub(crate) struct Writers {
    pub(crate) journal: Writer,
    pub(crate) log: Writer,
    pub(crate) log_number: i64,
    pub(crate) said: Said,
    /// No stored batch of the stream has a higher sequence.
    pub(crate) ceilings: HashMap<StreamId, i64>,
    /// The next log may exist, so a write that tore in this one would be taken for damage.
    is_log_ended: bool,
    /// The journal has a write that memory lacks, so no write can be checked until a restart.
    failure: Option<String>,
}

impl Writers {
    pub(crate) fn new(journal: Writer, (log, log_number): (Writer, i64)) -> Self {
        let (said, ceilings) = Default::default();
        Self { journal, log, log_number, said, ceilings, is_log_ended: false, failure: None }
    }

    pub(crate) fn begin_log(&mut self, folder: &Folder) -> Result<()> {
        self.is_log_ended = true;
        self.log = Writer::open(&folder.log(self.log_number + 1), LOG_MAGIC, |_| Ok::<(), Error>(()))?;
        (self.log_number, self.said, self.is_log_ended) = (self.log_number + 1, Said::default(), false);
        Ok(())
    }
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
    pub(crate) store: Arc<Store>,
}

impl State {
    pub(crate) fn advance(&mut self, position: Position, recorded: Instant) {
        self.position = self.position.max(position);
        self.recorded = self.recorded.max(recorded);
    }

    /// Takes in all of a journal write but its facts. Returns its records, for the caller to put those in the book.
    pub(crate) fn absorb(&mut self, folder: &Folder, write: Decoded) -> Result<Vec<Record>> {
        let Decoded { position, recorded, actor, records, leaves } = write;
        self.advance(position, recorded);
        self.clock.push((position, recorded));
        let (first_entry, mut next_entry) = (self.tree.size(), self.tree.size());
        if records.iter().any(|(record, _)| matches!(record, Record::Change(_) | Record::Statement(_))) {
            self.fact_writes.push(FactWrite { position, offset: records[0].1.offset, first_entry });
        }
        let number_before = self.statements.last().map_or(0, |it| it.number);
        for (hash, bytes) in leaves {
            self.tree.push(hash);
            self.entries.push(bytes);
        }
        for (record, location) in &records {
            next_entry += record.entry_count();
            let entry = next_entry - 1;
            match record {
                Record::Statement(closed) => {
                    let sha256 =
                        closed.statement.attestation.as_ref().map(|it| it.sha256.clone()).unwrap_or_default();
                    self.statements.push(Placed {
                        position,
                        location: *location,
                        entry,
                        close: first_entry..self.tree.size(),
                        number: closed.figures.number,
                        number_before,
                        sha256,
                    });
                }
                Record::Segment(segment) => {
                    Arc::make_mut(&mut self.store).add(SegmentInfo::new(folder, segment, position))
                }
                Record::KeyNote(note) => {
                    let damaged = |error| {
                        gpuledger_frames::Error::damaged(
                            &folder.journal(),
                            location.offset,
                            format!("a key's note {error}"),
                        )
                    };
                    self.keys.push(note).map_err(damaged)?;
                    let key = v1::Key {
                        verifier_key: text_of(self.keys.latest()),
                        note: note.clone(),
                        create_time: stamp(recorded),
                    };
                    self.key_notes.push((entry, key));
                }
                Record::Note(note) => self.registers.take((**note).clone(), &actor, (position, recorded)),
                Record::Change(_) | Record::Request(_) | Record::Inputs(_) => {}
            }
        }
        Ok(records.into_iter().map(|(record, _)| record).collect())
    }
}

/// Each with the index of its last entry.
pub(crate) fn numbered(
    records: impl IntoIterator<Item = Record>,
    first_entry: u64,
) -> impl Iterator<Item = (Record, u64)> {
    records.into_iter().scan(first_entry, |next, record| {
        *next += record.entry_count();
        Some((record, *next - 1))
    })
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
    /// The turn to write. What a failed write left in one file is removed first, or a write to the
    /// other could take the same position.
    pub(crate) fn writers(&self) -> Result<MutexGuard<'_, Writers>> {
        let mut writers = self.writers.lock();
        writers.failure.clone().map_or(Ok(()), |failure| Err(Error::Index(failure)))?;
        writers.journal.clean_up()?;
        writers.log.clean_up()?;
        if writers.is_log_ended {
            writers.begin_log(&self.folder)?;
        }
        self.upgrade(&mut writers)?;
        Ok(writers)
    }

    /// Writes `records` to the journal at the next position, shows them to readers, and returns them. `book` is
    /// the book with them applied, if they hold facts.
    pub(crate) fn commit(
        &self,
        writers: &mut Writers,
        records: Vec<Record>,
        book: Option<Book>,
        (actor, now): (&str, Instant),
    ) -> Result<Vec<Record>> {
        let (position, recorded) = (self.position() + 1, self.state.read().recorded.max(now));
        let (frame, write) =
            journal::encode(writers.journal.next_offset(), (position, recorded, actor), records);
        writers.journal.append(&frame.payload)?;
        self.index.add(&write, Location::of(&frame));
        let mut state = self.state.write();
        let records = state
            .absorb(&self.folder, write)
            .inspect_err(|error| writers.failure = Some(format!("an earlier write failed ({error})")))?;
        state.journal_length = writers.journal.length();
        if let Some(book) = book {
            state.book = book;
        }
        Ok(records)
    }
}
