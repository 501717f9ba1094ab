//! Statements, closed and draft.

use gpuledger_api::statement_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, Period, Telemetry};
use gpuledger_ledger::{Ledger, Snapshot};
use prost::Message;
use rayon::prelude::*;

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS, check_contract, check_number, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{
    PAGE_BYTES_MAX, PageSizes, Paging, as_of, closed_statement, find_statement, fitting_count, foreign_token,
    months, snapshot,
};

const PAGE_SIZES: PageSizes = PageSizes { default: 20, max: 1000 };
const CONTRACTS_AT_ONCE: usize = 128;

impl Rpc for v1::GetStatementRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        check_contract(&self.contract, caller)?;
        check_number(self.number, ledger, caller)
    }
}

impl Unary for v1::GetStatementRequest {
    type Response = v1::GetStatementResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let snapshot = snapshot(ledger, self.as_of)?;
        Ok(v1::GetStatementResponse {
            statement: Some(find_statement(&snapshot, &self)?),
            as_of: as_of(&snapshot),
        })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        if let Some(statement) = &mut response.statement {
            statement.hide_costs();
        }
    }
}

impl Rpc for v1::ListStatementsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::ListStatementsRequest {
    type Response = v1::ListStatementsResponse;

    fn handle(mut self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let page = Paging::take(&mut self.page_size, &mut self.page_token, self.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let snapshot = &page.snapshot;
        let (first, last) = months(&self.first_period, &self.last_period)?;
        let contracts = visible_contracts(snapshot, caller, &self.contract)?;
        let after = match &page.cursor {
            Some(cursor) => Some(read_cursor(cursor).ok_or_else(foreign_token)?),
            None => None,
        };

        let reconciler = snapshot.reconciler();
        let wanted = contracts
            .into_iter()
            .flat_map(|contract| first.through(last).map(move |period| (contract, period)))
            .filter(|(contract, period)| match &after {
                Some((last_id, last_period)) => (&contract.id, period) > (last_id, last_period),
                None => true,
            })
            .filter(|(contract, period)| {
                let is_closed = snapshot.book.closed_number(&contract.id, *period).is_some();
                is_closed || contract.bills(*period) || reconciler.carrier(contract, first) == Some(*period)
            });
        let (wanted, mut next_page_token) =
            page.fill(wanted.map(Ok), |(contract, period)| format!("{period} {}", contract.id))?;

        let mut statements = statements_to_fill_a_page(snapshot, &wanted)?;
        let fitting_count = fitting_count(statements.iter().map(Message::encoded_len), PAGE_BYTES_MAX);
        let is_cut = fitting_count < statements.len() || size_of_all(&statements) > PAGE_BYTES_MAX;
        statements.truncate(fitting_count);
        if let Some(last) = statements.last().filter(|_| is_cut) {
            next_page_token = page.next_token(format!("{} {}", last.period, last.contract));
        }
        Ok(v1::ListStatementsResponse { statements, next_page_token, as_of: as_of(snapshot) })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        for statement in &mut response.statements {
            statement.hide_costs();
        }
    }
}

/// A cursor is the period and the contract of the last statement of the page before, with a space between.
fn read_cursor(cursor: &str) -> Option<(ContractId, Period)> {
    let (period, id) = cursor.split_once(' ')?;
    Some((id.parse().ok()?, period.parse().ok()?))
}

fn size_of_all(statements: &[v1::Statement]) -> usize {
    statements.iter().map(Message::encoded_len).sum()
}

/// The `wanted` statements in order. It stops soon after they are too large for one page.
fn statements_to_fill_a_page(
    snapshot: &Snapshot,
    wanted: &[(&Contract, Period)],
) -> Answer<Vec<v1::Statement>> {
    let runs = Vec::from_iter(wanted.chunk_by(|(one, _), (next, _)| one.id == next.id));
    let mut statements = Vec::new();
    for some in runs.chunks(CONTRACTS_AT_ONCE) {
        let by_contract: Vec<Vec<_>> =
            some.par_iter().map(|run| statements_of_run(&snapshot.clone(), run)).collect::<Answer<_>>()?;
        statements.extend(by_contract.into_iter().flatten());
        if size_of_all(&statements) > PAGE_BYTES_MAX {
            break;
        }
    }
    Ok(statements)
}

/// The closed statements and then the drafts for `run`, which is one or more periods of one
/// contract, in order.
fn statements_of_run(snapshot: &Snapshot, run: &[(&Contract, Period)]) -> Answer<Vec<v1::Statement>> {
    snapshot.check_wanted()?;
    let (contract, first) = run[0];
    let (_, last) = run[run.len() - 1];
    let mut statements = Vec::new();
    for (_, period) in run {
        if let Some(number) = snapshot.book.closed_number(&contract.id, *period) {
            statements.push(closed_statement(snapshot, number)?);
        }
    }
    let drafts = snapshot.reconciler().statements(contract, first, last)?;
    statements.extend(drafts.iter().map(|draft| statement_message(draft, snapshot.position)));
    Ok(statements)
}
