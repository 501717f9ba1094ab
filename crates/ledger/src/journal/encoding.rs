//! The journal's entries, to and from bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use gpuledger_api::store::entry::Body;
use gpuledger_api::store::{Entry, ProviderCosts, SignedStatement};
use gpuledger_api::v1;
use gpuledger_core::{Closed, Instant};
use gpuledger_frames::{AtPath, Error, Frame, Magic};
use gpuledger_proof::leaf_hash;
use gpuledger_samples::Tick;
use prost::Message;
use sha2::{Digest, Sha256};

use super::records::{AdminRecord, ClosedStatement, JournalWrite, Location, Record};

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

/// The bodies of a record's entries. The provider's costs go in an entry of their own, so that a customer
/// can be given the other entry byte for byte.
fn bodies(record: &mut Record) -> (Option<ProviderCosts>, Body) {
    match record {
        Record::Change(change) => {
            let mut change = v1::FactChange::from(&**change);
            let costs = contract_in(&mut change).map(|contract| ProviderCosts {
                contract: contract.id.clone(),
                support_cost: contract.support_cost.take().unwrap_or_default(),
                ..Default::default()
            });
            (costs, Body::Change(change))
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
            let costs = ProviderCosts {
                contract: statement.contract.clone(),
                effective_after_support,
                ..Default::default()
            };
            (Some(costs), Body::Statement(SignedStatement { statement: stored, signature }))
        }
        Record::Segment(segment) => (None, Body::Segment((**segment).clone())),
        Record::Request(request) => (None, Body::Request((**request).clone())),
        Record::Inputs(inputs) => (None, Body::Inputs(std::mem::take(inputs))),
        Record::KeyNote(note) => (None, Body::KeyNote(note.clone())),
        Record::Admin(admin) => (None, admin_body((**admin).clone())),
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
    }
}

/// The commit that will be at `offset`, and what [`decode`] would make of it.
pub(crate) fn encode(offset: u64, tick: Tick, actor: &str, records: Vec<Record>) -> (Frame, JournalWrite) {
    let Tick { position, recorded } = tick;
    let mut payload = Vec::new();
    let mut write = JournalWrite { position, recorded, actor: actor.to_owned(), ..JournalWrite::default() };
    for mut record in records {
        let start = payload.len();
        let (costs, body) = bodies(&mut record);
        for body in costs.map(Body::ProviderCosts).into_iter().chain([body]) {
            let entry = Entry {
                position,
                record_time_ms: recorded.millis(),
                actor: actor.to_owned(),
                salt: rand::random::<[u8; 16]>().to_vec(),
                body: Some(body),
            };
            prost::encoding::message::encode(ENTRIES_FIELD, &entry, &mut payload);

            // The leaf is the entry alone, without the field's key and length.
            let end = payload.len();
            let first = end - entry.encoded_len();
            write.leaves.push((leaf_hash(&payload[first..]), offset + first as u64..offset + end as u64));
        }
        let length = (payload.len() - start) as u32;
        let crc = crc32fast::hash(&payload[start..]);
        write.records.push((record, Location { offset: offset + start as u64, length, crc }));
    }
    (Frame { offset, payload }, write)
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
            if let Some(contract) = contract_in(&mut change) {
                contract.support_cost = costs.take().map(|costs| costs.support_cost);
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

/// `frame` is a whole commit or any run of its records, which is a commit too.
pub(crate) fn decode(path: &Path, frame: &Frame) -> Result<JournalWrite, Error> {
    let mut decoded = JournalWrite::default();
    let mut rest = frame.payload.as_slice();
    let mut costs: Option<ProviderCosts> = None;
    // Where the current record begins. It stays put between an entry of costs and the entry after it.
    let mut start = 0;
    while !rest.is_empty() {
        let offset = frame.offset + start as u64;
        let damaged = |problem: &dyn ToString| Error::damaged(path, offset, problem.to_string());
        let bytes = take_entry(&mut rest).ok_or_else(|| damaged(&"it is not a list of entries"))?;
        let end = frame.payload.len() - rest.len();
        let first = end - bytes.len();
        decoded.leaves.push((leaf_hash(bytes), frame.offset + first as u64..frame.offset + end as u64));

        let entry = Entry::decode(bytes).map_err(|error| damaged(&error))?;
        decoded.position = entry.position;
        decoded.recorded = Instant::from_millis(entry.record_time_ms).map_err(|invalid| damaged(&invalid))?;
        decoded.actor = entry.actor;
        let body =
            entry.body.ok_or_else(|| damaged(&"an entry is of a kind that this gpuledger does not know"))?;
        let Some(record) = read_record(body, &mut costs).map_err(|error| damaged(&error))? else { continue };
        let crc = crc32fast::hash(frame.payload.get(start..end).unwrap_or_default());
        decoded.records.push((record, Location { offset, length: (end - start) as u32, crc }));
        start = end;
    }

    let entry_count: u64 = decoded.records.iter().map(|(record, _)| record.entry_count()).sum();
    if entry_count != decoded.leaves.len() as u64 {
        return Err(Error::damaged(path, frame.offset, "an entry of costs is missing or out of place"));
    }
    Ok(decoded)
}

/// The one record at `location`.
pub(crate) fn read(path: &Path, location: Location) -> Result<JournalWrite, Error> {
    let mut frame = Frame { offset: location.offset, payload: vec![0; location.length as usize] };
    File::open(path).and_then(|file| file.read_exact_at(&mut frame.payload, frame.offset)).at_path(path)?;
    if crc32fast::hash(&frame.payload) != location.crc {
        return Err(Error::damaged(path, location.offset, "a checksum does not match"));
    }
    decode(path, &frame)
}
