//! Sends batches as collectors do: a connection each, and a bounded number unanswered.

use anyhow::{Context, Result, ensure};
use gpuledger_api::v1;
use gpuledger_core::{Millis, Span};
use gpuledger_samples::{SampleBlock, pack_series};
use prost::Message;
use prost::bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

use crate::samples::Node;

/// As a collector has it.
const UNANSWERED_MAX: usize = 16;
const NODES_AT_ONCE: usize = 125;
const SAMPLES_PER_SERIES: usize = SampleBlock::SAMPLES_MAX;

/// A request that is encoded already, so that it can be made before the clock starts.
#[derive(Message)]
pub(crate) struct Encoded {
    #[prost(bytes = "bytes", tag = "1")]
    batch: Bytes,
    #[prost(message, optional, tag = "3")]
    fold: Option<v1::Fold>,
}

/// Packed, as a collector sends it once the server has said that it may.
pub(crate) fn encoded(request: impl Into<v1::StreamSamplesRequest>) -> Encoded {
    let v1::StreamSamplesRequest { batch, fold, .. } = request.into();
    let mut batch = batch.unwrap_or_default();
    batch.series.iter_mut().for_each(pack_series);
    Encoded { batch: batch.encode_to_vec().into(), fold }
}

/// The next `count` batches of one sample for each GPU, folded as a collector folds its spool.
pub(crate) fn folded(node: &mut Node, count: usize) -> impl Iterator<Item = Encoded> {
    (0..count)
        .step_by(SAMPLES_PER_SERIES)
        .map(move |done| encoded(node.folded(SAMPLES_PER_SERIES.min(count - done))))
}

pub(crate) struct Stream {
    pub(crate) channel: Channel,
    requests: mpsc::Sender<Encoded>,
    answers: Streaming<v1::StreamSamplesResponse>,
}

impl Stream {
    pub(crate) async fn open(url: &str) -> Result<Self> {
        let channel = Channel::from_shared(url.to_owned())?.connect().await?;
        let ((requests, outgoing), mut client) =
            (mpsc::channel(UNANSWERED_MAX), tonic::client::Grpc::new(channel.clone()));
        client.ready().await?;
        let (request, path) =
            (tonic::Request::new(ReceiverStream::new(outgoing)), "/gpuledger.v1.LedgerService/StreamSamples");
        let answers =
            client.streaming(request, path.parse()?, tonic_prost::ProstCodec::default()).await?.into_inner();
        Ok(Self { channel, requests, answers })
    }

    /// Returns once all are on disk.
    pub(crate) async fn send(&mut self, batches: impl IntoIterator<Item = Encoded>) -> Result<()> {
        let (mut batches, mut unanswered) = (batches.into_iter(), 0);
        loop {
            if unanswered <= UNANSWERED_MAX / 2 {
                for batch in batches.by_ref().take(UNANSWERED_MAX - unanswered) {
                    self.requests.send(batch).await.ok().context("the stream ended")?;
                    unanswered += 1;
                }
            }
            if unanswered == 0 {
                return Ok(());
            }
            let answer = self.answers.message().await?.context("the stream ended")?;
            ensure!(answer.outcome() == v1::BatchOutcome::Accepted, "a batch was not accepted: {answer:?}");
            unanswered -= 1;
        }
    }
}

/// Each node's batches on a stream of its own.
pub(crate) async fn send_all<B>(url: &str, nodes: impl IntoIterator<Item = B>) -> Result<()>
where
    B: IntoIterator<Item = Encoded, IntoIter: Send> + Send + 'static,
{
    let mut sending = JoinSet::new();
    for batches in nodes {
        if sending.len() == NODES_AT_ONCE {
            sending.join_next().await.transpose()?.transpose()?;
        }
        let mut stream = Stream::open(url).await?;
        sending.spawn(async move { stream.send(batches).await });
    }
    sending.join_all().await.into_iter().collect()
}

pub(crate) fn node_over(
    number: usize,
    span: Span,
    interval: Millis,
) -> impl Iterator<Item = v1::SampleBatch> {
    Node::new(number, span.start, interval).batches((span.length() / interval) as usize, SAMPLES_PER_SERIES)
}

/// Streams the samples of `span` for every node.
pub(crate) async fn fill(url: &str, node_count: usize, span: Span, interval: Millis) -> Result<()> {
    send_all(url, (0..node_count).map(|number| node_over(number, span, interval).map(encoded))).await
}
