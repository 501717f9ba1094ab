//! Takes a snapshot, and reads its facts and statements.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpuledger_api::v1;
use gpuledger_core::facts::{FactName, Kind};
use gpuledger_core::reconcile::{Reconciler, SharedWork};
use gpuledger_core::{Book, GpuId, Instant, Span};
use gpuledger_samples::Position;

use super::samples::KnownHashes;
use super::wanted::current_flag;
use crate::error::{Error, Result};
use crate::journal::Version;
use crate::storage::Storage;

/// Which moment to read. Each part defaults to what the other implies, and both to now.
#[derive(Debug, Clone, Copy, Default)]
pub struct AsOf {
    pub position: Option<Position>,
    pub time: Option<Instant>,
}

/// The ledger at one position. Later writes do not show in it.
///
/// Its book keeps what it reads from disk, and a clone starts with none of that. Work on many contracts stays small
/// in memory with a clone for each.
#[derive(Clone)]
pub struct Snapshot<'a> {
    pub position: Position,
    /// The present moment for whatever is worked out from it.
    pub time: Instant,
    pub book: Book,
    pub(super) storage: &'a Storage,
    /// The extents of samples that a previewed import would add.
    pub(crate) staged: Arc<HashMap<GpuId, Span>>,
    pub(super) shared: SharedWork,
    pub(super) is_wanted: Option<Arc<AtomicBool>>,
    pub(super) hashes: Option<Arc<KnownHashes>>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(storage: &'a Storage, position: Position, time: Instant, book: Book) -> Self {
        let book = book.under(storage.rules_at(position));
        Self {
            position,
            time,
            book,
            storage,
            staged: Arc::default(),
            shared: SharedWork::default(),
            is_wanted: current_flag(),
            hashes: None,
        }
    }

    /// A time later than `now` is read as `now`.
    pub(crate) fn take(storage: &'a Storage, as_of: AsOf, now: Instant) -> Result<Self> {
        let time = as_of.time.map(|time| time.min(now));
        let (position, time) = match (as_of.position, time) {
            (Some(asked), _) if !storage.reaches(asked) => {
                return Err(Error::NoSuchPosition { asked, latest: storage.history.position() });
            }
            (Some(position), Some(time)) => (position, time),
            (Some(position), None) => (position, storage.record_time(position, now)?),
            (None, Some(time)) => (storage.position_at(time, now)?, time),
            (None, None) => (storage.history.position(), now),
        };
        Ok(Self::new(storage, position, time, storage.history.book_at(position)))
    }

    /// A clone that hashes samples as it adds them up, so that a statement's evidence need not read them again.
    #[must_use]
    pub fn for_evidence(&self) -> Self {
        Self { hashes: Some(Arc::default()), ..self.clone() }
    }

    pub fn reconciler(&self) -> Reconciler<'_> {
        Reconciler::sharing(&self.book, self, self.time, self.shared.clone())
    }

    /// Every version of a fact, oldest first.
    pub fn versions(&self, name: &FactName) -> Result<Vec<Version>> {
        self.storage.history.contents().versions(name, self.position)
    }

    /// The current versions of `kind` whose names follow `after`, withdrawals too, in order of name.
    pub fn list(&self, kind: Kind, after: Option<&FactName>) -> impl Iterator<Item = Result<Version>> {
        self.storage.history.current_versions(kind, after, self.position)
    }

    /// The last position that had been recorded by `time`, up to this snapshot's.
    pub fn position_at(&self, time: Instant) -> Result<Position> {
        if time >= self.time {
            return Ok(self.position);
        }
        Ok(self.storage.position_at(time, gpuledger_api::clock::now())?.min(self.position))
    }

    /// The highest statement number that has been issued.
    pub fn last_number(&self) -> i64 {
        self.storage.history.last_number_at(self.position)
    }

    /// The numbers of the snapshot's statements above `number`, in order.
    pub fn numbers_after(&self, number: i64) -> impl Iterator<Item = i64> {
        let next = |number: &i64| self.storage.history.number_after(*number, self.position);
        std::iter::successors(Some(number), next).skip(1)
    }

    pub fn closed_statement(&self, number: i64) -> Result<Option<v1::Statement>> {
        self.storage.history.statement(number, self.position)
    }

    /// The numbers that restores lost, and that may have gone to a period that ended at `end`.
    pub fn lost_numbers_since(&self, end: Instant) -> Vec<v1::LostNumbers> {
        self.storage.history.admin_state(|admin| {
            let losses =
                admin.losses.iter().filter(|loss| loss.position <= self.position && end <= loss.time);
            losses.map(|loss| loss.numbers).collect()
        })
    }
}
