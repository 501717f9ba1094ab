//! Wakes those who follow the statements when a close may have issued more.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The signal that streams of statements wait on. It carries no statements: each stream reads the ledger.
#[derive(Clone)]
pub(crate) struct Feed {
    closes: watch::Sender<()>,
    pub(crate) stop: CancellationToken,
}

impl Feed {
    pub(crate) fn new(stop: CancellationToken) -> Self {
        Self { closes: watch::Sender::new(()), stop }
    }

    pub(crate) fn wake(&self) {
        self.closes.send_replace(());
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.closes.subscribe()
    }
}
