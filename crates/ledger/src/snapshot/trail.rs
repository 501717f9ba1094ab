//! Reads back who changed what, in the order in which it was recorded.

use gpuledger_api::store::Entry;
use gpuledger_api::store::entry::Body;
use gpuledger_api::v1;
use gpuledger_core::facts::{Change, FactName};
use gpuledger_core::{Instant, Telemetry};
use gpuledger_samples::Position;
use prost::Message;

use super::view::Snapshot;
use crate::error::{Error, Result};
use crate::journal::read_statement;

/// One entry of the journal that an auditor may ask about.
pub struct TrailEntry {
    pub position: Position,
    pub recorded: Instant,
    pub actor: String,
    pub content: TrailContent,
}

pub enum TrailContent {
    /// The fact has a version at this position. [`Snapshot::versions`] gives it with its remarks.
    Change(FactName),
    /// A statement that was closed with a waiver.
    Waived(Box<v1::Statement>),
    Acknowledgement(v1::Acknowledgement),
}

impl Snapshot<'_> {
    /// The entries that were recorded after `position`, up to the snapshot's own.
    pub fn trail_after(&self, position: Position) -> Result<impl Iterator<Item = Result<TrailEntry>>> {
        let log = self.storage.history.log();
        let first = log.count_before(|tick| tick.position <= position)?;
        let end = log.count_before(|tick| tick.position <= self.position)?;
        let read = move |index: u64| {
            self.check_wanted().map_err(|error| Error::Check(error.to_string()))?;
            let bytes = log.entry(index)?.unwrap_or_default();
            trail_entry(&bytes)
                .map_err(|error| Error::Check(format!("entry {index} cannot be read: {error}")))
        };
        Ok((first..end).map(read).filter_map(Result::transpose))
    }
}

fn trail_entry(bytes: &[u8]) -> std::result::Result<Option<TrailEntry>, Box<dyn std::error::Error>> {
    let Entry { position, record_time_ms, actor, body, .. } = Entry::decode(bytes)?;
    let content = match body {
        Some(Body::Change(change)) => TrailContent::Change(Change::try_from(change)?.name),
        Some(Body::Acknowledgement(acknowledgement)) => TrailContent::Acknowledgement(acknowledgement),
        Some(Body::Statement(signed)) => match read_statement(signed)? {
            statement if statement.waiver.is_some() => TrailContent::Waived(Box::new(statement)),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(TrailEntry { position, recorded: Instant::from_millis(record_time_ms)?, actor, content }))
}
