//! Runs exports, a few at a time. An export is a long answer that is produced as the client reads it.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_ledger::{Ledger, catching};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codegen::BoxStream;

use crate::access::Caller;
use crate::failure::{Answer, Failure};
use crate::reads::FairPool;

/// Each export holds a thread, so there are few at once, and one that is not read is ended.
const EXPORTS_MAX: usize = 8;
const STALL_MAX: Duration = Duration::from_secs(60);
/// A backup's reader stops while it uploads a part.
const BACKUP_STALL_MAX: Duration = Duration::from_secs(600);

/// Sends one part of an export to the client, and blocks while the client is behind.
pub(crate) type Sink<'a, T> = &'a mut dyn FnMut(T) -> Answer<()>;

/// A request whose answer is made as it is read.
pub(crate) trait Export: Send + 'static {
    type Part: Send + 'static;
    const IS_BACKUP: bool = false;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()>;
}

/// Limits how many exports run at once.
pub(crate) struct Exports {
    room: FairPool,
    /// Backups have their own limit, so that no customer's download holds up a backup.
    backup_room: FairPool,
    stop: CancellationToken,
}

impl Exports {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self { room: FairPool::new(EXPORTS_MAX), backup_room: FairPool::new(EXPORTS_MAX), stop }
    }

    /// Waits for a turn, and then runs the export on a thread of its own.
    pub(crate) async fn stream<Q: Export>(
        &self,
        ledger: Arc<Ledger>,
        caller: Caller,
        request: Q,
    ) -> Answer<BoxStream<Q::Part>> {
        let (room, stall_max) =
            if Q::IS_BACKUP { (&self.backup_room, BACKUP_STALL_MAX) } else { (&self.room, STALL_MAX) };
        let permit = room.enter(&caller).await?;
        let (outgoing, stream) = mpsc::channel(2);
        let stop = self.stop.clone();
        let runtime = Handle::current();
        tokio::task::spawn_blocking(move || {
            let mut send = |part| {
                caller.check_current(&ledger)?;
                let sent =
                    runtime.block_on(stop.run_until_cancelled(outgoing.send_timeout(Ok(part), stall_max)));
                sent.ok_or(Failure::Stopping)?.map_err(|_| {
                    Status::deadline_exceeded("the export was not read; ask for it again").into()
                })
            };
            if let Err(failure) = catching(|| request.export(&ledger, &mut send)) {
                // The error is sent with no timeout, or the reader would take a part for the whole.
                runtime.spawn(async move { outgoing.send(Err(failure.into())).await.is_ok() });
            }
            drop(permit);
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }
}
