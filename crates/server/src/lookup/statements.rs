//! Finds the statement that a request names, whether closed or a draft.

use gpuledger_api::fields::parsed;
use gpuledger_api::{statement_message, v1};
use gpuledger_core::Invalid;
use gpuledger_ledger::{Ledger, Snapshot};

use super::contracts::contract;
use super::paging::snapshot;
use crate::failure::{Answer, Failure};

pub(crate) fn closed_statement(snapshot: &Snapshot, number: i64) -> Answer<v1::Statement> {
    let unknown = || {
        Failure::NotFound(format!("there is no statement {number}; the last is {}", snapshot.last_number()))
    };
    snapshot.closed_statement(number)?.ok_or_else(unknown)
}

/// Finds a statement by its number, or by its contract and period. A draft is calculated anew.
pub(crate) fn find_statement(
    snapshot: &Snapshot,
    request: &v1::GetStatementRequest,
) -> Answer<v1::Statement> {
    if request.number != 0 {
        if !request.contract.is_empty() || !request.period.is_empty() {
            return Err(Invalid::new("there is a contract or period too", "give one or the other")
                .at("number")
                .into());
        }
        return closed_statement(snapshot, request.number);
    }

    let contract = contract(snapshot, &request.contract)?;
    let period = parsed("period", &request.period)?;
    if let Some(frozen) = snapshot.book.closed_period(&contract.id, period) {
        return closed_statement(snapshot, frozen.number);
    }
    if let Some(draft) = snapshot.reconciler().statements(contract, period, period)?.pop() {
        return Ok(statement_message(&draft, snapshot.position));
    }

    let why = if contract.bills(period) {
        "it was added after a later period closed, so it is billed as a correction"
    } else {
        "it is outside the term or before billing_start"
    };
    Err(Failure::NotFound(format!("{} has no statement for {period}: {why}", contract.id)))
}

/// The ledger as it was when `statement` closed, or `None` for a draft.
pub(crate) fn at_close<'a>(ledger: &'a Ledger, statement: &v1::Statement) -> Answer<Option<Snapshot<'a>>> {
    if statement.number.is_none() {
        return Ok(None);
    }
    let position = statement.method.as_ref().map(|method| method.position);
    snapshot(ledger, Some(v1::AsOf { position, time: statement.close_time })).map(Some)
}
