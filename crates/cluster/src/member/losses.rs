//! Finds out from the store and the backups whether the log has lost writes, and leaves marks for others to do so.

use std::time::Duration;

use gpuledger_api::clock;
use gpuledger_backup::Backup;
use gpuledger_ledger::Ledger;

use super::standing::Role;
use super::state::Member;
use crate::database::{Fit, Witness};
use crate::error::{Error, Result};
use crate::store::Mark;

/// How long a call of the backups' target may take. A takeover waits for this.
const BACKUP_TIME: Duration = Duration::from_secs(2);

impl Member {
    pub(super) fn probe_store(&self) -> Result<()> {
        let probed = self.store.check_is_of(&self.ledger_id);
        if probed.is_ok() != self.standing().is_store_up {
            match &probed {
                Ok(()) => tracing::info!("the shared store is back"),
                Err(error) => tracing::error!("closes, seals and imports of samples wait: {error}"),
            }
            self.update(|standing| standing.is_store_up = probed.is_ok());
        }
        probed
    }

    /// Compares the other servers' marks with the log, and reports any loss.
    ///
    /// A leader goes on doing this. If PostgreSQL has two primaries, each has a leader, and only the store shows it.
    pub(super) fn marks_show_loss(&self) -> Result<bool> {
        let mut marking = self.marking.lock();
        marking.checked.clear();
        let (marks, has_own) = self.store.marks_of_others(&self.id)?;
        marking.written.take_if(|_| !has_own);
        if marks.is_empty() {
            return Ok(false);
        }

        // The head is read after the marks, or a mark could be ahead of it with nothing lost.
        let database = &mut self.cursor.lock().database;
        let head = database.head()?;
        let mut is_lost = false;
        for (_, Mark { place, witness }) in &marks {
            if database.fit(&head, *place)? == Fit::Lost {
                is_lost |= database.report_loss(*witness)?;
            }
        }
        if !is_lost && head.leader.is_some_and(|leader| leader.id == self.id) {
            marking.checked = marks.into_iter().map(|(name, _)| name).collect();
        }
        Ok(is_lost)
    }

    /// Marks where the log ends, and deletes the marks that this one replaces. It needs no database.
    pub(super) fn write_mark(&self, witness: Witness) -> Result<()> {
        let mut marking = self.marking.lock();
        let marked_statement = marking.written.map_or(0, |mark| mark.witness.last_statement);
        let witness = Witness { last_statement: witness.last_statement.max(marked_statement), ..witness };
        let mark = Mark { place: self.cursor.lock().place, witness };
        if marking.written != Some(mark) {
            self.store.write_mark(&self.id, mark)?;
            marking.written = Some(mark);
        }
        marking.checked.drain(..).try_for_each(|name| self.store.delete_mark(&name))
    }

    /// Looks at the store and, on the leader, brings its mark there up to date.
    pub(super) fn tend_marks(&self, ledger: &Ledger) -> Result<()> {
        if self.probe_store().is_err() || self.role() != Role::Leading {
            return Ok(());
        }
        // The mark matters most once PostgreSQL is away, since that is when it may have lost the last writes.
        let compared = if self.standing().leads() { self.marks_show_loss().map(drop) } else { Ok(()) };
        self.write_mark(self.witness(ledger)).and(compared)
    }

    /// Holds the ledger if its backups know of later statements, as when the database and the store were both set
    /// back. If a loss holds it already, lets its backups go on from the newest.
    pub(super) fn compare_with_backups(&self, ledger: &Ledger) -> Result<()> {
        let Some(bucket) = &self.settings.backups else { return Ok(()) };
        let unread = |error| Error::Away(format!("the newest backup cannot be read ({error})"));
        let Some(newest) = Backup::newest(&bucket.within(BACKUP_TIME)).map_err(unread)? else {
            return Ok(());
        };

        let known = newest.outline.last_statement_number;
        if !ledger.is_held() && known > ledger.last_issued_number() {
            tracing::error!(
                "the backups reach statement {known} and the shared log does not, so the ledger is held"
            );
            ledger.hold_after_loss(known, clock::now())?;
        }
        if !newest.outline.held {
            ledger.supersede_backup((newest.sha256, known), clock::now())?;
        }
        Ok(())
    }
}
