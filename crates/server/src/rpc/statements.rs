//! Statements, closed and draft.

use gpuledger_api::statement_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, Period};
use gpuledger_ledger::{Ledger, Snapshot};
use rayon::prelude::*;

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS, check_contract, check_number, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{
    PageSizes, Paging, as_of, closed_statement, find_statement, foreign_token, months, snapshot,
};

const PAGE_SIZES: PageSizes = PageSizes { default: 20, max: 1000 };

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
                let is_closed = snapshot.book.closed_period(&contract.id, *period).is_some();
                is_closed || contract.bills(*period) || reconciler.carrier(contract, first) == Some(*period)
            });
        let (wanted, next_page_token) =
            page.fill(wanted.map(Ok), |(contract, period)| format!("{period} {}", contract.id))?;

        let by_contract: Vec<Vec<_>> = wanted
            .par_chunk_by(|(one, _), (next, _)| one.id == next.id)
            .map(|run| statements_of_run(snapshot, run))
            .collect::<Answer<_>>()?;
        let statements = by_contract.into_iter().flatten().collect();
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

/// The closed statements and then the drafts for `run`, which is one or more periods of one
/// contract, in order.
fn statements_of_run(snapshot: &Snapshot, run: &[(&Contract, Period)]) -> Answer<Vec<v1::Statement>> {
    let (contract, first) = run[0];
    let (_, last) = run[run.len() - 1];
    let mut statements = Vec::new();
    for (_, period) in run {
        if let Some(closed) = snapshot.book.closed_period(&contract.id, *period) {
            statements.push(closed_statement(snapshot, closed.number)?);
        }
    }
    let drafts = snapshot.reconciler().statements(contract, first, last)?;
    statements.extend(drafts.iter().map(|draft| statement_message(draft, snapshot.position)));
    Ok(statements)
}
