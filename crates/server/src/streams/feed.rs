//! Streams that follow the ledger: the signal that there may be more, and the task that sends it.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codegen::BoxStream;

use crate::failure::{Answer, Failure};

const STALL_MAX: Duration = Duration::from_secs(60);

/// The signal that streams wait on. It carries nothing: each stream reads the ledger.
#[derive(Clone)]
pub(crate) struct Feed {
    news: watch::Sender<()>,
    stop: CancellationToken,
}

/// A reader's place in something that only grows.
pub(crate) trait Cursor: Send + 'static {
    type Item: Send + 'static;

    /// The next few items, which may be none, or `None` at the end of what is stored. A reader that stops reading
    /// holds up these, and no thread.
    fn advance(&mut self) -> impl Future<Output = Answer<Option<Vec<Self::Item>>>> + Send;
}

impl Feed {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self { news: watch::Sender::new(()), stop }
    }

    pub(crate) fn wake(&self) {
        self.news.send_replace(());
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// Streams all that `cursor` gives and, if the reader `follows`, all that comes later.
    pub(crate) fn stream<C: Cursor>(&self, cursor: C, follows: bool) -> BoxStream<C::Item> {
        let (outgoing, stream) = mpsc::channel(1);
        let news = follows.then(|| self.subscribe());
        let stop = self.stop.clone();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = send_all(cursor, news, &outgoing) => outcome,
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

async fn send_all<C: Cursor>(
    mut cursor: C,
    mut news: Option<watch::Receiver<()>>,
    outgoing: &mpsc::Sender<Result<C::Item, Status>>,
) -> Answer<()> {
    loop {
        while let Some(items) = cursor.advance().await? {
            for item in items {
                outgoing.send_timeout(Ok(item), STALL_MAX).await.map_err(|_| {
                    Status::deadline_exceeded(
                        "the stream was not read for 60 s; follow it again after the last number that you have",
                    )
                })?;
            }
        }
        let Some(news) = &mut news else { return Ok(()) };
        if news.changed().await.is_err() {
            return Ok(());
        }
    }
}
