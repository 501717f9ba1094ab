//! The servers that a collector may use. It stays with one until that fails, and then tries the next.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use gpuledger_api::client::{Link, Remote};

/// How often a server is pinged, to find a connection that died without a word.
const PING_TIME: Duration = Duration::from_secs(30);
/// With another server to go to, a silent one is left sooner. This is longer than the time between heartbeats,
/// so a server that answers those is never pinged.
const IMPATIENT_PING_TIME: Duration = Duration::from_secs(11);
const IMPATIENT_PING_ANSWER_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Servers {
    /// Each one's URL, and a channel that connects by itself at the next call.
    all: Vec<(String, Link)>,
    current: AtomicUsize,
}

impl Servers {
    pub(crate) fn new(first: Remote, others: Vec<Remote>) -> Self {
        let has_choice = !others.is_empty();
        let link = |Remote { endpoint, bearer }| {
            let endpoint = if has_choice {
                endpoint
                    .http2_keep_alive_interval(IMPATIENT_PING_TIME)
                    .keep_alive_timeout(IMPATIENT_PING_ANSWER_TIME)
            } else {
                endpoint.http2_keep_alive_interval(PING_TIME)
            };
            (endpoint.uri().to_string(), bearer.over(endpoint.connect_lazy()))
        };
        Self { all: [first].into_iter().chain(others).map(link).collect(), current: AtomicUsize::new(0) }
    }

    fn current(&self) -> &(String, Link) {
        &self.all[self.current.load(Ordering::Relaxed)]
    }

    pub(crate) fn url(&self) -> &str {
        &self.current().0
    }

    pub(crate) fn link(&self) -> Link {
        self.current().1.clone()
    }

    /// Goes on to the next server. Returns whether that began another round of them.
    pub(crate) fn try_next(&self) -> bool {
        let next = (self.current.load(Ordering::Relaxed) + 1) % self.all.len();
        self.current.store(next, Ordering::Relaxed);
        next == 0
    }
}
