//! The long answers: evidence bundles, samples and backups.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::fields::{instant, parsed};
use gpuledger_api::v1::export_backup_response::Part;
use gpuledger_api::{clock, v1};
use gpuledger_core::facts::{Fact, Kind};
use gpuledger_core::{GpuId, Period, Span, counted_times};
use gpuledger_ledger::Ledger;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codegen::BoxStream;

use crate::access::Caller;
use crate::failure::{Answer, Failure};
use crate::paging::snapshot;
use crate::reports::contract;

/// Each export holds a thread, so there are few at once, and one that is not read is ended.
const EXPORTS_MAX: usize = 4;
const STALL_MAX: Duration = Duration::from_secs(60);
/// A backup's reader stops while it uploads a part.
const BACKUP_STALL_MAX: Duration = Duration::from_secs(600);
const PART_BYTES_MAX: usize = 1 << 20;
const PART_SAMPLES_MAX: usize = 10_000;

type Sink<'a, T> = &'a mut dyn FnMut(T) -> Answer<()>;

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

impl Export for v1::ExportBundleRequest {
    type Part = v1::ExportBundleResponse;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()> {
        let snapshot = snapshot(ledger, None)?;
        let (id, period): (_, Period) =
            (&contract(&snapshot, &self.contract)?.id, parsed("period", &self.period)?);
        let open = || {
            Failure::NotFound(format!("{id} has no closed statement for {period}; close the period first"))
        };
        let (number, mut sent) = (snapshot.book.closed_period(id, period).ok_or_else(open)?.number, Ok(()));
        let exported = gpuledger_bundle::export(ledger, number, clock::now(), &mut |file, bytes| {
            let mut parts = bytes.chunks(PART_BYTES_MAX).chain(bytes.is_empty().then_some(&[][..]));
            sent = parts.try_for_each(|it| {
                send(v1::ExportBundleResponse { file: file.to_owned(), content: it.to_vec() })
            });
            sent.as_ref().copied().map_err(|failure| gpuledger_bundle::Error::Failed(failure.to_string()))
        });
        sent.and(exported.map_err(Failure::from))
    }
}

impl Export for v1::ExportSamplesRequest {
    type Part = v1::ExportSamplesResponse;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()> {
        let span = Span::new(instant("start_time", self.start_time)?, instant("end_time", self.end_time)?);
        span.check_order()?;
        let snapshot = snapshot(ledger, self.as_of)?;
        let instances = snapshot
            .book
            .of_kind(Kind::Instance)
            .filter_map(|it| if let Fact::Instance(it) = &it.fact { Some(&it.id) } else { None });
        for gpu in snapshot.book.gpus().chain(instances).collect::<BTreeSet<&GpuId>>() {
            snapshot.samples(gpu, span, |samples| {
                let counted = counted_times(&samples, span);
                samples.chunks(PART_SAMPLES_MAX).zip(counted.chunks(PART_SAMPLES_MAX)).try_for_each(
                    |(samples, counted)| {
                        send(v1::ExportSamplesResponse {
                            gpu: gpu.to_string(),
                            samples: samples.iter().map(Into::into).collect(),
                            counted_ms: counted.to_vec(),
                        })
                    },
                )
            })?;
        }
        Ok(())
    }
}

impl Export for v1::ExportBackupRequest {
    type Part = v1::ExportBackupResponse;
    const IS_BACKUP: bool = true;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()> {
        let (outline, mut content) = ledger.export_backup(&self, clock::now())?;
        send(v1::ExportBackupResponse { part: Some(Part::Outline(outline)) })?;
        loop {
            let mut bytes = vec![0; PART_BYTES_MAX];
            let length = content.read(&mut bytes).map_err(|error| Status::unavailable(error.to_string()))?;
            if length == 0 {
                return Ok(());
            }
            bytes.truncate(length);
            send(v1::ExportBackupResponse { part: Some(Part::Content(bytes)) })?;
        }
    }
}
