//! What the journal holds.

use std::ops::{Range, RangeInclusive};

use gpuledger_api::store::{
    ClockSetBack, ClockSkew, Delivered, Lowerings, Request, Restored, Segment, Session, StoredToken,
    Upgraded, Watch,
};
use gpuledger_api::v1;
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::{Closed, Instant};
use gpuledger_frames::Frame;
use gpuledger_proof::Hash;
use gpuledger_samples::{Position, Tick};
use prost::Message;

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
#[expect(clippy::large_enum_variant, reason = "a record is boxed as a whole wherever many are kept")]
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
    ClockSetBack(ClockSetBack),
    ClockConfirmed,
    Watch(Watch),
    Delivered(Delivered),
    Lowerings(Lowerings),
    /// One step of a dispute.
    Dispute(v1::Dispute),
    Session(Session),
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
    /// A page of events, encoded.
    Events(Vec<u8>),
    /// The signed note that brings in a key.
    KeyNote(String),
    Admin(Box<AdminRecord>),
    /// Takes its position for a long write, which follows at the same position unless it fails.
    Reserved,
}

/// Where one record's entries, or one frame's, are in the journal.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct Location {
    #[prost(uint64, tag = "1")]
    pub(crate) offset: u64,
    #[prost(uint32, tag = "2")]
    pub(crate) length: u32,
    #[prost(fixed32, tag = "3")]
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

    /// Where the next frame begins, if this is a whole one. Its end mark takes one byte.
    pub(crate) fn frame_end(self) -> u64 {
        self.offset + u64::from(self.length) + 1
    }
}

/// Where one version of a fact is.
#[derive(Clone, Copy, Message)]
pub(crate) struct VersionLocation {
    #[prost(message, required, tag = "1")]
    pub(crate) location: Location,
    #[prost(int64, tag = "2")]
    pub(crate) position: Position,
    #[prost(uint64, tag = "3")]
    pub(crate) entry: u64,
}

/// Where a closed statement is.
#[derive(Debug, Clone)]
pub struct StatementLocation {
    pub position: Position,
    pub(crate) location: Location,
    /// The index of the statement's entry in the log.
    pub entry: u64,
    /// The entries of the write that closed it.
    pub close: Range<u64>,
    pub number: i64,
    /// The number of the last statement before that write.
    pub number_before: i64,
    pub(crate) sha256: Hash,
}

impl StatementLocation {
    /// The index of the statement's list of inputs. Only the provider's costs lie between the two.
    pub fn inputs_entry(&self) -> u64 {
        self.entry.saturating_sub(2)
    }
}

impl ClosedStatement {
    pub(crate) fn sha256(&self) -> Hash {
        let printed = self.statement.attestation.as_ref().map_or("", |attestation| &attestation.sha256);
        hex::FromHex::from_hex(printed).unwrap_or_default()
    }
}

/// Records that are to take one position.
pub(crate) struct NewWrite {
    pub(crate) actor: String,
    pub(crate) now: Instant,
    pub(crate) records: Vec<Record>,
}

impl NewWrite {
    pub(crate) fn new(records: Vec<Record>, (actor, now): (&str, Instant)) -> Self {
        Self { actor: actor.to_owned(), now, records }
    }
}

/// A record in its place in the journal.
#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) tick: Tick,
    pub(crate) actor: String,
    pub(crate) record: Record,
    pub(crate) location: Location,
}

/// One entry of the journal, as a leaf of the Merkle log.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leaf {
    pub(crate) hash: Hash,
    pub(crate) offset: u64,
    pub(crate) length: u32,
    pub(crate) tick: Tick,
}

impl Record {
    /// How many entries the record may take. If two, the first holds the provider's costs and remarks.
    pub(crate) fn entry_counts(&self) -> RangeInclusive<usize> {
        match self {
            Self::Change(change) if matches!(change.fact, Some(Fact::Contract(_))) => 2..=2,
            // Before format 4, remarks had no entry of their own.
            Self::Change(change) if !change.reason.is_empty() || !change.reference.is_empty() => 1..=2,
            Self::Statement(_) => 2..=2,
            _ => 1..=1,
        }
    }
}

impl From<AdminRecord> for Record {
    fn from(record: AdminRecord) -> Self {
        Self::Admin(Box::new(record))
    }
}
