//! The stream of closed statements.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::v1::{self, Role};
use gpuledger_core::Invalid;
use gpuledger_ledger::Ledger;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::codegen::BoxStream;

use super::call::Rpc;
use crate::access::{Caller, READERS, check_contract, visible_contracts};
use crate::blocking::blocking;
use crate::failure::{Answer, Failure};
use crate::lookup::snapshot;
use crate::streams::Feed;

/// A reader that stops reading holds up this many statements, and no thread.
const READ_AHEAD_MAX: usize = 8;

const STALL_MAX: Duration = Duration::from_secs(60);

type Outgoing = mpsc::Sender<Result<v1::StreamStatementsResponse, Status>>;

impl Rpc for v1::StreamStatementsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

/// Streams the closed statements after the request's number and, if it asks, those that close later.
pub(super) fn follow(
    feed: &Feed,
    ledger: Arc<Ledger>,
    caller: Caller,
    request: v1::StreamStatementsRequest,
) -> BoxStream<v1::StreamStatementsResponse> {
    let (outgoing, stream) = mpsc::channel(1);
    let closes = feed.subscribe();
    let stop = feed.stop.clone();
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = send_all(&ledger, &caller, request, closes, &outgoing) => outcome,
            () = outgoing.closed() => Ok(()),
            () = stop.cancelled() => Err(Failure::Stopping),
        };
        if let Err(failure) = outcome {
            let _ = outgoing.send(Err(failure.into())).await;
        }
    });
    Box::pin(ReceiverStream::new(stream))
}

/// Sends statements until there are no more or, for a follower, until the stream fails.
async fn send_all(
    ledger: &Arc<Ledger>,
    caller: &Caller,
    mut request: v1::StreamStatementsRequest,
    mut closes: watch::Receiver<()>,
    outgoing: &Outgoing,
) -> Answer<()> {
    loop {
        let asked = request.clone();
        let reader = caller.clone();
        let statements = blocking(ledger, move |ledger| next_statements(ledger, &reader, &asked)).await?;
        if statements.is_empty() && (!request.follow || closes.changed().await.is_err()) {
            return Ok(());
        }
        for mut statement in statements {
            if caller.contracts().is_some() {
                statement.hide_costs();
            }
            request.after_number = statement.number();
            let response = v1::StreamStatementsResponse { statement: Some(statement) };
            let sent = outgoing.send_timeout(Ok(response), STALL_MAX).await;
            sent.map_err(|_| {
                Status::deadline_exceeded(
                    "the stream was not read for 60 s; follow it again after the last number that you have",
                )
            })?;
        }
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
