//! Whether the clock can be believed when it says that a period is over.

use gpuledger_core::{DAY, Instant, Millis};

use super::open::Ledger;
use crate::error::Result;
use crate::journal::AdminRecord;

/// A longer time with no write at all is more likely a jump of the clock than a pause.
const PAUSE_MAX: Millis = 180 * DAY;

impl Ledger {
    /// What in the ledger speaks against the clock's saying, at `now`, that `end` has passed.
    pub fn clock_doubt(&self, end: Instant, now: Instant) -> Result<Option<String>> {
        let storage = &self.storage;
        if storage.is_ahead_of(now) {
            return Ok(Some(format!("the ledger has writes up to {}", storage.history.latest().recorded)));
        }

        let before = storage.position_at(end, now)?;
        if before == 0 || self.admin_state(|admin| admin.clock_confirmed > before) {
            return Ok(None);
        }
        let pause_start = storage.record_time(before, now)?;
        let pause_end = if before < self.position() { storage.record_time(before + 1, now)? } else { now };
        let is_jump = pause_end - pause_start > PAUSE_MAX;
        Ok(is_jump.then(|| format!("the ledger has no write between {pause_start} and {pause_end}")))
    }

    /// Records that the clock is right, so that the ledger's past gives no more cause for doubt.
    pub fn confirm_clock(&self, author: (&str, Instant)) -> Result<()> {
        let (_, now) = author;
        self.storage.set_back(now, true)?;
        self.write_admin(author, |_| Ok(Some(AdminRecord::ClockConfirmed)))
    }
}
