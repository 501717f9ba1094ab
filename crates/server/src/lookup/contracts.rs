//! Finds the contract and the months that a request names.

use gpuledger_api::fields::{optional, parsed};
use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, Invalid, Period};
use gpuledger_ledger::Snapshot;

use crate::failure::{Answer, Failure};

const MONTHS_MAX: usize = 1200;

/// The billed contract with this id.
pub(crate) fn contract<'a>(snapshot: &'a Snapshot, id: &str) -> Answer<&'a Contract> {
    let id: ContractId = parsed("contract", id)?;
    let unknown =
        || Failure::NotFound(format!("there is no contract {id}; check the id, or import the contract"));
    snapshot.book.billed_contract(&id).ok_or_else(unknown)
}

/// Like [`contract`], but an empty `id` names none.
pub(crate) fn optional_contract<'a>(snapshot: &'a Snapshot, id: &str) -> Answer<Option<&'a Contract>> {
    if id.is_empty() {
        return Ok(None);
    }
    contract(snapshot, id).map(Some)
}

/// Reads a range of months, both ends included. With `last` empty, the range is the first month alone.
pub(crate) fn months(first: &str, last: &str) -> Answer<(Period, Period)> {
    let first: Period = parsed("first_period", first)?;
    let last = optional("last_period", last)?.unwrap_or(first);
    if last < first || first.through(last).count() > MONTHS_MAX {
        let problem = format!("{first} to {last} is not a range of 1 to {MONTHS_MAX} months");
        return Err(Invalid::new(problem, "give the earlier month first, or fewer months")
            .at("last_period")
            .into());
    }
    Ok((first, last))
}
