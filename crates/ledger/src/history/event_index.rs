//! Where the events are in the journal, and how far the search for more has got.

use std::collections::BTreeMap;

use gpuledger_api::store::Watch;
use gpuledger_core::Instant;
use gpuledger_core::reconcile::watch::Marks;
use gpuledger_samples::{Position, Tick};

#[derive(Debug, Default)]
pub struct EventIndex {
    /// The events of statements, approvals and facts are stored up to this position and time.
    pub position: Position,
    pub time: Instant,
    /// By contract or node. None is empty.
    pub marks: BTreeMap<String, Marks>,
    /// No event has a higher number, and the next will.
    pub last_number: i64,
    /// For each webhook's endpoint, the number up to which it needs no event.
    pub delivered: BTreeMap<String, i64>,
    /// For each page of events, in order: the number of its last, and its entry.
    pages: Vec<(i64, u64)>,
}

impl EventIndex {
    /// `entry` is that of `watch`, which its pages come just before.
    pub(super) fn apply(&mut self, watch: Watch, entry: u64) {
        self.position = watch.position;
        self.time = Instant::EPOCH + watch.time_ms;
        self.last_number = watch.page_ends.last().copied().unwrap_or(self.last_number);
        let first_entry = entry.saturating_sub(watch.page_ends.len() as u64);
        self.pages.extend(watch.page_ends.into_iter().zip(first_entry..));
        for (subject, marks) in watch.marks {
            if marks.details.is_empty() {
                self.marks.remove(&subject);
            } else {
                self.marks.insert(subject, marks.details);
            }
        }
    }

    /// What a ledger held before it could store events is no news.
    pub(super) fn begin_after(&mut self, upgrade: Tick) {
        if self.pages.is_empty() {
            self.position = upgrade.position;
            self.time = upgrade.recorded;
        }
    }

    /// Nobody knows how many events a restore lost. The time in milliseconds is above any number that they had.
    pub(super) fn pass_lost_numbers(&mut self, restored: Instant) {
        self.last_number = self.last_number.max(restored.millis());
    }

    /// The entry of the first page that has an event after `number`.
    pub(crate) fn page_after(&self, number: i64) -> Option<u64> {
        self.pages.get(self.pages.partition_point(|(last, _)| *last <= number)).map(|(_, entry)| *entry)
    }
}
