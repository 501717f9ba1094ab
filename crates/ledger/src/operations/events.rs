//! Stores events, and reads them back. They stay on disk: memory has only where each page is.

use gpuledger_api::store::entry::Body;
use gpuledger_api::store::{Entry, EventPage, Watch};
use gpuledger_api::v1;
use gpuledger_core::Instant;
use prost::Message;

use super::open::Ledger;
use crate::error::{Error, Result};
use crate::journal::{AdminRecord, OWN_ACTOR, Record};

const PAGE_LENGTH: usize = 100;

impl Ledger {
    /// A ledger of an earlier format is not upgraded merely by being served, and a held one announces nothing.
    /// Of several servers, only the leader does.
    pub fn may_store_events(&self) -> bool {
        self.storage.is_upgraded() && !self.is_held() && self.takes_writes()
    }

    /// Numbers `events`, and stores them in one write with `watch`. So each is there once, or is found again.
    pub fn store_events(&self, events: Vec<v1::Event>, mut watch: Watch, now: Instant) -> Result<()> {
        self.storage.correct_clock(now)?;
        let mut turn = self.storage.turn()?;
        let first = self.admin_state(|admin| admin.events.last_number) + 1;
        let mut numbered =
            events.into_iter().zip(first..).map(|(event, number)| v1::Event { number, ..event });

        let mut records = Vec::new();
        loop {
            let page = EventPage { events: numbered.by_ref().take(PAGE_LENGTH).collect() };
            let Some(last) = page.events.last() else { break };
            watch.page_ends.push(last.number);
            records.push(Record::Events(page.encode_to_vec()));
        }
        records.push(AdminRecord::Watch(watch).into());
        turn.commit(records, (OWN_ACTOR, now)).map(drop)
    }

    /// The next few events after `number`, in order. With none, there are no more.
    pub fn events_after(&self, number: i64) -> Result<Vec<v1::Event>> {
        let Some(index) = self.admin_state(|admin| admin.events.page_after(number)) else {
            return Ok(Vec::new());
        };
        let entry = self.entry(index)?.and_then(|bytes| Entry::decode(bytes.as_slice()).ok());
        let page = match entry.and_then(|entry| entry.body) {
            Some(Body::Events(page)) => EventPage::decode(page.as_slice()).ok(),
            _ => None,
        };
        let mut events =
            page.ok_or_else(|| Error::Check(format!("entry {index} is not a page of events")))?.events;
        events.retain(|event| event.number > number);
        Ok(events)
    }
}
