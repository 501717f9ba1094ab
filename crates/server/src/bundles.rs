//! Streams evidence bundles.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::fields::parsed;
use gpuledger_api::{clock, v1};
use gpuledger_bundle::Error;
use gpuledger_core::Period;
use gpuledger_ledger::Ledger;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::codegen::BoxStream;

use crate::access::Caller;
use crate::failure::{Answer, Failure};
use crate::paging::snapshot;
use crate::reports::contract;

/// Each export holds a thread, so there are few at once, and one that is not read is ended.
const EXPORTS_MAX: usize = 4;
const STALL_MAX: Duration = Duration::from_secs(60);
const PART_BYTES_MAX: usize = 1 << 20;

pub(crate) struct Bundles {
    room: Arc<Semaphore>,
    stop: CancellationToken,
}

pub(crate) fn number(ledger: &Ledger, request: &v1::ExportBundleRequest) -> Answer<i64> {
    let snapshot = snapshot(ledger, None)?;
    let (id, period): (_, Period) =
        (&contract(&snapshot, &request.contract)?.id, parsed("period", &request.period)?);
    let closed = snapshot.book.closed_period(id, period).map(|closed| closed.number);
    closed.ok_or_else(|| {
        Failure::NotFound(format!("{id} has no closed statement for {period}; close the period first"))
    })
}

impl Bundles {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self { room: Arc::new(Semaphore::new(EXPORTS_MAX)), stop }
    }

    pub(crate) async fn export(
        &self,
        ledger: Arc<Ledger>,
        caller: Caller,
        number: i64,
    ) -> Answer<BoxStream<v1::ExportBundleResponse>> {
        let room = self.room.clone().acquire_owned().await.map_err(|_| Failure::Stopping)?;
        let ((outgoing, stream), stop) = (mpsc::channel(2), self.stop.clone());
        tokio::task::spawn_blocking(move || {
            let send = |part| {
                let sent = stop.run_until_cancelled(outgoing.send_timeout(part, STALL_MAX));
                matches!(Handle::current().block_on(sent), Some(Ok(())))
            };
            let mut sink = |file: &'static str, bytes: Vec<u8>| {
                let part =
                    |it: &[u8]| v1::ExportBundleResponse { file: file.to_owned(), content: it.to_vec() };
                let mut parts = bytes.chunks(PART_BYTES_MAX).chain(bytes.is_empty().then_some(&[][..]));
                let is_sent = caller.check_current(&ledger).is_ok() && parts.all(|it| send(Ok(part(it))));
                is_sent.then_some(()).ok_or_else(|| Error::Failed("the export was cut short".to_owned()))
            };
            if let Err(error) = gpuledger_bundle::export(&ledger, number, clock::now(), &mut sink)
                && !outgoing.is_closed()
            {
                send(Err(caller.check_current(&ledger).err().unwrap_or_else(|| error.into()).into()));
            }
            drop(room);
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }
}
