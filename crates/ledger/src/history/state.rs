//! What the ledger holds in memory, and the one path by which a journal write reaches it.

use std::ops::Range;
use std::path::Path;

use gpuledger_api::fields::{stamp, text_of};
use gpuledger_api::store::Segment;
use gpuledger_api::v1;
use gpuledger_core::Book;
use gpuledger_proof::{KeyChain, Tree};
use gpuledger_samples::{Position, Tick};

use super::admin_state::AdminState;
use crate::error::Result;
use crate::journal::{JournalWrite, Location, Record};

/// A write that changed the book, with what is needed to replay it.
#[derive(Debug, Clone, Copy)]
pub(super) struct FactWrite {
    pub(super) position: Position,
    /// Where its frame's payload is in the journal.
    pub(super) offset: u64,
    pub(super) first_entry: u64,
}

/// Where a closed statement is.
#[derive(Debug, Clone)]
pub struct StatementLocation {
    pub position: Position,
    pub(super) location: Location,
    /// The index of the statement's entry in the log.
    pub entry: u64,
    /// The entries of the write that closed it.
    pub close: Range<u64>,
    pub number: i64,
    /// The number of the last statement before that write.
    pub number_before: i64,
    pub(crate) sha256: String,
}

impl StatementLocation {
    /// The index of the statement's list of inputs. Only the provider's costs lie between the two.
    pub fn inputs_entry(&self) -> u64 {
        self.entry.saturating_sub(2)
    }
}

#[derive(Debug, Default)]
pub(super) struct State {
    /// The last write of any kind, a batch of samples included.
    pub(super) latest: Tick,
    pub(super) book: Book,
    /// The writes that changed the book.
    pub(super) fact_writes: Vec<FactWrite>,
    pub(super) tree: Tree,
    /// Where each leaf's entry is in the journal.
    pub(super) entries: Vec<Range<u64>>,
    pub(super) keys: KeyChain,
    /// Each key, with the index of the entry that brought it in.
    pub(super) key_notes: Vec<(u64, v1::Key)>,
    pub(super) admin: AdminState,
    /// A tick for each write to the journal.
    pub(super) clock: Vec<Tick>,
    pub(super) journal_length: u64,
    /// The closed statements, in order of number.
    pub(super) statements: Vec<StatementLocation>,
}

impl State {
    /// Takes in all of a write to the `journal` but its facts. Returns its records, for the caller to put
    /// those in the book.
    pub(super) fn absorb(&mut self, journal: &Path, write: JournalWrite) -> Result<Vec<Record>> {
        let JournalWrite { position, recorded, actor, records, leaves } = write;
        let tick = Tick { position, recorded };
        self.latest.advance_to(tick);
        self.clock.push(tick);

        let first_entry = self.tree.size();
        if records.iter().any(|(record, _)| matches!(record, Record::Change(_) | Record::Statement(_))) {
            let (_, first_location) = &records[0];
            self.fact_writes.push(FactWrite { position, offset: first_location.offset, first_entry });
        }
        for (hash, bytes) in leaves {
            self.tree.push(hash);
            self.entries.push(bytes);
        }

        let number_before = self.statements.last().map_or(0, |statement| statement.number);
        let mut next_entry = first_entry;
        for (record, location) in &records {
            next_entry += record.entry_count();
            let entry = next_entry - 1;
            match record {
                Record::Statement(closed) => {
                    let attestation = closed.statement.attestation.as_ref();
                    self.statements.push(StatementLocation {
                        position,
                        location: *location,
                        entry,
                        close: first_entry..self.tree.size(),
                        number: closed.figures.number,
                        number_before,
                        sha256: attestation.map(|attestation| attestation.sha256.clone()).unwrap_or_default(),
                    });
                }
                Record::KeyNote(note) => {
                    self.keys.push(note).map_err(|error| {
                        gpuledger_frames::Error::damaged(
                            journal,
                            location.offset,
                            format!("a key's note {error}"),
                        )
                    })?;
                    let verifier_key = text_of(self.keys.latest());
                    let key = v1::Key { verifier_key, note: note.clone(), create_time: stamp(recorded) };
                    self.key_notes.push((entry, key));
                }
                Record::Admin(record) => self.admin.apply((**record).clone(), &actor, tick),
                Record::Change(_) | Record::Segment(_) | Record::Request(_) | Record::Inputs(_) => {}
            }
        }
        Ok(records.into_iter().map(|(record, _)| record).collect())
    }
}

/// Pairs each record with the index of its last entry.
pub(super) fn numbered(
    records: impl IntoIterator<Item = Record>,
    first_entry: u64,
) -> impl Iterator<Item = (Record, u64)> {
    records.into_iter().scan(first_entry, |next, record| {
        *next += record.entry_count();
        Some((record, *next - 1))
    })
}

/// The segments that a write adds to the sample store.
pub(crate) fn segments_in(write: &JournalWrite) -> impl Iterator<Item = &Segment> {
    write.records.iter().filter_map(|(record, _)| match record {
        Record::Segment(segment) => Some(&**segment),
        _ => None,
    })
}
