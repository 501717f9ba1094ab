//! The search for events, a round at a time. All that it holds can be worked out again from the ledger, so after
//! any failure it is dropped and a new one begins.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant as Moment};

use gpuledger_core::facts::{Fact, FactName, Kind};
use gpuledger_core::reconcile::watch::{DATED_KINDS, Look, turning_points};
use gpuledger_core::{ContractId, Instant, Millis, Reach, SECOND};
use gpuledger_ledger::{Ledger, Position, Snapshot};

use super::agenda::Agenda;
use super::found::Found;
use super::sources::{find_approvals, find_disputes, find_silences, find_statements};
use crate::failure::Answer;
use crate::ingest::{Collectors, SILENCE_MAX};
use crate::lookup::{Invoiced, snapshot};

/// A round stops looking at contracts after this long, so that what it has found is not kept waiting.
const ROUND_TIME: Duration = Duration::from_millis(250);
/// The search for silent collectors goes through the whole fleet, so it is made only this often.
const SILENCE_INTERVAL: Millis = 3 * SECOND;

/// What the search reads.
pub(crate) struct Sources<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) collectors: &'a Collectors,
    pub(crate) invoiced: &'a Invoiced,
}

pub(crate) struct Watcher {
    /// The moment of the last round.
    position: Position,
    time: Instant,
    /// The instants after `time` at which a fact may have an event, with its name.
    timeline: BTreeSet<(Instant, FactName)>,
    agenda: Agenda,
    started: Instant,
    last_search_for_silence: Instant,
}

impl Watcher {
    /// Goes on from the last events that were stored.
    pub(crate) fn resume(ledger: &Ledger) -> Answer<Self> {
        let (position, time) = ledger.admin_state(|admin| (admin.events.position, admin.events.time));
        let present = snapshot(ledger, None)?;
        let mut watcher = Self {
            position,
            time: time.min(present.time),
            timeline: BTreeSet::new(),
            agenda: Agenda::default(),
            started: present.time,
            last_search_for_silence: Instant::EPOCH,
        };
        for recorded in DATED_KINDS.into_iter().flat_map(|kind| present.book.of_kind(kind)) {
            watcher.note_turning_points(&recorded.name, &recorded.fact);
        }
        watcher.agenda.look_when_free(present.book.contracts().map(|contract| &contract.id));
        Ok(watcher)
    }

    /// Whether the last round left contracts that need a look.
    pub(crate) fn is_behind(&self) -> bool {
        self.agenda.has_work(self.time)
    }

    /// Whether every contract has had a look since the search began.
    pub(crate) fn has_seen_all(&self) -> bool {
        !self.agenda.has_work(self.started)
    }

    /// What it finds must be stored before the next round.
    pub(crate) fn round(&mut self, sources: &Sources) -> Answer<Found> {
        let ledger = sources.ledger;
        let present = snapshot(ledger, None)?;
        if present.time < self.time {
            // The clock was set back, so the times on the agenda mean nothing.
            *self = Self::resume(ledger)?;
        }

        let mut found = Found::up_to(present.position, present.time);
        find_statements(ledger, &present, self.position, &mut found)?;
        find_approvals(ledger, &present, self.position, &mut found);
        let claims = find_disputes(ledger, &present, self.position, &mut found)?;
        self.search_facts(&present, &claims, &mut found)?;
        if (present.time - self.last_search_for_silence).abs() >= SILENCE_INTERVAL {
            self.last_search_for_silence = present.time;
            let has_listened = present.time - self.started > SILENCE_MAX;
            find_silences(ledger, &present, sources.collectors, has_listened, &mut found);
        }

        let began = Moment::now();
        let mut looked_at = Vec::new();
        while began.elapsed() < ROUND_TIME
            && let Some(id) = self.agenda.take(present.time)
        {
            let look_began = Moment::now();
            let look = look_at(&id, sources, &present, &mut found);
            looked_at.push((id, look?, look_began.elapsed()));
        }
        for (id, look, cost) in looked_at {
            self.agenda.put_back(&id, &look, present.time, cost.as_micros() as i64);
        }
        Ok(found)
    }

    fn note_turning_points(&mut self, name: &FactName, fact: &Fact) {
        let to_come = turning_points(fact).into_iter().filter(|point| *point > self.time);
        self.timeline.extend(to_come.map(|point| (point, name.clone())));
    }

    /// Finds the events of the facts that were written since the last round, or whose time has come. Puts the
    /// contracts that they may concern on the agenda. The facts that are `announced` have had their events.
    fn search_facts(
        &mut self,
        present: &Snapshot,
        announced: &BTreeSet<FactName>,
        found: &mut Found,
    ) -> Answer<()> {
        let book = &present.book;
        let changes = book.changes_after(self.position);
        let mut as_they_were: BTreeMap<FactName, Option<&Fact>> = BTreeMap::new();
        for (name, (old, new)) in changes {
            if DATED_KINDS.iter().chain([&Kind::Claim]).any(|kind| name.is(*kind)) {
                as_they_were.insert(name.clone(), old);
                new.into_iter().for_each(|fact| self.note_turning_points(name, fact));
            }
        }
        while self.timeline.first().is_some_and(|(point, _)| *point <= present.time)
            && let Some((_, name)) = self.timeline.pop_first()
        {
            let unchanged = book.get(&name);
            as_they_were.entry(name).or_insert(unchanged);
        }

        let Reach { mut contracts, may_be_anyone } = book.reach_after(self.position);
        let reconciler = present.reconciler();
        for (name, old) in as_they_were.into_iter().filter(|(name, _)| !announced.contains(name)) {
            for happening in reconciler.happenings_of(&name, old, self.time)? {
                contracts.extend(happening.contract.iter().chain(&happening.affected).cloned());
                found.add(happening);
            }
        }

        for id in contracts.iter().filter(|id| book.billed_contract(id).is_some()) {
            self.agenda.look_by(id, present.time);
        }
        if may_be_anyone {
            self.agenda.look_when_free(book.contracts().map(|contract| &contract.id));
        }
        self.position = present.position;
        self.time = present.time;
        Ok(())
    }
}

fn look_at(id: &ContractId, sources: &Sources, present: &Snapshot, found: &mut Found) -> Answer<Look> {
    let subject = FactName::of_contract(id).to_string();
    let marks =
        sources.ledger.admin_state(|admin| admin.events.marks.get(&subject).cloned()).unwrap_or_default();
    // With a copy, the history that is read leaves memory again.
    let own = present.clone();
    let mut look = match own.book.contract(id) {
        Some(contract) => {
            own.reconciler().look_at(contract, || sources.invoiced.of(&own.book, id), &marks)?
        }
        None => Look::default(),
    };
    for happening in std::mem::take(&mut look.happenings) {
        found.add(happening);
    }
    if look.marks != marks {
        found.set_marks(subject, std::mem::take(&mut look.marks));
    }
    Ok(look)
}
