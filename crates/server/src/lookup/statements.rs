//! Finds the statement that a request names, whether closed or a draft.

use gpuledger_api::fields::instant;
use gpuledger_api::{clock, statement_message, v1};
use gpuledger_core::Invalid;
use gpuledger_ledger::{AsOf, Ledger, Snapshot};

use super::contracts::{contract, read_period};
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
    let period = read_period("period", &request.period)?;
    if let Some(number) = snapshot.book.closed_number(&contract.id, period) {
        return closed_statement(snapshot, number);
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
    let time = instant("close_time", statement.close_time)?;
    // A close under a fast clock has a time that is still to come.
    Ok(Some(ledger.snapshot(AsOf { position, time: Some(time) }, time.max(clock::now()))?))
}
