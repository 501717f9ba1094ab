//! The inputs that every stage of reconciliation reads.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use rayon::prelude::*;

use crate::book::Book;
use crate::derive::Inventory;
use crate::telemetry::{Telemetry, TelemetryError};
use crate::values::{GpuId, Instant, Period, Span, SpanSet};

/// Reconciliation fails only if samples cannot be read, or if nobody waits for the answer any more.
pub(super) type Result<T> = std::result::Result<T, TelemetryError>;

/// How many items of a sweep share one copy of the book, and so are in memory together.
const SWEPT_AT_ONCE: usize = 64;

/// Where the work on a contract begins, so that its cost does not grow with its closed periods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Resumption {
    /// The first period that is worked out. No late fact or sample reaches an earlier one.
    pub period: Period,
    /// Allocations that ended before this have no bearing on that period, or on any later one.
    pub horizon: Instant,
}

/// How a contract's [`Resumption`] is come by.
#[derive(Debug, Clone, Copy)]
pub(super) enum Resuming {
    Search,
    /// As a statement's list of inputs gives it, since a bundle lacks the history that was searched.
    Given(Option<Resumption>),
}

/// Answers that all contracts need alike. Reconcilers of the same book and moment may share them.
#[derive(Debug, Clone, Default)]
pub struct SharedWork {
    /// For a GPU and a period, the time from then on in which contracts may have clashed on it.
    pub(super) crowded: Arc<Mutex<HashMap<(GpuId, Period), SpanSet>>>,
}

/// The facts, the samples and the present moment.
pub(crate) struct Context<'a> {
    pub(super) book: &'a Book,
    pub(super) telemetry: &'a dyn Telemetry,
    /// The present moment. Nothing accrues from here on.
    pub(super) now: Instant,
    /// Bills run up to here. It is `now` except in a forecast, where what is promised goes on accruing.
    pub(super) billed_until: Instant,
    pub(super) inventory: Inventory<'a>,
    pub(super) resuming: Resuming,
    pub(super) shared: SharedWork,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        book: &'a Book,
        telemetry: &'a dyn Telemetry,
        now: Instant,
        shared: SharedWork,
    ) -> Self {
        let inventory = Inventory::new(book, telemetry, now);
        Self { book, telemetry, now, billed_until: now, inventory, resuming: Resuming::Search, shared }
    }

    /// The same moment, with what is promised accruing up to `end`.
    pub(super) fn billing_until(&self, end: Instant) -> Self {
        Self {
            billed_until: end.max(self.now),
            ..Self::new(self.book, self.telemetry, self.now, self.shared.clone())
        }
    }

    /// All time up to the present moment.
    pub(super) fn past(&self) -> Span {
        Span::new(Instant::EPOCH, self.now)
    }

    /// Does `work` on a copy of the book, so that the history which it reads leaves memory afterwards.
    pub(super) fn afresh<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        self.telemetry.check_wanted()?;
        work(&Context::new(&self.book.clone(), self.telemetry, self.now, self.shared.clone()))
    }

    /// Does `work` on a few of `items` at a time, each few [afresh](Self::afresh), and on all cores if the samples
    /// allow. The results are in the order of the items.
    pub(super) fn sweep<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&Context, &[I]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let Some(telemetry) = self.telemetry.across_threads() else {
            return items
                .chunks(SWEPT_AT_ONCE)
                .map(|few| self.afresh(|context| work(context, few)))
                .collect();
        };
        let Self { book, now, shared, .. } = self;
        let on_thread =
            |few| Context::new(book, telemetry, *now, shared.clone()).afresh(|context| work(context, few));
        items.par_chunks(SWEPT_AT_ONCE).map(on_thread).collect()
    }
}
