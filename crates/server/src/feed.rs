//! The stream of closed statements.

use std::sync::Arc;

use gpuledger_api::v1;
use gpuledger_core::Invalid;
use gpuledger_ledger::Ledger;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codegen::BoxStream;

use crate::failure::{Answer, Failure};
use crate::paging::snapshot;
use crate::reports::optional_contract;
use crate::service::blocking;

/// A reader that stops reading holds up this many statements, and no thread.
const READ_AHEAD_MAX: usize = 8;

type Outgoing = mpsc::Sender<Result<v1::StreamStatementsResponse, Status>>;

#[derive(Clone)]
pub(crate) struct Feed {
    closes: watch::Sender<()>,
    stop: CancellationToken,
}

impl Feed {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self { closes: watch::Sender::new(()), stop }
    }

    pub(crate) fn wake(&self) {
        self.closes.send_replace(());
    }

    pub(crate) fn follow(
        &self,
        ledger: Arc<Ledger>,
        request: v1::StreamStatementsRequest,
    ) -> BoxStream<v1::StreamStatementsResponse> {
        let (outgoing, stream) = mpsc::channel(1);
        let (closes, stop) = (self.closes.subscribe(), self.stop.clone());
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = send_all(&ledger, request, closes, &outgoing) => outcome,
                () = outgoing.closed() => Ok(()),
                () = stop.cancelled() => Err(Failure::Stopping),
            };
            if let Err(failure) = outcome {
                let _ = outgoing.send(Err(failure.into())).await;
            }
        });
        Box::pin(ReceiverStream::new(stream))
    }
}

async fn send_all(
    ledger: &Arc<Ledger>,
    mut request: v1::StreamStatementsRequest,
    mut closes: watch::Receiver<()>,
    outgoing: &Outgoing,
) -> Answer<()> {
    loop {
        let asked = request.clone();
        let statements = blocking(ledger, move |ledger| next_statements(ledger, &asked)).await?;
        if statements.is_empty() && (!request.follow || closes.changed().await.is_err()) {
            return Ok(());
        }
        for statement in statements {
            request.after_number = statement.number();
            let _ = outgoing.send(Ok(v1::StreamStatementsResponse { statement: Some(statement) })).await;
        }
    }
}

fn next_statements(ledger: &Ledger, request: &v1::StreamStatementsRequest) -> Answer<Vec<v1::Statement>> {
    let (snapshot, after) = (snapshot(ledger, None)?, request.after_number);
    if after < 0 {
        return Err(Invalid::new("it is negative", "give 0 to begin with the first")
            .at("after_number")
            .into());
    } else if after > snapshot.statement_count() {
        return Err(Failure::NotIssued(after));
    }
    let numbers: Vec<i64> = match optional_contract(&snapshot, &request.contract)? {
        Some(contract) => snapshot
            .book
            .closed(&contract.id)
            .map(|it| it.number)
            .filter(|it| *it > after)
            .take(READ_AHEAD_MAX)
            .collect(),
        None => (after + 1..=snapshot.statement_count()).take(READ_AHEAD_MAX).collect(),
    };
    Ok(numbers
        .into_iter()
        .filter_map(|number| snapshot.closed_statement(number).transpose())
        .collect::<Result<_, _>>()?)
}
