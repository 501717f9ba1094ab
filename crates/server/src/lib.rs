//! The gRPC service: thin handlers over the ledger and the reconciliation.
//!
//! Internal to gpuledger. The public contract is `proto/gpuledger/v1`.

#![forbid(unsafe_code)]

mod close;
mod collectors;
mod explain;
mod facts;
mod failure;
mod feed;
mod import;
mod ingest;
mod paging;
mod preview;
mod reports;
mod service;
mod usage;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::v1::ledger_service_server::LedgerServiceServer;
use gpuledger_ledger::Ledger;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_stream::Stream;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::Connected;

use crate::feed::Feed;
use crate::ingest::Ingest;
use crate::service::Service;

/// How long calls in progress may take to finish at shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// Finds peers that vanished without closing their connection.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Serves `ledger` on `connections` until `stop` is cancelled or they have all ended.
pub async fn serve<C>(
    ledger: Ledger,
    connections: impl Stream<Item = std::io::Result<C>>,
    stop: CancellationToken,
) -> Result<(), Box<dyn Error + Send + Sync>>
where
    C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let ledger = Arc::new(ledger);
    let (ingest, ingesting) = Ingest::start(ledger.clone(), stop.clone());
    let service = LedgerServiceServer::new(Service {
        ledger,
        ingest,
        feed: Feed::new(stop.clone()),
        collectors: Arc::default(),
    })
    .max_decoding_message_size(gpuledger_api::REQUEST_BYTES_MAX);
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<LedgerServiceServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(gpuledger_api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let serving = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .add_service(service)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .serve_with_incoming_shutdown(connections, stop.cancelled());
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(DRAIN_TIME).await;
    };
    let served = tokio::select! {
        served = serving => served,
        () = overdue => Ok(()),
    };
    stop.cancel();
    ingesting.await?;
    Ok(served?)
}
