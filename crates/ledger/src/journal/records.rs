//! What the journal holds.

use std::ops::Range;

use gpuledger_api::store::{ClockSkew, Request, Restored, Segment, StoredToken, Upgraded};
use gpuledger_api::v1;
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::{Closed, Instant};
use gpuledger_frames::Frame;
use gpuledger_proof::Hash;
use gpuledger_samples::Position;

/// The actor of what the ledger does by itself.
pub const OWN_ACTOR: &str = "gpuledger";

/// A version of a fact, as recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    pub change: Change,
    pub position: Position,
    pub recorded: Instant,
    pub actor: String,
}

#[derive(Debug)]
pub(crate) struct ClosedStatement {
    pub(crate) statement: v1::Statement,
    /// The figures, as read back from `statement`.
    pub(crate) figures: Closed,
    /// The statement's [`super::stored_bytes`], from when it is signed until it is written.
    pub(crate) stored: Vec<u8>,
}

/// A record that changes no figure. Who made it, and when, is taken from its entry.
#[derive(Debug, Clone)]
pub enum AdminRecord {
    /// A second one with the same id revokes it.
    Token(StoredToken),
    /// A second one with the same id decides it.
    Approval(v1::Approval),
    Acknowledgement(v1::Acknowledgement),
    ClockSkew(ClockSkew),
    Restored(Restored),
    Resumed(v1::LostNumbers),
    Upgraded(Upgraded),
}

/// One thing that a write records. It takes one or two of the journal's entries.
#[derive(Debug)]
pub(crate) enum Record {
    /// Boxed, since a million of them are moved from list to list as a ledger opens.
    Change(Box<Change>),
    Segment(Box<Segment>),
    Request(Box<Request>),
    Statement(Box<ClosedStatement>),
    /// A statement's list of inputs, encoded.
    Inputs(Vec<u8>),
    /// The signed note that brings in a key.
    KeyNote(String),
    Admin(Box<AdminRecord>),
}

/// Where one record's entries are in the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) offset: u64,
    pub(crate) length: u32,
    pub(crate) crc: u32,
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

/// The records that one frame of the journal holds, all at one position.
#[derive(Debug, Default)]
pub(crate) struct JournalWrite {
    pub(crate) position: Position,
    pub(crate) recorded: Instant,
    pub(crate) actor: String,
    pub(crate) records: Vec<(Record, Location)>,
    /// Each entry's leaf hash, and where its bytes are in the journal.
    pub(crate) leaves: Vec<(Hash, Range<u64>)>,
}

impl Record {
    /// How many entries the record takes. If two, the first holds the provider's costs.
    pub(crate) fn entry_count(&self) -> u64 {
        match self {
            Self::Change(change) if matches!(change.fact, Some(Fact::Contract(_))) => 2,
            Self::Statement(_) => 2,
            _ => 1,
        }
    }
}

impl JournalWrite {
    pub(crate) fn into_version(mut self) -> Option<Version> {
        let (Record::Change(change), _) = self.records.pop()? else { return None };
        Some(Version { change: *change, position: self.position, recorded: self.recorded, actor: self.actor })
    }
}

impl From<AdminRecord> for Record {
    fn from(record: AdminRecord) -> Self {
        Self::Admin(Box::new(record))
    }
}
