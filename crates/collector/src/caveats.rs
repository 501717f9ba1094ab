//! What the collector saw and could not account for. It goes to the ledger, once a day for each
//! cause, so that it outlives this process and shows in the audit.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{DAY, Instant};

/// What the server takes in one batch. The others wait for the next.
const PER_BATCH_MAX: usize = 100;
const WAITING_MAX: usize = 1000;
const SAID_MAX: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Note {
    pub(crate) kind: CaveatKind,
    pub(crate) topic: &'static str,
    /// Tells it apart from the others of its topic, on any node.
    pub(crate) key: String,
    pub(crate) account: String,
    pub(crate) message: String,
}

impl Note {
    pub(crate) fn left_out(topic: &'static str, key: String, message: String) -> Self {
        Self { kind: CaveatKind::LeftOut, topic, key, account: String::new(), message }
    }
}

type Cause = (&'static str, String);

#[derive(Default)]
pub(crate) struct Caveats {
    /// Each with the time of the first report that tried to carry it.
    waiting: BTreeMap<Cause, (Note, Option<Instant>)>,
    said: BTreeSet<Cause>,
    day: i64,
}

impl Caveats {
    pub(crate) fn note(&mut self, note: Note) {
        let cause = (note.topic, note.key.clone());
        if !self.said.contains(&cause) && self.waiting.len() < WAITING_MAX {
            self.waiting.entry(cause).or_insert((note, None));
        }
    }

    /// For the report that begins at `time`. They are given again until `confirm` is called.
    pub(crate) fn due(&mut self, time: Instant) -> Vec<Caveat> {
        let day = time.millis() / DAY;
        if std::mem::replace(&mut self.day, day) != day || self.said.len() >= SAID_MAX {
            self.said.clear();
        }
        let caveat = |(note, since): &mut (Note, Option<Instant>)| Caveat {
            account: note.account.clone(),
            ..Caveat::daily(
                note.kind,
                note.topic,
                &note.key,
                *since.get_or_insert(time),
                note.message.clone(),
            )
        };
        let given = self.waiting.values().filter(|(_, since)| since.is_some()).count();
        let mut room = PER_BATCH_MAX.saturating_sub(given);
        let mut fits = || room.checked_sub(1).inspect(|left| room = *left).is_some();
        self.waiting.values_mut().filter(|(_, since)| since.is_some() || fits()).map(caveat).collect()
    }

    /// Those that `due` gave are in the spool.
    pub(crate) fn confirm(&mut self) {
        let stored = self.waiting.extract_if(.., |_, (_, since)| since.is_some());
        self.said.extend(stored.map(|(cause, _)| cause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_said_once_a_day_and_again_if_its_batch_was_lost() {
        let mut caveats = Caveats::default();
        let mut report = |time: i64, is_stored: bool| {
            (0..150).for_each(|key| caveats.note(Note::left_out("t", key.to_string(), String::new())));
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
