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

/// What the other servers' marks show.
#[derive(Default)]
struct Comparison {
    is_lost: bool,
    /// The names of the marks that say no more than this leader's own does.
    replaced: Vec<String>,
}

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
    pub(super) fn marks_show_loss(&self) -> Result<bool> {
        Ok(self.compare_marks()?.is_lost)
    }

    fn compare_marks(&self) -> Result<Comparison> {
        let mut own_mark = self.own_mark.lock();
        let (marks, has_own) = self.store.marks_of_others(&self.id)?;
        own_mark.take_if(|_| !has_own);
        drop(own_mark);

        let mut comparison = Comparison::default();
        if marks.is_empty() {
            return Ok(comparison);
        }

        // The head is read after the marks, or a mark could be ahead of it with nothing lost.
        let database = &mut self.cursor.lock().database;
        let head = database.head()?;
        for (_, Mark { place, witness }) in &marks {
            if database.fit(&head, *place)? == Fit::Lost {
                comparison.is_lost |= database.report_loss(*witness)?;
            }
        }
        if !comparison.is_lost && head.leader.is_some_and(|leader| leader.id == self.id) {
            comparison.replaced = marks.into_iter().map(|(name, _)| name).collect();
        }
        Ok(comparison)
    }

    /// Marks where the log ends.
    ///
    /// It waits for nothing that waits for PostgreSQL. The mark matters most once that is away, since that is when it
    /// may have lost the last writes.
    pub(super) fn write_mark(&self, witness: Witness) -> Result<()> {
        let mut own_mark = self.own_mark.lock();
        let marked_statement = own_mark.map_or(0, |mark| mark.witness.last_statement);
        let witness = Witness { last_statement: witness.last_statement.max(marked_statement), ..witness };
        let mark = Mark { place: *self.place_to_mark.lock(), witness };
        if *own_mark != Some(mark) {
            self.store.write_mark(&self.id, mark)?;
            *own_mark = Some(mark);
        }
        Ok(())
    }

    /// Looks at the store and, on the leader, brings its mark there up to date.
    pub(super) fn tend_own_mark(&self, ledger: &Ledger) -> Result<()> {
        if self.probe_store().is_err() || self.role() != Role::Leading {
            return Ok(());
        }
        self.write_mark(self.witness(ledger))
    }

    /// On the leader, compares the other servers' marks with the log, and deletes those that its own replaces.
    ///
    /// A leader goes on doing this. If PostgreSQL has two primaries, each has a leader, and only the store shows it.
    pub(super) fn tend_other_marks(&self, ledger: &Ledger) -> Result<()> {
        if !self.standing().leads() || !self.standing().is_store_up {
            return Ok(());
        }
        let replaced = self.compare_marks()?.replaced;
        if replaced.is_empty() {
            return Ok(());
        }

        // Its own mark must say all that they do before they go.
        self.write_mark(self.witness(ledger))?;
        replaced.iter().try_for_each(|name| self.store.delete_mark(name))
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;

    use gpuledger_bucket::{Bucket, Target};

    use super::*;
    use crate::database::{DatabaseAddress, Place};
    use crate::member::Settings;

    #[test]
    fn the_mark_is_written_while_a_statement_waits_for_the_database() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings {
            database: DatabaseAddress::parse("postgres://u@127.0.0.1:1/unused").unwrap(),
            store: Bucket::create(&Target::Folder(folder.path().join("store"))).unwrap(),
            keys: folder.path().join("keys"),
            cache: folder.path().join("cache"),
            backups: None,
            cache_age_max: None,
            snapshot_bytes: 1,
        };
        let member = Member::new(&settings, "ledger");
        let place = Place { number: 7, nonce: 9 };
        let witness = Witness { loss_count: 0, last_statement: 3 };

        std::thread::scope(|scope| {
            // A commit or a beat holds the cursor until PostgreSQL answers.
            let mut cursor = member.cursor.lock();
            member.advance(&mut cursor, place);
            let (done, outcome) = sync_channel(1);
            let member = &member;
            scope.spawn(move || done.send(member.write_mark(witness)));
            outcome.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
        });
        let (marks, _) = member.store.marks_of_others("another").unwrap();
        assert_eq!(marks, [(format!("marks/{}", member.id), Mark { place, witness })]);
    }
}
