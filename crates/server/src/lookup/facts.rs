//! Converts facts to and from the API's messages.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::facts::{Change, FactName, Outcome};
use gpuledger_ledger::Version;

use crate::failure::{Answer, Failure};

/// Adds `messages` to `changes`. An error gives the index that the change would have had there.
pub(crate) fn read_changes(messages: Vec<v1::FactChange>, changes: &mut Vec<Change>) -> Answer<()> {
    for message in messages {
        let index = changes.len();
        changes.push(message.try_into().map_err(|invalid| Failure::Change { index, invalid })?);
    }
    Ok(())
}

pub(crate) fn result_message(name: &FactName, outcome: Outcome) -> v1::WriteResult {
    v1::WriteResult { name: name.to_string(), outcome: v1::WriteOutcome::from(outcome).into(), message: None }
}

pub(crate) fn version_message(version: &Version) -> v1::FactVersion {
    v1::FactVersion {
        change: Some((&version.change).into()),
        position: version.position,
        record_time: stamp(version.recorded),
        actor: version.actor.clone(),
    }
}
