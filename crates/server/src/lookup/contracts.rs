//! Finds the contract and the months that a request names.

use gpuledger_api::fields::parsed;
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

/// Reads a month that a request asks about. Balances run from month to month, so the work grows with its distance.
pub(crate) fn read_period(field: &str, text: &str) -> Result<Period, Invalid> {
    let period = parsed(field, text)?;
    if period > Period::LAST_ASKED {
        let problem =
            format!("{period} is after {}, the last month that can be asked about", Period::LAST_ASKED);
        return Err(Invalid::new(problem, "check the year").at(field));
    }
    Ok(period)
}

/// Reads a range of months, both ends included. With `last` empty, the range is the first month alone.
pub(crate) fn months(first: &str, last: &str) -> Answer<(Period, Period)> {
    let first = read_period("first_period", first)?;
    let last = if last.is_empty() { first } else { read_period("last_period", last)? };
    if last < first || first.through(last).count() > MONTHS_MAX {
        let problem = format!("{first} to {last} is not a range of 1 to {MONTHS_MAX} months");
        return Err(Invalid::new(problem, "give the earlier month first, or fewer months")
            .at("last_period")
            .into());
    }
    Ok((first, last))
}
