//! Finds the statement that a request names, whether closed or a draft.

use gpuledger_api::fields::instant;
use gpuledger_api::{clock, statement_message, v1};
use gpuledger_core::facts::Contract;
use gpuledger_core::{Invalid, Period};
use gpuledger_ledger::{AsOf, Ledger, Snapshot};

use super::contracts::{contract, read_period};
use crate::failure::{Answer, Failure};

pub(crate) fn closed_statement(snapshot: &Snapshot, number: i64) -> Answer<v1::Statement> {
    let unknown = || {
        Failure::NotFound(format!("there is no statement {number}; the last is {}", snapshot.last_number()))
    };
    snapshot.closed_statement(number)?.ok_or_else(unknown)
}

/// The contract's drafts from `first` through `last`, or its forecasts.
pub(crate) fn open_statements(
    snapshot: &Snapshot,
    contract: &Contract,
    (first, last): (Period, Period),
    is_forecast: bool,
) -> Answer<Vec<v1::Statement>> {
    let reconciler = snapshot.reconciler();
    let (statements, state) = if is_forecast {
        if let Some(closed) = snapshot.book.closed_from(&contract.id, first).last() {
            let problem = format!("{} is closed through {}", contract.id, closed.period);
            return Err(Invalid::new(problem, "ask for the forecast of later periods").at("period").into());
        }
        (reconciler.forecast(contract, first, last)?, v1::StatementState::Forecast)
    } else {
        (reconciler.statements(contract, first, last)?, v1::StatementState::Draft)
    };
    let message =
        |statement| v1::Statement { state: state.into(), ..statement_message(statement, snapshot.position) };
    Ok(statements.iter().map(message).collect())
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
        if request.forecast {
            return Err(Invalid::new("a forecast has no number", "give a contract and a period")
                .at("number")
                .into());
        }
        return closed_statement(snapshot, request.number);
    }

    let contract = contract(snapshot, &request.contract)?;
    let period = read_period("period", &request.period)?;
    if let Some(number) = snapshot.book.closed_number(&contract.id, period).filter(|_| !request.forecast) {
        return closed_statement(snapshot, number);
    }
    if let Some(draft) = open_statements(snapshot, contract, (period, period), request.forecast)?.pop() {
        return Ok(draft);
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
