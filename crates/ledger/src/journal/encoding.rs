//! The journal's entries, to and from bytes.

use std::path::Path;

use gpuledger_api::store::entry::Body;
use gpuledger_api::store::{ClockConfirmed, Entry, ProviderCosts, Reserved, SignedStatement};
use gpuledger_api::v1;
use gpuledger_core::{Closed, Instant};
use gpuledger_frames::{Error, Frame, Magic};
use gpuledger_proof::leaf_hash;
use gpuledger_samples::Tick;
use prost::Message;
use sha2::{Digest, Sha256};

use super::records::{AdminRecord, ClosedStatement, Leaf, Location, NewWrite, Record, Stored};

pub(crate) const MAGIC: Magic = *b"GLJRNL01";
/// The number of the field of a `Commit` that holds its entries.
const ENTRIES_FIELD: u32 = 1;

fn contract_in(change: &mut v1::FactChange) -> Option<&mut v1::Contract> {
    match change.fact.as_mut()?.kind.as_mut()? {
        v1::fact::Kind::Contract(contract) => Some(contract),
        _ => None,
    }
}

/// The bytes that are hashed and signed.
pub(crate) fn stored_bytes(statement: &v1::Statement) -> Vec<u8> {
    let mut stored = statement.clone();
    stored.hide_costs();
    if let Some(attestation) = &mut stored.attestation {
        attestation.sha256.clear();
        attestation.signature.clear();
    }
    stored.encode_to_vec()
}

/// Decodes a stored statement, and fills in its hash and signature. The provider's costs are not part of it.
pub fn read_statement(signed: SignedStatement) -> Result<v1::Statement, prost::DecodeError> {
    let mut statement = v1::Statement::decode(signed.statement.as_slice())?;
    let attestation = statement.attestation.get_or_insert_default();
    attestation.sha256 = hex::encode(Sha256::digest(&signed.statement));
    attestation.signature = signed.signature;
    Ok(statement)
}

/// The bodies of a record's entries. The provider's costs and remarks go in an entry of their own, so that a
/// customer can be given the other entry byte for byte.
fn bodies(record: &mut Record) -> (Option<ProviderCosts>, Body) {
    match record {
        Record::Change(change) => {
            let mut change = v1::FactChange::from(&**change);
            let mut private = ProviderCosts {
                reason: std::mem::take(&mut change.reason),
                reference: std::mem::take(&mut change.reference),
                ..Default::default()
            };
            if let Some(contract) = contract_in(&mut change) {
                private.contract.clone_from(&contract.id);
                private.support_cost = contract.support_cost.take().unwrap_or_default();
            }
            ((private != ProviderCosts::default()).then_some(private), Body::Change(change))
        }
        Record::Statement(closed) => {
            let stored = std::mem::take(&mut closed.stored);
            let statement = &mut closed.statement;
            let effective_after_support =
                statement.cost_ratios().map(|ratio| ratio.clone().unwrap_or_default()).collect();
            let signature = statement
                .attestation
                .as_ref()
                .map(|attestation| attestation.signature.clone())
                .unwrap_or_default();
            let contract = closed.figures.contract.to_string();
            let costs = ProviderCosts { contract, effective_after_support, ..Default::default() };
            (Some(costs), Body::Statement(SignedStatement { statement: stored, signature }))
        }
        Record::Segment(segment) => (None, Body::Segment((**segment).clone())),
        Record::Request(request) => (None, Body::Request((**request).clone())),
        Record::Inputs(inputs) => (None, Body::Inputs(std::mem::take(inputs))),
        Record::Events(page) => (None, Body::Events(std::mem::take(page))),
        Record::KeyNote(note) => (None, Body::KeyNote(note.clone())),
        Record::Admin(admin) => (None, admin_body((**admin).clone())),
        Record::Reserved => (None, Body::Reserved(Reserved {})),
    }
}

fn admin_body(record: AdminRecord) -> Body {
    match record {
        AdminRecord::Token(token) => Body::Token(token),
        AdminRecord::Approval(approval) => Body::Approval(approval),
        AdminRecord::Acknowledgement(acknowledgement) => Body::Acknowledgement(acknowledgement),
        AdminRecord::ClockSkew(skew) => Body::ClockSkew(skew),
        AdminRecord::Restored(restored) => Body::Restored(restored),
        AdminRecord::Resumed(lost) => Body::Resumed(lost),
        AdminRecord::Upgraded(upgraded) => Body::Upgraded(upgraded),
        AdminRecord::ClockSetBack(set_back) => Body::ClockSetBack(set_back),
        AdminRecord::ClockConfirmed => Body::ClockConfirmed(ClockConfirmed {}),
        AdminRecord::Watch(watch) => Body::Watch(watch),
        AdminRecord::Delivered(delivered) => Body::Delivered(delivered),
        AdminRecord::Lowerings(lowerings) => Body::Lowerings(lowerings),
        AdminRecord::Dispute(dispute) => Body::Dispute(dispute),
        AdminRecord::Session(session) => Body::Session(session),
    }
}

/// About how many bytes the record's entries take, erring on the high side.
fn likely_length(record: &Record) -> usize {
    const ENTRY_BYTES: usize = 400;
    let content_length = match record {
        Record::Statement(closed) => closed.stored.len(),
        Record::Inputs(bytes) | Record::Events(bytes) => bytes.len(),
        _ => 0,
    };
    content_length + ENTRY_BYTES * *record.entry_counts().end()
}

/// The frame that will be at `offset`, with each write at its tick, and its records as they will be read back.
pub(crate) fn encode(
    offset: u64,
    writes: impl IntoIterator<Item = (Tick, NewWrite)>,
) -> (Frame, Vec<Stored>) {
    let writes = Vec::from_iter(writes);
    let records = || writes.iter().flat_map(|(_, write)| &write.records);
    // A buffer that grows is copied, and a large close would then be in memory once more.
    let mut payload = Vec::with_capacity(records().map(likely_length).sum());
    let mut stored = Vec::with_capacity(records().count());
    for (tick, NewWrite { actor, records, .. }) in writes {
        let mut entry = Entry {
            position: tick.position,
            record_time_ms: tick.recorded.millis(),
            actor,
            ..Entry::default()
        };
        for mut record in records {
            let start = payload.len();
            let (costs, body) = bodies(&mut record);
            for body in costs.map(Body::ProviderCosts).into_iter().chain([body]) {
                entry.salt = rand::random::<[u8; 16]>().to_vec();
                entry.body = Some(body);
                prost::encoding::message::encode(ENTRIES_FIELD, &entry, &mut payload);
            }
            let location = location_of(&payload[start..], offset + start as u64);
            stored.push(Stored { tick, actor: entry.actor.clone(), record, location });
        }
    }
    (Frame { offset, payload }, stored)
}

fn location_of(bytes: &[u8], offset: u64) -> Location {
    Location { offset, length: bytes.len() as u32, crc: crc32fast::hash(bytes) }
}

/// The record that an entry ends. `None` for costs, which wait in `costs` for the entry that they belong to.
fn read_record(
    body: Body,
    costs: &mut Option<ProviderCosts>,
) -> Result<Option<Record>, Box<dyn std::error::Error>> {
    Ok(Some(match body {
        Body::ProviderCosts(for_next) => {
            *costs = Some(for_next);
            return Ok(None);
        }
        Body::Statement(signed) => {
            let mut statement = read_statement(signed)?;
            let ratios = costs.take().unwrap_or_default().effective_after_support;
            for (slot, ratio) in statement.cost_ratios().zip(ratios) {
                *slot = Some(ratio);
            }
            let closed = Closed::try_from(statement.clone())?;
            Record::Statement(Box::new(ClosedStatement { statement, figures: closed, stored: Vec::new() }))
        }
        Body::Change(mut change) => {
            if let Some(private) = costs.take() {
                if let Some(contract) = contract_in(&mut change) {
                    contract.support_cost = Some(private.support_cost);
                }
                // Before format 4, the remarks were in the change itself.
                change.reason += &private.reason;
                change.reference += &private.reference;
            }
            Record::Change(Box::new(change.try_into()?))
        }
        Body::Segment(segment) => Record::Segment(segment.into()),
        Body::Request(request) => Record::Request(request.into()),
        Body::Inputs(inputs) => Record::Inputs(inputs),
        Body::KeyNote(text) => Record::KeyNote(text),
        Body::Token(token) => Record::from(AdminRecord::Token(token)),
        Body::Approval(approval) => Record::from(AdminRecord::Approval(approval)),
        Body::Acknowledgement(acknowledgement) => Record::from(AdminRecord::Acknowledgement(acknowledgement)),
        Body::ClockSkew(skew) => Record::from(AdminRecord::ClockSkew(skew)),
        Body::Restored(restored) => Record::from(AdminRecord::Restored(restored)),
        Body::Resumed(lost) => Record::from(AdminRecord::Resumed(lost)),
        Body::Upgraded(upgraded) => Record::from(AdminRecord::Upgraded(upgraded)),
        Body::ClockSetBack(set_back) => Record::from(AdminRecord::ClockSetBack(set_back)),
        Body::ClockConfirmed(_) => Record::from(AdminRecord::ClockConfirmed),
        Body::Events(page) => Record::Events(page),
        Body::Watch(watch) => Record::from(AdminRecord::Watch(watch)),
        Body::Delivered(delivered) => Record::from(AdminRecord::Delivered(delivered)),
        Body::Lowerings(lowerings) => Record::from(AdminRecord::Lowerings(lowerings)),
        Body::Dispute(dispute) => Record::from(AdminRecord::Dispute(dispute)),
        Body::Session(session) => Record::from(AdminRecord::Session(session)),
        Body::Reserved(_) => Record::Reserved,
    }))
}

/// The next of a `Commit`'s entries, without the copy that decoding it would make.
fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let key = prost::encoding::decode_key(rest).ok()?;
    if key != (ENTRIES_FIELD, prost::encoding::WireType::LengthDelimited) {
        return None;
    }
    let length = prost::decode_length_delimiter(&mut *rest).ok()?;
    rest.split_off(..length)
}

/// The records in `bytes`, which are at `offset` and are a whole commit or any run of its records.
pub(crate) fn records_in<'a>(
    path: &'a Path,
    offset: u64,
    bytes: &'a [u8],
) -> impl Iterator<Item = Result<Stored, Error>> + use<'a> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let start = offset + (bytes.len() - rest.len()) as u64;
        let stored = take_record(&mut rest, start).map_err(|problem| Error::damaged(path, start, problem));
        if stored.is_err() {
            rest = &[];
        }
        Some(stored)
    })
}

/// Takes the one or two entries of the record that begins `rest`, at `offset`.
fn take_record(rest: &mut &[u8], offset: u64) -> Result<Stored, Box<dyn std::error::Error>> {
    const MISPLACED_COSTS: &str = "an entry of costs is missing or out of place";
    let from_start = *rest;
    let mut costs: Option<ProviderCosts> = None;
    for entry_count in 1..=2 {
        let entry = Entry::decode(take_entry(rest).ok_or("it is not a list of entries")?)?;
        let body = entry.body.ok_or("an entry is of a kind that this gpuledger does not know")?;
        let Some(record) = read_record(body, &mut costs)? else { continue };
        if !record.entry_counts().contains(&entry_count) {
            break;
        }
        let tick = Tick { position: entry.position, recorded: Instant::from_millis(entry.record_time_ms)? };
        let location = location_of(&from_start[..from_start.len() - rest.len()], offset);
        return Ok(Stored { tick, actor: entry.actor, record, location });
    }
    Err(MISPLACED_COSTS.into())
}

impl Stored {
    /// The record's own part of the `frame` that holds it.
    pub(crate) fn bytes<'f>(&self, frame: &'f Frame) -> &'f [u8] {
        &frame.payload[(self.location.offset - frame.offset) as usize..][..self.location.length as usize]
    }

    /// A leaf for each of its entries. A leaf is the entry alone, without the field's key and length.
    pub(crate) fn leaves<'f>(&self, frame: &'f Frame) -> impl Iterator<Item = Leaf> + use<'f> {
        let tick = self.tick;
        let end = self.location.offset + u64::from(self.location.length);
        let mut rest = self.bytes(frame);
        std::iter::from_fn(move || {
            let entry = take_entry(&mut rest)?;
            let offset = end - (rest.len() + entry.len()) as u64;
            Some(Leaf { hash: leaf_hash(entry), offset, length: entry.len() as u32, tick })
        })
    }
}
