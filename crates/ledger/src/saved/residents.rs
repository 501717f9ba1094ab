//! What a start loads into memory, in the order of the journal. A key is an entry's index, and a letter.

use std::ops::Range;

use gpuledger_core::{ClosedPeriod, ContractId, Rules};
use gpuledger_proof::Hash;
use prost::Message;

use crate::journal::{ClosedStatement, JournalFile, Location, StatementLocation, Stored, records_in};
use crate::tables::Pairs;

const RECORD: u8 = b'R';
const STATEMENT: u8 = b'S';
const TILE_ROOT: u8 = b'T';

pub(crate) enum Resident {
    /// Any record but an allocation, a statement, a list of inputs or a request, with the index of its last entry.
    Record(u64, Stored),
    /// Its `number_before` is left at 0.
    Statement(StatementLocation, ContractId, ClosedPeriod),
    TileRoot(Hash),
}

/// All that stays in memory of a closed statement.
#[derive(Message)]
pub(super) struct StatementStub {
    #[prost(int64, tag = "1")]
    number: i64,
    #[prost(string, tag = "2")]
    contract: String,
    #[prost(string, tag = "3")]
    period: String,
    #[prost(string, tag = "4")]
    rules: String,
    #[prost(int64, tag = "5")]
    position: i64,
    #[prost(message, required, tag = "6")]
    location: Location,
    #[prost(bytes, tag = "7")]
    sha256: Vec<u8>,
    #[prost(uint64, tag = "8")]
    close_start: u64,
    #[prost(uint64, tag = "9")]
    close_end: u64,
    #[prost(bool, tag = "10")]
    is_corrections_only: bool,
}

impl StatementStub {
    pub(super) fn new(closed: &ClosedStatement, stored: &Stored) -> Self {
        let figures = &closed.figures;
        Self {
            number: figures.number,
            contract: figures.contract.to_string(),
            period: figures.period.to_string(),
            rules: figures.rules.to_string(),
            position: stored.tick.position,
            location: stored.location,
            sha256: closed.sha256().to_vec(),
            is_corrections_only: figures.is_corrections_only,
            ..Self::default()
        }
    }

    fn into_resident(self, entry: u64) -> Option<Resident> {
        let Self {
            number,
            contract,
            period,
            rules,
            position,
            location,
            sha256,
            close_start,
            close_end,
            is_corrections_only,
        } = self;
        let sha256 = sha256.try_into().ok()?;
        let close = close_start..close_end;
        let found = StatementLocation { position, location, entry, close, number, number_before: 0, sha256 };
        let closed = ClosedPeriod {
            period: period.parse().ok()?,
            number,
            rules: Rules::named(&rules),
            position,
            is_corrections_only,
        };
        Some(Resident::Statement(found, contract.parse().ok()?, closed))
    }
}

/// `bytes` are the record's in the journal, at `offset`.
pub(super) fn push_record(pairs: &mut Pairs, entry: u64, offset: u64, bytes: &[u8]) {
    pairs.push(&[&entry.to_be_bytes(), &[RECORD]], &[&offset.to_be_bytes(), bytes].concat());
}

pub(super) fn push_statement(pairs: &mut Pairs, entry: u64, stub: StatementStub, close: &Range<u64>) {
    let stub = StatementStub { close_start: close.start, close_end: close.end, ..stub };
    pairs.push(&[&entry.to_be_bytes(), &[STATEMENT]], &stub.encode_to_vec());
}

/// `entry` is the tile's last.
pub(super) fn push_tile_root(pairs: &mut Pairs, entry: u64, root: &Hash) {
    pairs.push(&[&entry.to_be_bytes(), &[TILE_ROOT]], root);
}

pub(super) fn read_resident(journal: &JournalFile, key: &[u8], value: &[u8]) -> Option<Resident> {
    let (entry, letter) = key.split_first_chunk()?;
    let entry = u64::from_be_bytes(*entry);
    match *letter {
        [RECORD] => {
            let (offset, bytes) = value.split_first_chunk()?;
            let stored = records_in(journal.path(), u64::from_be_bytes(*offset), bytes).next()?.ok()?;
            Some(Resident::Record(entry, stored))
        }
        [STATEMENT] => StatementStub::decode(value).ok()?.into_resident(entry),
        [TILE_ROOT] => Some(Resident::TileRoot(value.try_into().ok()?)),
        _ => None,
    }
}
