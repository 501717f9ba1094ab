//! The journal's entries, to and from bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use gpuledger_api::store::entry::Body;
use gpuledger_api::store::{Commit, Entry, ProviderCosts, Request, Segment};
use gpuledger_api::v1;
use gpuledger_core::facts::Change;
use gpuledger_core::{Closed, Instant};
use gpuledger_frames::{AtPath, Error, Frame, Magic};
use prost::Message;

use crate::Position;

pub(crate) const MAGIC: Magic = *b"GLJRNL01";

/// A version of a fact, as recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    pub change: Change,
    pub position: Position,
    pub recorded: Instant,
    pub actor: String,
}

#[derive(Debug)]
pub(crate) enum Record {
    Change(Change),
    Segment(Segment),
    Request(Request),
    /// With its figures, read back from it.
    Statement(Box<(v1::Statement, Closed)>),
}

/// Where one record's entries are in the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) offset: u64,
    pub(crate) length: u32,
    pub(crate) crc: u32,
}

/// One write.
#[derive(Debug, Default)]
pub(crate) struct Decoded {
    pub(crate) position: Position,
    pub(crate) recorded: Instant,
    pub(crate) actor: String,
    pub(crate) records: Vec<(Record, Location)>,
}

fn contract_in(change: &mut v1::FactChange) -> Option<&mut v1::Contract> {
    match change.fact.as_mut()?.kind.as_mut()? {
        v1::fact::Kind::Contract(contract) => Some(contract),
        _ => None,
    }
}

pub(crate) fn encode(position: Position, recorded: Instant, actor: &str, records: Vec<Record>) -> Vec<u8> {
    let mut commit = Commit::default();
    let mut push = |body: Body| {
        let salt = rand::random::<[u8; 16]>().to_vec();
        let entry = Entry {
            position,
            record_time_ms: recorded.millis(),
            actor: actor.to_owned(),
            salt,
            body: Some(body),
        };
        commit.entries.push(entry.encode_to_vec());
    };
    for record in records {
        match record {
            Record::Change(change) => {
                let mut change = v1::FactChange::from(&change);
                // Apart from the terms, so that a customer can be given those byte for byte.
                if let Some(contract) = contract_in(&mut change) {
                    let support_cost = contract.support_cost.take().unwrap_or_default();
                    let contract = contract.id.clone();
                    push(Body::ProviderCosts(ProviderCosts { contract, support_cost, ..Default::default() }));
                }
                push(Body::Change(change));
            }
            Record::Statement(closed) => {
                let (mut statement, _) = *closed;
                let effective_after_support =
                    statement.cost_ratios().map(|it| it.take().unwrap_or_default()).collect();
                let contract = statement.contract.clone();
                push(Body::ProviderCosts(ProviderCosts {
                    contract,
                    effective_after_support,
                    ..Default::default()
                }));
                push(Body::Statement(statement.encode_to_vec()));
            }
            Record::Segment(segment) => push(Body::Segment(segment)),
            Record::Request(request) => push(Body::Request(request)),
        }
    }
    commit.encode_to_vec()
}

/// `frame` is a whole commit or any run of its records, which is a commit too.
pub(crate) fn decode(path: &Path, frame: &Frame) -> Result<Decoded, Error> {
    let commit = Commit::decode(frame.payload.as_slice())
        .map_err(|error| Error::damaged(path, frame.offset, error))?;
    let mut decoded = Decoded::default();
    let mut costs: Option<ProviderCosts> = None;
    let (mut start, mut end) = (0, 0);
    for bytes in &commit.entries {
        let offset = frame.offset + start as u64;
        let damaged = |problem: &dyn ToString| Error::damaged(path, offset, problem.to_string());
        end += prost::encoding::bytes::encoded_len(1, bytes);
        let entry = Entry::decode(bytes.as_slice()).map_err(|error| damaged(&error))?;
        decoded.position = entry.position;
        decoded.recorded = Instant::from_millis(entry.record_time_ms).map_err(|fault| damaged(&fault))?;
        decoded.actor = entry.actor;
        let record = match entry
            .body
            .ok_or_else(|| damaged(&"an entry is of a kind that this gpuledger does not know"))?
        {
            Body::ProviderCosts(for_next) => {
                costs = Some(for_next);
                continue;
            }
            Body::Statement(bytes) => {
                let mut statement =
                    v1::Statement::decode(bytes.as_slice()).map_err(|error| damaged(&error))?;
                let ratios = costs.take().unwrap_or_default().effective_after_support;
                statement.cost_ratios().zip(ratios).for_each(|(place, ratio)| *place = Some(ratio));
                let closed = Closed::try_from(statement.clone()).map_err(|fault| damaged(&fault))?;
                Record::Statement(Box::new((statement, closed)))
            }
            Body::Change(mut change) => {
                if let Some(contract) = contract_in(&mut change) {
                    contract.support_cost = costs.take().map(|costs| costs.support_cost);
                }
                Record::Change(change.try_into().map_err(|fault: gpuledger_core::Invalid| damaged(&fault))?)
            }
            Body::Segment(segment) => Record::Segment(segment),
            Body::Request(request) => Record::Request(request),
        };
        let crc = crc32fast::hash(frame.payload.get(start..end).unwrap_or_default());
        decoded.records.push((record, Location { offset, length: (end - start) as u32, crc }));
        start = end;
    }
    Ok(decoded)
}

/// The one record at `location`.
pub(crate) fn read(path: &Path, location: Location) -> Result<Decoded, Error> {
    let mut frame = Frame { offset: location.offset, payload: vec![0; location.length as usize] };
    File::open(path).and_then(|file| file.read_exact_at(&mut frame.payload, frame.offset)).at_path(path)?;
    if crc32fast::hash(&frame.payload) != location.crc {
        return Err(Error::damaged(path, location.offset, "a checksum does not match"));
    }
    decode(path, &frame)
}

impl Decoded {
    pub(crate) fn into_version(mut self) -> Option<Version> {
        let (Record::Change(change), _) = self.records.pop()? else { return None };
        Some(Version { change, position: self.position, recorded: self.recorded, actor: self.actor })
    }
}
