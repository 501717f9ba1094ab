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
    /// Set while this server hears of nothing new, so that a stream would wait in vain.
    is_cut_off: watch::Sender<bool>,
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
        Self { news: watch::Sender::new(()), is_cut_off: watch::Sender::new(false), stop }
    }

    pub(crate) fn wake(&self) {
        self.news.send_replace(());
    }

    pub(crate) fn set_cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.send_if_modified(|known| std::mem::replace(known, is_cut_off) != is_cut_off);
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// Streams all that `cursor` gives and, if the reader `follows`, all that comes later.
    pub(crate) fn stream<C: Cursor>(&self, cursor: C, follows: bool) -> BoxStream<C::Item> {
        let (outgoing, stream) = mpsc::channel(1);
        let news = follows.then(|| self.subscribe());
        let stop = self.stop.clone();
        let mut is_cut_off = self.is_cut_off.subscribe();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = send_all(cursor, news, &outgoing) => outcome,
                () = outgoing.closed() => Ok(()),
                () = stop.cancelled() => Err(Failure::Stopping),
                true = async { is_cut_off.wait_for(|is| *is).await.is_ok() }, if follows => {
                    Err(Failure::OutOfStep("this server no longer hears of what is new".to_owned()))
                }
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
