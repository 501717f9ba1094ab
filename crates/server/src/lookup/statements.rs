//! Statements, closed or draft.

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
    let (contract, period) = (contract(snapshot, &request.contract)?, parsed("period", &request.period)?);
    if let Some(frozen) = snapshot.book.closed_period(&contract.id, period) {
        return closed_statement(snapshot, frozen.number);
    }
    let why = if contract.bills(period) {
        "it was added after a later period closed, so it is billed as a correction"
    } else {
        "it is outside the term or before billing_start"
    };
    let draft = snapshot
        .reconciler()
        .statements(contract, period, period)?
        .pop()
        .map(|it| statement_message(&it, snapshot.position));
    draft.ok_or_else(|| Failure::NotFound(format!("{} has no statement for {period}: {why}", contract.id)))
}

/// What was known when `statement` closed, if it has.
pub(crate) fn at_close<'a>(ledger: &'a Ledger, statement: &v1::Statement) -> Answer<Option<Snapshot<'a>>> {
    let moment =
        v1::AsOf { position: statement.method.as_ref().map(|it| it.position), time: statement.close_time };
    statement.number.map(|_| snapshot(ledger, Some(moment))).transpose()
}
