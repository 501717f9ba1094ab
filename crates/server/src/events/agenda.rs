//! Which contract to look at next. Each is in it once at most, which bounds it.

use std::collections::{BTreeSet, HashMap};

use gpuledger_core::reconcile::watch::Look;
use gpuledger_core::{ContractId, Instant, Millis, SECOND};

/// After a look, a contract is left alone for this many times as long as the look took.
const REST_FACTOR: i64 = 4;
/// The looks that nothing calls for take about one part in this many of a core.
const SWEEP_FACTOR: i64 = 50;
const SWEEP_INTERVAL_MIN: Millis = 2 * SECOND;
const MICROS_PER_MILLI: i64 = 1000;

#[derive(Default)]
struct Entry {
    due: Option<Instant>,
    rests_until: Instant,
    /// If charges accrue, the microseconds that a look takes.
    sweep_cost: i64,
}

#[derive(Default)]
pub(super) struct Agenda {
    entries: HashMap<ContractId, Entry>,
    by_time: BTreeSet<(Instant, ContractId)>,
    /// Contracts that may have changed, though nothing says so. They wait for those that are due.
    unsure: BTreeSet<ContractId>,
    /// The sum of the entries' `sweep_cost`.
    sweep_cost: i64,
}

impl Agenda {
    pub(super) fn look_by(&mut self, id: &ContractId, time: Instant) {
        let entry = self.entries.entry(id.clone()).or_default();
        let time = time.max(entry.rests_until);
        if entry.due.is_some_and(|due| due <= time) {
            return;
        }
        if let Some(later) = entry.due.replace(time) {
            self.by_time.remove(&(later, id.clone()));
        }
        self.by_time.insert((time, id.clone()));
    }

    pub(super) fn look_when_free<'a>(&mut self, ids: impl Iterator<Item = &'a ContractId>) {
        self.unsure.extend(ids.cloned());
    }

    pub(super) fn has_work(&self, now: Instant) -> bool {
        !self.unsure.is_empty() || self.by_time.first().is_some_and(|(due, _)| *due <= now)
    }

    /// Takes the next contract off the agenda.
    pub(super) fn take(&mut self, now: Instant) -> Option<ContractId> {
        let due = self.by_time.first().filter(|(due, _)| *due <= now);
        let id = due.map(|(_, id)| id).or(self.unsure.first())?.clone();
        self.unsure.remove(&id);
        let entry = self.entries.remove(&id).unwrap_or_default();
        self.sweep_cost -= entry.sweep_cost;
        if let Some(due) = entry.due {
            self.by_time.remove(&(due, id.clone()));
        }
        Some(id)
    }

    /// Puts a contract back after a `look` at `now`, which took `micros`.
    pub(super) fn put_back(&mut self, id: &ContractId, look: &Look, now: Instant, micros: i64) {
        let rest = micros * REST_FACTOR / MICROS_PER_MILLI;
        if look.next_time.is_none() && !look.is_accruing && rest < SECOND {
            return;
        }
        let sweep_cost = if look.is_accruing { micros } else { 0 };
        self.sweep_cost += sweep_cost;
        self.entries.insert(id.clone(), Entry { due: None, rests_until: now + rest, sweep_cost });

        let interval = (self.sweep_cost * SWEEP_FACTOR / MICROS_PER_MILLI).max(SWEEP_INTERVAL_MIN);
        for time in look.next_time.into_iter().chain(look.is_accruing.then_some(now + interval)) {
            self.look_by(id, time);
        }
    }
}
