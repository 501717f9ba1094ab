//! The stream of closed statements.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpuledger_api::v1::{self, Role};
use gpuledger_core::Invalid;
use gpuledger_ledger::Ledger;
use tonic::codegen::BoxStream;

use crate::access::{Caller, READERS, check_contract, visible_contracts};
use crate::blocking::blocking;
use crate::failure::{Answer, Failure};
use crate::lookup::snapshot;
use crate::rpc::call::Rpc;
use crate::streams::{Cursor, Feed};

const READ_AHEAD_MAX: usize = 8;

impl Rpc for v1::StreamStatementsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

/// Streams the closed statements after the request's number and, if it asks, those that close later.
pub(in crate::rpc) fn follow(
    feed: &Feed,
    ledger: Arc<Ledger>,
    caller: Caller,
    request: v1::StreamStatementsRequest,
) -> BoxStream<v1::StreamStatementsResponse> {
    let follows = request.follow;
    feed.stream(StatementCursor { ledger, caller, request }, follows)
}

struct StatementCursor {
    ledger: Arc<Ledger>,
    caller: Caller,
    request: v1::StreamStatementsRequest,
}

impl Cursor for StatementCursor {
    type Item = v1::StreamStatementsResponse;

    async fn advance(&mut self) -> Answer<Option<Vec<Self::Item>>> {
        let asked = self.request.clone();
        let reader = self.caller.clone();
        let statements =
            blocking(&self.ledger, move |ledger| next_statements(ledger, &reader, &asked)).await?;
        let Some(last) = statements.last() else { return Ok(None) };
        self.request.after_number = last.number();

        let response = |mut statement: v1::Statement| {
            if self.caller.contracts().is_some() {
                statement.hide_costs();
            }
            v1::StreamStatementsResponse { statement: Some(statement) }
        };
        Ok(Some(statements.into_iter().map(response).collect()))
    }
}

/// The next few statements after the request's number that the caller may see, in order.
fn next_statements(
    ledger: &Ledger,
    caller: &Caller,
    request: &v1::StreamStatementsRequest,
) -> Answer<Vec<v1::Statement>> {
    caller.check_current(ledger)?;
    let snapshot = snapshot(ledger, None)?;
    let after = request.after_number;
    if after < 0 {
        return Err(Invalid::new("it is negative", "give 0 to begin with the first")
            .at("after_number")
            .into());
    }
    if after > snapshot.last_number() {
        return Err(Failure::NotIssued(after));
    }

    let numbers: BTreeSet<i64> = if request.contract.is_empty() && caller.contracts().is_none() {
        snapshot.numbers_after(after).take(READ_AHEAD_MAX).collect()
    } else {
        visible_contracts(&snapshot, caller, &request.contract)?
            .into_iter()
            .flat_map(|contract| {
                snapshot.book.closed_periods(&contract.id).iter().map(|closed| closed.number)
            })
            .filter(|number| *number > after)
            .collect()
    };

    let mut statements = Vec::new();
    for number in numbers.into_iter().take(READ_AHEAD_MAX) {
        if let Some(statement) = snapshot.closed_statement(number)? {
            statements.push(statement);
        }
    }
    Ok(statements)
}
