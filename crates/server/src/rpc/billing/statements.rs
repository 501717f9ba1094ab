//! Statements, closed and draft.

use gpuledger_api::fields::missing;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, Period, Telemetry};
use gpuledger_ledger::{Ledger, Snapshot};
use prost::Message;
use rayon::prelude::*;

use crate::access::{Caller, READERS, check_contract, check_number, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{
    Extras, PAGE_BYTES_MAX, PageSizes, Paging, as_of, closed_statement, fitting_count, foreign_token, months,
    open_statements, snapshot, statement_as_asked,
};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 20, max: 1000 };
const CONTRACTS_AT_ONCE: usize = 128;

/// One or more periods of one contract, in order.
type Run<'a> = [(&'a Contract, Period)];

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
            statement: Some(statement_as_asked(ledger, &snapshot, &self)?),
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
        let extras = Extras::read(&self.by, &self.part, self.with_incidents, self.forecast)?;
        if self.forecast && self.contract.is_empty() {
            return Err(missing("contract").into());
        }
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

        let of_run = |run: &Run| {
            let snapshot = snapshot.clone();
            let plain = statements_of_run(&snapshot, run, self.forecast)?.into_iter();
            plain.filter_map(|statement| extras.add_to(ledger, &snapshot, statement).transpose()).collect()
        };
        let mut statements = statements_to_fill_a_page(&wanted, of_run)?;
        // The cursor names a period, so a page ends between two.
        let periods = || {
            statements.chunk_by(|one, next| (&one.contract, &one.period) == (&next.contract, &next.period))
        };
        let period_count = fitting_count(periods().map(size_of_all), PAGE_BYTES_MAX);
        let fitting_count: usize = periods().take(period_count).map(<[_]>::len).sum();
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
    wanted: &[(&Contract, Period)],
    of_run: impl Fn(&Run) -> Answer<Vec<v1::Statement>> + Sync,
) -> Answer<Vec<v1::Statement>> {
    let runs = Vec::from_iter(wanted.chunk_by(|(one, _), (next, _)| one.id == next.id));
    let mut statements = Vec::new();
    for some in runs.chunks(CONTRACTS_AT_ONCE) {
        let by_contract: Vec<Vec<_>> = some.par_iter().map(|run| of_run(run)).collect::<Answer<_>>()?;
        statements.extend(by_contract.into_iter().flatten());
        if size_of_all(&statements) > PAGE_BYTES_MAX {
            break;
        }
    }
    Ok(statements)
}

/// The closed statements of `run`, and then its drafts or forecasts.
fn statements_of_run(snapshot: &Snapshot, run: &Run, is_forecast: bool) -> Answer<Vec<v1::Statement>> {
    snapshot.check_wanted()?;
    let (contract, first) = run[0];
    let (_, last) = run[run.len() - 1];
    let closed =
        snapshot.book.closed_from(&contract.id, first).iter().take_while(|closed| closed.period <= last);
    let mut statements: Vec<_> =
        closed.map(|closed| closed_statement(snapshot, closed.number)).collect::<Answer<_>>()?;
    statements.extend(open_statements(snapshot, contract, (first, last), is_forecast)?);
    Ok(statements)
}
