//! Holds a customer to its own contracts and statements, and every writer to its own name.

use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, quote};
use gpuledger_ledger::{Ledger, Snapshot};

use super::caller::Caller;
use crate::failure::{Answer, Failure};
use crate::labels::check_label;
use crate::lookup::{optional_contract, snapshot};

/// Makes the token's name the actor, whatever the request says. Without a token, the request's actor stands.
pub(crate) fn set_actor(actor: &mut String, caller: &Caller) -> Answer<()> {
    if let Some(name) = caller.name() {
        name.clone_into(actor);
    }
    Ok(check_label("actor", actor)?)
}

/// Refuses a customer that names another's contract. The answer is the same whether or not that exists.
pub(crate) fn check_contract(contract: &str, caller: &Caller) -> Answer<()> {
    if contract.is_empty() || caller.sees(contract) {
        return Ok(());
    }
    Err(Failure::Denied(format!(
        "this token is not for the contract {}; name one of its own",
        quote(contract)
    )))
}

/// Refuses a customer that gives the number of a statement that is not its own. A `number` of 0 names none.
pub(crate) fn check_number(number: i64, ledger: &Ledger, caller: &Caller) -> Answer<()> {
    let Some(own) = caller.contracts().filter(|_| number != 0) else { return Ok(()) };
    let snapshot = snapshot(ledger, None)?;
    let mut own = own.iter().filter_map(|id| id.parse::<ContractId>().ok());
    if own.any(|id| snapshot.book.closed_periods(&id).iter().any(|closed| closed.number == number)) {
        return Ok(());
    }
    Err(Failure::Denied(format!("none of this token's contracts has a statement {number}; check the number")))
}

/// The billed contracts that `caller` sees or, if `id` is given, that one.
pub(crate) fn visible_contracts<'a>(
    snapshot: &'a Snapshot,
    caller: &Caller,
    id: &str,
) -> Answer<Vec<&'a Contract>> {
    if let Some(only) = optional_contract(snapshot, id)? {
        return Ok(Vec::from_iter(caller.sees(only.id.as_str()).then_some(only)));
    }
    let own = caller.contracts().map(|ids| ids.iter().filter_map(|id| id.parse().ok()).collect());
    Ok(snapshot.book.billed_among(own.as_ref()))
}
