//! What one round of the search has found, until it is stored.

use gpuledger_api::fields::{stamp, text_of};
use gpuledger_api::store::{self, Watch};
use gpuledger_api::v1;
use gpuledger_core::reconcile::watch::{Happening, Marks};
use gpuledger_core::{Currency, Instant};
use gpuledger_ledger::{Ledger, Position};

use crate::failure::Answer;

pub(crate) struct Found {
    time: Instant,
    events: Vec<v1::Event>,
    watch: Watch,
}

impl Found {
    pub(super) fn up_to(position: Position, time: Instant) -> Self {
        Self {
            time,
            events: Vec::new(),
            watch: Watch { position, time_ms: time.millis(), ..Watch::default() },
        }
    }

    /// Adds the event, and lends it so that the fields of its own kind can be set.
    pub(super) fn add(&mut self, happening: Happening) -> &mut v1::Event {
        let Happening { kind, contract, affected, subject, period, amount, message } = happening;
        let currency = amount.map(|(unit, _)| unit).filter(|unit| *unit != Currency::GPU_HOURS);
        self.events.push_mut(v1::Event {
            id: format!("evt_{:032x}", rand::random::<u128>()),
            kind: kind.to_string(),
            time: stamp(self.time),
            message,
            contract: text_of(contract.as_ref()),
            affected_contracts: affected.iter().map(ToString::to_string).collect(),
            subject,
            period: text_of(period.as_ref()),
            amount: amount.map(|(unit, amount)| unit.print(amount)),
            currency_code: text_of(currency.as_ref()),
            ..Default::default()
        })
    }

    pub(super) fn set_marks(&mut self, subject: String, details: Marks) {
        self.watch.marks.insert(subject, store::Marks { details });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.watch.marks.is_empty()
    }

    /// With nothing found, nothing is written: a search from the last write would find nothing up to here either.
    pub(crate) fn store(self, ledger: &Ledger) -> Answer<()> {
        if !self.is_empty() {
            ledger.store_events(self.events, self.watch, gpuledger_api::clock::now())?;
        }
        Ok(())
    }
}
