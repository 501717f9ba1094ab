//! Refuses to close a period on the word of a clock that may be fast.

use std::collections::BTreeSet;
use std::time::Instant as Moment;

use gpuledger_api::{clock, v1};
use gpuledger_core::{HOUR, Instant, Millis, Period};
use gpuledger_ledger::{Ledger, Snapshot};
use parking_lot::Mutex;

use crate::failure::{Answer, Failure};
use crate::lookup::contract;

/// A smaller step is taken for an ordinary correction of the clock.
const STEP_MAX: Millis = HOUR;

/// Compares the clock with one that is never set.
pub(crate) struct ClockWatch {
    /// What both said when the server started, or when someone last vouched for the clock.
    start: Mutex<(Instant, Moment)>,
}

impl Default for ClockWatch {
    fn default() -> Self {
        Self { start: Mutex::new((clock::now(), Moment::now())) }
    }
}

impl ClockWatch {
    /// Takes the clock as right, and records who said so.
    pub(crate) fn trust(&self, ledger: &Ledger, actor: &str) -> Answer<()> {
        ledger.confirm_clock((actor, clock::now()))?;
        *self.start.lock() = (clock::now(), Moment::now());
        Ok(())
    }

    /// Fails if a period that `response` closes may not be over. `collectors_time` is what most collectors' clocks say.
    pub(crate) fn check(
        &self,
        ledger: &Ledger,
        snapshot: &Snapshot,
        (period, response): (Period, &v1::ClosePeriodResponse),
        collectors_time: Option<Instant>,
    ) -> Answer<()> {
        let mut ends = BTreeSet::new();
        for result in response.results.iter().filter(|result| result.outcome() == v1::CloseOutcome::Closed) {
            ends.insert(contract(snapshot, &result.contract)?.period_span(period).end);
        }

        let now = snapshot.time;
        let witnesses = [
            ("by the time that has passed since the server started", Some(self.unset_time())),
            ("by most collectors' clocks", collectors_time),
        ];
        for end in ends {
            let objection = witnesses.iter().find_map(|(witness, time)| {
                time.filter(|time| *time < end && now - *time > STEP_MAX)
                    .map(|time| format!("{witness} it is {time}"))
            });
            if let Some(evidence) = objection.or(ledger.clock_doubt(end, now)?) {
                return Err(Failure::ClockInDoubt { now, evidence });
            }
        }
        Ok(())
    }

    /// What the clock would say if it had not been set since the start.
    fn unset_time(&self) -> Instant {
        let (time, moment) = *self.start.lock();
        time + moment.elapsed().as_millis() as Millis
    }
}
