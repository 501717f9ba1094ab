//! The keys of the stacks of names, contracts and tiles: how each is written, and how it is found.

use gpuledger_core::facts::{FactName, Target};
use gpuledger_core::{ContractId, Footprint};
use gpuledger_samples::Position;
use prost::Message;

use super::files::{Files, malformed};
use super::rows::{target_of, target_parts};
use super::tiles::unpack_leaves;
use crate::error::Result;
use crate::journal::{Leaf, Location, VersionLocation};
use crate::tables::Pairs;

// In the stack of contracts, one of these follows the contract's id and its zero byte.
const FOOTPRINT: &[u8] = b"\0F";
const STATEMENT: &[u8] = b"\0S";

fn decoded<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|_| malformed())
}

pub(super) fn push_version(names: &mut Pairs, name: &FactName, version: &VersionLocation) {
    names.push(&[name.as_str().as_bytes(), &[0], &version.entry.to_be_bytes()], &version.encode_to_vec());
}

/// Notes that the contract named `target` at `position` or, with no target, that it had a session.
pub(super) fn push_footprint(
    contracts: &mut Pairs,
    contract: &ContractId,
    target: Option<&Target>,
    position: Position,
) {
    let (letter, id) = target.map(target_parts).unwrap_or_default();
    contracts.push(
        &[contract.as_str().as_bytes(), FOOTPRINT, &[letter], id.as_bytes()],
        &position.encode_to_vec(),
    );
}

fn statement_key(contract: &ContractId, number: i64) -> Vec<u8> {
    [contract.as_str().as_bytes(), STATEMENT, &number.to_be_bytes()].concat()
}

pub(super) fn push_closed(contracts: &mut Pairs, contract: &ContractId, number: i64, location: Location) {
    contracts.push(&[&statement_key(contract, number)], &location.encode_to_vec());
}

impl Files {
    /// Oldest first.
    pub(super) fn versions(&self, name: &FactName) -> Result<Vec<VersionLocation>> {
        let mut versions = Vec::new();
        self.names.scan_group(&[name.as_str().as_bytes(), &[0]].concat(), |_, value| {
            versions.push(decoded(value)?);
            Ok(())
        })?;
        Ok(versions)
    }

    /// Every version of the first `name_count` names after `after`, in order.
    pub(super) fn versions_after(
        &self,
        after: &FactName,
        name_count: usize,
    ) -> Result<Vec<(FactName, Vec<VersionLocation>)>> {
        let mut found: Vec<(FactName, Vec<VersionLocation>)> = Vec::new();
        self.names.scan(&[after.as_str().as_bytes(), &[1]].concat(), |key, value| {
            let name = key.split(|byte| *byte == 0).next().and_then(|name| std::str::from_utf8(name).ok());
            let name = name.ok_or_else(malformed)?;
            let is_full = found.len() == name_count;
            match found.last_mut().filter(|(last, _)| last.as_str() == name) {
                Some((_, versions)) => versions.push(decoded(value)?),
                None if is_full => return Ok(false),
                None => found.push((FactName::stored(name), vec![decoded(value)?])),
            }
            Ok(true)
        })?;
        Ok(found)
    }

    pub(super) fn footprint(&self, contract: &ContractId, position: Position) -> Result<Footprint> {
        let prefix = [contract.as_str().as_bytes(), FOOTPRINT].concat();
        let mut targets = Vec::new();
        let mut has_sessions = false;
        self.contracts.scan_group(&prefix, |key, value| {
            match &key[prefix.len()..] {
                _ if decoded::<Position>(value)? > position => {}
                [] | [0] => has_sessions = true,
                [letter, id @ ..] => {
                    let target = std::str::from_utf8(id).ok().and_then(|id| target_of(*letter, id));
                    targets.push(target.ok_or_else(malformed)?);
                }
            }
            Ok(())
        })?;
        Ok(Footprint { targets: targets.into_iter().collect(), has_sessions })
    }

    pub(super) fn closed(&self, contract: &ContractId, number: i64) -> Result<Location> {
        let mut found = None;
        self.contracts.scan_group(&statement_key(contract, number), |_, value| {
            found = Some(decoded(value)?);
            Ok(())
        })?;
        found.ok_or_else(malformed)
    }

    /// The leaves of a whole tile that is saved.
    pub(super) fn tile(&self, index: u64) -> Result<Vec<Leaf>> {
        let key = index.to_be_bytes();
        // The newest table that begins by this tile holds it.
        for table in self.tiles.0.iter().rev() {
            if let Some((_, value)) = table.seek(&key)?.pair().filter(|(found, _)| *found == key) {
                return Ok(unpack_leaves(value));
            }
        }
        Err(malformed())
    }
}
