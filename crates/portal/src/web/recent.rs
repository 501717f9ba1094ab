//! Keeps figures of the whole ledger that took long to work out, so that paging and sorting them is quick.
//! Old ones are shown with their time while new ones are worked out. No write is ever previewed from these.

use std::any::Any;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;

use gpuledger_api::clock;
use gpuledger_core::{Instant, MINUTE, Millis, SECOND};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::AbortHandle;
use tonic::Status;

const ENTRIES_MAX: usize = 48;
/// Figures that take no longer than this are worked out afresh for each page.
const QUICK: Millis = 300;
/// Slower ones are shown as they are for this long, or for ten times what they took if that is more.
const KEPT_MIN: Millis = 30 * SECOND;
/// Older ones are not shown at all.
const AGE_MAX: Millis = 60 * MINUTE;

type Anything = Arc<dyn Any + Send + Sync>;
type Work = Pin<Box<dyn Future<Output = Result<Anything, Status>> + Send>>;

/// Figures, and how old they are.
pub(crate) struct Dated<T> {
    pub(crate) value: Arc<T>,
    /// When they were worked out, unless that was for this very page.
    pub(crate) kept_since: Option<Instant>,
    /// Whether something has been written through the portal since.
    pub(crate) is_behind: bool,
}

#[derive(Clone)]
struct Done {
    value: Anything,
    started: Instant,
    cost: Millis,
    /// How many writes there had been when the work began.
    write_count: u64,
}

/// Work that has begun, or waits for its turn. Dropping this stops it.
struct Running {
    outcome: watch::Receiver<Option<Result<Done, Status>>>,
    /// Lets it begin without waiting for its turn.
    urge: Arc<Notify>,
    task: AbortHandle,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Default)]
struct Entry {
    last: Option<Done>,
    running: Option<Arc<Running>>,
    used: Instant,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    write_count: u64,
}

#[derive(Clone)]
pub(super) struct Recent {
    state: Arc<Mutex<State>>,
    /// Work that nobody waits for runs one at a time, so that it leaves room for the pages' own calls.
    turn: Arc<Semaphore>,
}

impl Default for Recent {
    fn default() -> Self {
        Self { state: Arc::default(), turn: Arc::new(Semaphore::new(1)) }
    }
}

/// Some figures that can be had from [`Recent`], or be worked out.
pub(crate) struct Figures<T> {
    recent: Recent,
    key: String,
    /// The visitor has asked for the latest, however long they take.
    must_be_fresh: bool,
    work: Box<dyn Fn() -> Work + Send + Sync>,
    kind: PhantomData<fn() -> T>,
}

impl Recent {
    pub(super) fn figures<T, F>(
        &self,
        key: String,
        must_be_fresh: bool,
        work: impl Fn() -> F + Send + Sync + 'static,
    ) -> Figures<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let work = move || -> Work {
            let value = work();
            Box::pin(async move { Ok(Arc::new(value.await?) as Anything) })
        };
        Figures { recent: self.clone(), key, must_be_fresh, work: Box::new(work), kind: PhantomData }
    }

    pub(super) fn note_write(&self) {
        self.state.lock().write_count += 1;
    }
}

impl State {
    /// The entry for `key`, with whatever has finished since it was last used. Makes room for it if it is new.
    fn entry(&mut self, key: &str, now: Instant) -> &mut Entry {
        self.entries.retain(|_, entry| now - entry.used < AGE_MAX);
        if self.entries.len() >= ENTRIES_MAX && !self.entries.contains_key(key) {
            let oldest = self.entries.iter().min_by_key(|(_, entry)| entry.used).map(|(key, _)| key.clone());
            self.entries.remove(&oldest.unwrap_or_default());
        }
        let entry = self.entries.entry(key.to_owned()).or_default();
        entry.used = now;
        if let Some(outcome) = entry.running.as_ref().and_then(|running| running.outcome.borrow().clone()) {
            // After a failure the old figures go too, so that the next page shows the failure.
            entry.last = outcome.ok();
            entry.running = None;
        }
        entry.last.take_if(|last| !(0..AGE_MAX).contains(&(now - last.started)));
        entry
    }
}

impl<T: Send + Sync + 'static> Figures<T> {
    /// The last figures, and whether they are from before a write.
    fn last(&self, now: Instant) -> Option<(Done, bool)> {
        let mut state = self.recent.state.lock();
        let last = state.entry(&self.key, now).last.clone()?;
        let is_behind = last.write_count != state.write_count;
        Some((last, is_behind))
    }

    /// Starts the work, unless it is under way.
    fn running(&self) -> Arc<Running> {
        let mut state = self.recent.state.lock();
        let start = || {
            let (finish, outcome) = watch::channel(None);
            let urge = Arc::new(Notify::new());
            let (recent, urged, work) = (self.recent.clone(), urge.clone(), (self.work)());
            let task = tokio::spawn(async move {
                let _turn = tokio::select! {
                    turn = recent.turn.acquire() => turn.ok(),
                    () = urged.notified() => None,
                };
                let started = clock::now();
                let write_count = recent.state.lock().write_count;
                let done = |value| Done { value, started, cost: clock::now() - started, write_count };
                finish.send_replace(Some(work.await.map(done)));
            });
            Arc::new(Running { outcome, urge, task: task.abort_handle() })
        };
        state.entry(&self.key, clock::now()).running.get_or_insert_with(start).clone()
    }

    async fn outcome_of(running: &Running) -> Result<Done, Status> {
        let mut outcome = running.outcome.clone();
        let finished = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        finished.unwrap_or_else(|| Err(Status::unavailable("the figures were not worked out; try again")))
    }

    fn dated(done: Done, kept_since: Option<Instant>, is_behind: bool) -> Result<Dated<T>, Status> {
        let value =
            done.value.downcast().map_err(|_| Status::internal("two kinds of figures share a name"))?;
        Ok(Dated { value, kept_since, is_behind })
    }

    /// The figures for a page that cannot do without them. It waits, unless slow ones are at hand.
    pub(crate) async fn get(self) -> Result<Dated<T>, Status> {
        let asked = clock::now();
        let write_count = self.recent.state.lock().write_count;
        let slow = self.last(asked).filter(|(last, _)| last.cost > QUICK && !self.must_be_fresh);
        if let Some((last, is_behind)) = slow {
            if is_behind || asked - last.started > KEPT_MIN.max(10 * last.cost) {
                self.running();
            }
            let since = last.started;
            return Self::dated(last, Some(since), is_behind);
        }

        // Work that was under way may have missed a write, and is then done once more.
        let mut done = self.urgently().await?;
        let is_earlier = done.started < asked;
        if done.write_count < write_count || (is_earlier && (self.must_be_fresh || done.cost <= QUICK)) {
            done = self.urgently().await?;
        }
        Self::dated(done, None, false)
    }

    async fn urgently(&self) -> Result<Done, Status> {
        let running = self.running();
        running.urge.notify_one();
        Self::outcome_of(&running).await
    }

    /// The figures for a page that is of use without them, if they are at hand by `deadline`. The work goes on, for
    /// a later page. Figures that are younger than `kept` are not worked out again.
    pub(crate) async fn by(self, deadline: tokio::time::Instant, kept: Millis) -> Option<Dated<T>> {
        if self.must_be_fresh {
            return self.get().await.ok();
        }
        let now = clock::now();
        let last = self.last(now);
        let is_young = |last: &Done| now - last.started < kept.max(10 * last.cost);
        if last.as_ref().is_none_or(|(last, is_behind)| *is_behind || !is_young(last)) {
            let running = self.running();
            let may_be_quick = last.as_ref().is_none_or(|(last, _)| last.cost <= QUICK);
            if may_be_quick
                && let Ok(outcome) = tokio::time::timeout_at(deadline, Self::outcome_of(&running)).await
            {
                return Self::dated(outcome.ok()?, None, false).ok();
            }
        }
        let (last, is_behind) = last?;
        let since = last.started;
        Self::dated(last, Some(since), is_behind).ok()
    }
}
