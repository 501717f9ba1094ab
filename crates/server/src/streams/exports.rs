//! Runs the answers that are made as they are read, a few at a time.

use std::sync::Arc;
use std::time::Duration;

use gpuledger_ledger::Ledger;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codegen::BoxStream;

use crate::access::Caller;
use crate::failure::{Answer, Failure};

/// Each export holds a thread, so there are few at once, and one that is not read is ended.
const EXPORTS_MAX: usize = 4;
const STALL_MAX: Duration = Duration::from_secs(60);
/// A backup's reader stops while it uploads a part.
const BACKUP_STALL_MAX: Duration = Duration::from_secs(600);

pub(crate) type Sink<'a, T> = &'a mut dyn FnMut(T) -> Answer<()>;

/// A request whose answer is made as it is read.
pub(crate) trait Export: Send + 'static {
    type Part: Send + 'static;
    const IS_BACKUP: bool = false;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()>;
}

pub(crate) struct Exports {
    room: Arc<Semaphore>,
    /// Apart, so that no customer's download holds up a backup.
    backup_room: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Exports {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        let [room, backup_room] = [(); 2].map(|()| Arc::new(Semaphore::new(EXPORTS_MAX)));
        Self { room, backup_room, stop }
    }

    pub(crate) async fn stream<Q: Export>(
        &self,
        ledger: Arc<Ledger>,
        caller: Caller,
        request: Q,
    ) -> Answer<BoxStream<Q::Part>> {
        let (room, stall_max) =
            if Q::IS_BACKUP { (&self.backup_room, BACKUP_STALL_MAX) } else { (&self.room, STALL_MAX) };
        let room = room.clone().acquire_owned().await.map_err(|_| Failure::Stopping)?;
        let ((outgoing, stream), stop, runtime) = (mpsc::channel(2), self.stop.clone(), Handle::current());
        tokio::task::spawn_blocking(move || {
            let mut send = |part| {
                caller.check_current(&ledger)?;
                let sent =
                    runtime.block_on(stop.run_until_cancelled(outgoing.send_timeout(Ok(part), stall_max)));
                sent.ok_or(Failure::Stopping)?.map_err(|_| {
                    Status::deadline_exceeded("the export was not read; ask for it again").into()
                })
            };
            if let Err(failure) = request.export(&ledger, &mut send) {
                // It waits for as long as it must, or the reader would take a part for the whole.
                runtime.spawn(async move { outgoing.send(Err(failure.into())).await.is_ok() });
            }
            drop(room);
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }
}
