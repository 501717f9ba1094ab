//! Keeps the provider's remarks out of the evidence, where a ledger of an earlier format stored them with a fact.
//!
//! Such an entry cannot be shown without its remarks, since its hash covers them. The list of inputs has a copy in its
//! place, for which the statement's signature vouches.

use std::collections::BTreeSet;

use gpuledger_api::fields::stamp;
use gpuledger_api::store::entry::Body;
use gpuledger_api::store::{Entry, FactCopy};
use gpuledger_api::v1;
use gpuledger_core::Rules;
use prost::Message;

use super::view::Snapshot;
use crate::error::{Error, Result};

impl Snapshot<'_> {
    /// Takes the entries that hold remarks out of `entries`, and returns copies of them without the remarks.
    pub(super) fn take_copies(&self, entries: &mut BTreeSet<u64>) -> Result<Vec<FactCopy>> {
        let mut copies = Vec::new();
        if self.book.rules() < Rules::V4 || self.storage.rules_at(0) >= Rules::V4 {
            return Ok(copies);
        }

        let log = self.storage.history.log();
        for index in entries.clone() {
            let Some(bytes) = log.entry(index)? else { continue };
            let Entry { position, record_time_ms, actor, body, .. } = Entry::decode(bytes.as_slice())
                .map_err(|error| Error::Check(format!("entry {index} cannot be read: {error}")))?;
            // Entries are in order of position, so the rest are of this format too.
            if self.storage.rules_at(position) >= Rules::V4 {
                break;
            }
            if let Some(Body::Change(change)) = body
                && !(change.reason.is_empty() && change.reference.is_empty())
            {
                let change = v1::FactChange { reason: String::new(), reference: String::new(), ..change };
                let record_time = stamp(gpuledger_core::Instant::EPOCH + record_time_ms);
                let version = v1::FactVersion { change: Some(change), position, record_time, actor };
                copies.push(FactCopy { index: index.cast_signed(), version: Some(version) });
                entries.remove(&index);
            }
        }
        Ok(copies)
    }
}
