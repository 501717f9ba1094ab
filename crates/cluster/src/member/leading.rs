//! A leader commits frames, and shows by its beat that it is alive.
//!
//! PostgreSQL alone decides whether a commit counts. The lease only lets a leader answer reads without asking.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpuledger_api::clock;
use gpuledger_ledger::{Error as LedgerError, FrameHeading, Ledger, SharedLog};

use super::standing::Role;
use super::state::Member;
use crate::database::{NewFrame, Place, Witness};
use crate::error::{Error, Result};

/// No other server takes over for this long after a beat began.
pub(super) const LEASE: Duration = Duration::from_secs(5);

impl Member {
    /// Renews the lease. After a commit that failed, this is also what shows whether that was stored.
    pub(super) fn beat(&self, ledger: &Ledger) -> Result<()> {
        let mut cursor = self.cursor.lock();
        let began = Instant::now();
        let place = cursor.place;
        cursor.beat = None;
        cursor.beat = cursor.database.lead((&self.id, place), None, ledger.is_reserving())?;
        if cursor.beat.is_some() {
            self.note_current(began + LEASE);
        }

        if self.fitting_head(&mut cursor, ledger)?.is_some() && cursor.beat.is_none() {
            self.restart("another server has taken over, or a write that seemed to fail was stored");
        }
        Ok(())
    }

    /// Makes the writes that come before any caller's.
    pub(super) fn finish_takeover(&self, ledger: &Ledger) -> Result<()> {
        ledger.follow_reservation(None);
        let head = self.cursor.lock().database.head()?;
        if !head.is_loss_recorded {
            ledger.hold_after_loss(head.lost_statement, clock::now())?;
            self.cursor.lock().database.note_loss_recorded(&self.id)?;
        }
        if let Err(error) = self.compare_with_backups(ledger) {
            tracing::warn!("this server leads without knowing how far the backups reach: {error}");
        }

        // A follower cannot make the first key when one is first wanted.
        if ledger.keys().is_empty()
            && !ledger.is_held()
            && let Err(error) = ledger.signing_key(clock::now())
        {
            tracing::error!("the first signing key cannot be made: {error}");
        }
        self.update(|standing| standing.role = Role::Leading);
        tracing::info!(position = ledger.position(), "this server leads");
        Ok(())
    }

    fn commit_frame(&self, frame: &NewFrame) -> Result<()> {
        let displaced = || Error::Away("this server no longer leads".to_owned());
        // The lock is kept until the commit, so that the pieces are not swept as having no frame.
        let _bulk = if frame.pieces().len() > 0 {
            let mut bulk = self.bulk.lock();
            let beat = self.cursor.lock().beat.ok_or_else(displaced)?;
            bulk.store_pieces(frame, beat)?;
            Some(bulk)
        } else {
            None
        };

        let mut cursor = self.cursor.lock();
        let last = cursor.place;
        // Unless the commit is known to have been stored, no other follows before a beat.
        let beat = cursor.beat.take().filter(|_| self.role() != Role::Leaving).ok_or_else(displaced)?;
        let committed = cursor.database.commit((&self.id, last), beat, frame);
        let beat = committed.and_then(|beat| beat.ok_or_else(displaced)).inspect_err(|error| {
            self.note_problem(error);
            self.wake();
        })?;
        cursor.beat = Some(beat);
        self.advance(&mut cursor, Place { number: last.number + 1, nonce: frame.nonce });
        Ok(())
    }
}

impl SharedLog for Member {
    fn check_leading(&self) -> gpuledger_ledger::Result<()> {
        let standing = self.standing();
        if standing.holds_lease() {
            return Ok(());
        }
        let cause = standing.problem.as_deref().unwrap_or("this server does not lead");
        Err(LedgerError::Away(format!("{cause}; nothing was stored, so try again")))
    }

    fn commit(&self, heading: FrameHeading, payload: &[u8]) -> gpuledger_ledger::Result<()> {
        self.check_leading()?;
        self.commit_frame(&NewFrame::new(heading, payload)).map_err(|error| {
            LedgerError::Away(format!("{error}; the write may or may not be stored, and is safe to repeat"))
        })
    }

    fn abandon_cache(&self, cause: &LedgerError) {
        self.restart(&format!("its cache cannot take a write ({cause})"));
    }

    fn check_store(&self) -> gpuledger_ledger::Result<()> {
        let away = |cause: &dyn std::fmt::Display| {
            LedgerError::Away(format!("{cause}; nothing was stored, so try again"))
        };
        match self.probe_store().and_then(|()| self.marks_show_loss()) {
            Ok(false) => Ok(()),
            Ok(true) => Err(away(&"PostgreSQL has lost writes")),
            Err(error) => Err(away(&error)),
        }
    }

    fn note_statements(&self, last_number: i64) {
        let witness =
            Witness { loss_count: self.loss_count.load(Ordering::Relaxed), last_statement: last_number };
        if let Err(error) = self.write_mark(witness) {
            tracing::warn!("the store does not know of statement {last_number} yet: {error}");
        }
    }
}
