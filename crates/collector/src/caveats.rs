//! Caveats about what the collector saw and could not record or bill. Each cause goes to the ledger
//! once a day, so that it outlives this process and shows in the audit.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{DAY, Instant};

/// The most caveats that the server takes in one batch. The others wait for the next.
const PER_BATCH_MAX: usize = 100;
const WAITING_MAX: usize = 1000;
const SPOOLED_MAX: usize = 10_000;

/// A caveat that has no time yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Note {
    pub(crate) kind: CaveatKind,
    pub(crate) topic: &'static str,
    /// Tells the note apart from the others of its topic, on any node.
    pub(crate) key: String,
    pub(crate) account: String,
    pub(crate) message: String,
}

impl Note {
    pub(crate) fn left_out(topic: &'static str, key: String, message: String) -> Self {
        Self { kind: CaveatKind::LeftOut, topic, key, account: String::new(), message }
    }
}

/// A note's topic and key.
type Cause = (&'static str, String);

struct Waiting {
    note: Note,
    /// The time of the first report that tried to carry the note.
    first_try: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Caveats {
    waiting: BTreeMap<Cause, Waiting>,
    /// The causes that have reached the spool during `day`.
    spooled: BTreeSet<Cause>,
    day: i64,
}

impl Caveats {
    pub(crate) fn note(&mut self, note: Note) {
        let cause = (note.topic, note.key.clone());
        if !self.spooled.contains(&cause) && self.waiting.len() < WAITING_MAX {
            self.waiting.entry(cause).or_insert(Waiting { note, first_try: None });
        }
    }

    /// The caveats for the report that begins at `time`. They are returned again until `confirm` is called.
    pub(crate) fn due(&mut self, time: Instant) -> Vec<Caveat> {
        let day = time.millis() / DAY;
        if self.day != day || self.spooled.len() >= SPOOLED_MAX {
            self.spooled.clear();
        }
        self.day = day;

        let tried_count = self.waiting.values().filter(|waiting| waiting.first_try.is_some()).count();
        let mut room = PER_BATCH_MAX.saturating_sub(tried_count);
        let mut due = Vec::new();
        for Waiting { note, first_try } in self.waiting.values_mut() {
            if first_try.is_none() {
                if room == 0 {
                    continue;
                }
                room -= 1;
            }
            let since = *first_try.get_or_insert(time);
            let caveat = Caveat::daily(note.kind, note.topic, &note.key, since, note.message.clone());
            due.push(Caveat { account: note.account.clone(), ..caveat });
        }
        due
    }

    /// Records that the caveats which `due` returned are in the spool.
    pub(crate) fn confirm(&mut self) {
        let stored = self.waiting.extract_if(.., |_, waiting| waiting.first_try.is_some());
        self.spooled.extend(stored.map(|(cause, _)| cause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_said_once_a_day_and_again_if_its_batch_was_lost() {
        let mut caveats = Caveats::default();
        let mut report = |time: i64, is_stored: bool| {
            for key in 0..150 {
                caveats.note(Note::left_out("t", key.to_string(), String::new()));
            }
            let count = caveats.due(Instant::EPOCH + time).len();
            if is_stored {
                caveats.confirm();
            }
            count
        };
        let reports = [(0, false), (1, true), (2, true), (3, true), (DAY, true), (DAY + 1, true)];
        assert_eq!(reports.map(|(time, is_stored)| report(time, is_stored)), [100, 100, 50, 0, 0, 100]);
    }
}
