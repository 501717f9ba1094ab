//! Statements, closed and draft.

use gpuledger_api::statement_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, Period};
use gpuledger_ledger::Ledger;
use rayon::prelude::*;

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS, check_contract, check_number, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{Paging, as_of, closed_statement, find_statement, foreign_token, months, snapshot};

const PAGE_SIZES: (usize, usize) = (20, 1000);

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
        response.statement.iter_mut().for_each(v1::Statement::hide_costs);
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
        let read_cursor = |cursor: &str| -> Option<(ContractId, Period)> {
            let (period, id) = cursor.split_once(' ')?;
            Some((id.parse().ok()?, period.parse().ok()?))
        };
        let after = page.cursor.as_deref().map(|it| read_cursor(it).ok_or_else(foreign_token)).transpose()?;
        let reconciler = snapshot.reconciler();
        let wanted = contracts
            .into_iter()
            .flat_map(|contract| first.through(last).map(move |period| (contract, period)))
            .filter(|(contract, period)| {
                Some((&contract.id, period)) > after.as_ref().map(|it| (&it.0, &it.1))
            })
            .filter(|(contract, period)| {
                let is_closed = snapshot.book.closed_period(&contract.id, *period).is_some();
                is_closed || contract.bills(*period) || reconciler.carrier(contract, first) == Some(*period)
            });
        let (wanted, next_page_token) =
            page.fill(wanted.map(Ok), |(contract, period)| format!("{period} {}", contract.id))?;
        let of_contract = |run: &[(&Contract, Period)]| {
            let frozen = run
                .iter()
                .filter_map(|(contract, period)| snapshot.book.closed_period(&contract.id, *period));
            let mut statements: Vec<v1::Statement> =
                frozen.map(|it| closed_statement(snapshot, it.number)).collect::<Answer<_>>()?;
            let drafts = snapshot.reconciler().statements(run[0].0, run[0].1, run[run.len() - 1].1)?;
            statements.extend(drafts.iter().map(|draft| statement_message(draft, snapshot.position)));
            Ok(statements)
        };
        let statements: Vec<Vec<_>> =
            wanted.par_chunk_by(|a, b| a.0.id == b.0.id).map(of_contract).collect::<Answer<_>>()?;
        let statements = statements.into_iter().flatten().collect();
        Ok(v1::ListStatementsResponse { statements, next_page_token, as_of: as_of(snapshot) })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        response.statements.iter_mut().for_each(v1::Statement::hide_costs);
    }
}
