//! Reads the journal's entries as a bundle holds them.

use std::collections::BTreeMap;

use gpuledger_api::fields::stamp;
use gpuledger_api::store::entry::Body;
use gpuledger_api::store::{Entry, Inputs, Removal};
use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_ledger::{read_statement, read_steps};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::{Error, Result, ensure, unreadable};

/// An entry that a statement can rest on: a fact, or an earlier statement.
pub(crate) enum InputEntry {
    Fact(Box<v1::FactVersion>),
    Statement(Box<v1::Statement>),
}

pub(crate) fn input_entry(index: u64, bytes: &[u8]) -> Result<InputEntry> {
    let name = format_args!("entry {index}");
    let Entry { position, record_time_ms, actor, body, .. } =
        Entry::decode(bytes).map_err(unreadable(name))?;
    let record_time = stamp(Instant::from_millis(record_time_ms).map_err(unreadable(name))?);
    match body {
        Some(Body::Change(change)) => Ok(InputEntry::Fact(Box::new(v1::FactVersion {
            change: Some(change),
            position,
            record_time,
            actor,
        }))),
        Some(Body::Statement(signed)) => {
            Ok(InputEntry::Statement(Box::new(read_statement(signed).map_err(unreadable(name))?)))
        }
        _ => Err(Error::Failed(format!("{name} is neither a fact nor a statement"))),
    }
}

fn body(bytes: &[u8]) -> Option<Body> {
    Entry::decode(bytes).ok()?.body
}

pub(crate) fn statement(bytes: &[u8]) -> Result<v1::Statement> {
    match body(bytes) {
        Some(Body::Statement(signed)) => read_statement(signed).map_err(unreadable("the statement's entry")),
        _ => Err(Error::Failed("the statement's entry is left out".to_owned())),
    }
}

/// Reads a list of inputs, and checks that it is the one whose hash `statement` carries.
pub(crate) fn inputs(bytes: &[u8], statement: &v1::Statement) -> Result<Inputs> {
    let Some(Body::Inputs(encoded)) = body(bytes) else {
        return Err(Error::Failed("the list of inputs is left out".to_owned()));
    };
    let is_named = statement
        .attestation
        .as_ref()
        .is_some_and(|attestation| attestation.inputs_sha256 == hex::encode(Sha256::digest(&encoded)));
    ensure(is_named, || {
        format!("the list of inputs is not the one that statement {} names", statement.number())
    })?;
    Inputs::decode(encoded.as_slice()).map_err(unreadable("the list of inputs"))
}

/// The indexes in the log of the entries that `inputs` lists.
pub(crate) fn indexes(inputs: &Inputs) -> Result<Vec<u64>> {
    let indexes = read_steps(&inputs.entry_steps)
        .ok_or("its entries are out of order")
        .map_err(unreadable("the list of inputs"))?;
    Ok(indexes.into_iter().map(i64::cast_unsigned).collect())
}

/// Something that a list of inputs has for one entry of the log.
pub(crate) enum Listed<'i> {
    /// The entry itself, which a bundle proves to be in the log.
    Entry,
    Copy(&'i v1::FactVersion),
    Removal(&'i Removal),
}

/// All that `inputs` lists, by the index of its entry.
pub(crate) fn in_order(inputs: &Inputs) -> Result<BTreeMap<u64, Listed<'_>>> {
    let mut order = BTreeMap::new();
    for removal in &inputs.removals {
        order.insert(removal.index.cast_unsigned(), Listed::Removal(removal));
    }
    for copy in &inputs.copies {
        order
            .extend(copy.version.as_ref().map(|version| (copy.index.cast_unsigned(), Listed::Copy(version))));
    }
    order.extend(indexes(inputs)?.into_iter().map(|index| (index, Listed::Entry)));
    Ok(order)
}
