//! Runs the reads that work figures out. Each has a thread of low priority, and stops when its caller goes.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuledger_ledger::{catching, while_wanted};
use tokio::sync::oneshot;

use super::fair_pool::FairPool;
use crate::access::Caller;
use crate::failure::{Answer, Failure};

/// How readily a thread gives way to others. Its value is the thread's niceness.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    /// For a read that a launch waits for.
    Urgent = 0,
    Ordinary = 10,
    /// For work that no call waits for.
    Background = 15,
}

/// A token's share is half of the places, and so can keep every core busy.
const PLACES_PER_CORE: usize = 2;
const PLACES_MIN: usize = 8;

/// A close keeps every core busy, and must not hold up acknowledgements. On Linux, `nice` affects only the
/// thread that calls it.
fn lower_priority(priority: Priority) {
    let _ = rustix::process::nice(priority as i32);
}

/// Lowers the priority of the threads that parallel work is spread over.
pub(crate) fn let_samples_go_first() {
    // This fails if the process already has its pool, which is then left as it is.
    let _ =
        rayon::ThreadPoolBuilder::new().start_handler(|_| lower_priority(Priority::Ordinary)).build_global();
}

/// Clears its flag when dropped. A call is dropped when its caller hangs up or its deadline passes.
struct Interest(Arc<AtomicBool>);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

pub(crate) struct Calculations {
    pool: FairPool,
}

impl Default for Calculations {
    fn default() -> Self {
        let core_count = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { pool: FairPool::new(PLACES_MIN.max(PLACES_PER_CORE * core_count)) }
    }
}

impl Calculations {
    /// Waits for the caller's turn, and does `work`. Once this future is dropped, the work soon fails.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        priority: Priority,
        work: impl FnOnce() -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let place = self.pool.enter(caller).await?;
        on_own_thread(priority, move || {
            let _held_to_the_end = place;
            work()
        })
        .await
    }
}

/// Does `work` on a new thread. Once this future is dropped, the work soon fails.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    priority: Priority,
    work: impl FnOnce() -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let interest = Interest(Arc::new(true.into()));
    let is_wanted = interest.0.clone();
    let (reply, answer) = oneshot::channel();
    let calculate = move || {
        lower_priority(priority);
        let _ = reply.send(while_wanted(is_wanted, || catching(work)));
    };
    std::thread::Builder::new().spawn(calculate).map_err(|error| Failure::Internal(error.to_string()))?;
    answer.await.map_err(|_| Failure::Internal("a calculation panicked".to_owned()))?
}
