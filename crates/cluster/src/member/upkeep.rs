//! What a member does in the background, beside following or leading. None of it changes a figure.

use gpuledger_api::clock;
use gpuledger_ledger::Ledger;

use super::standing::Role;
use super::state::Member;
use crate::cache::Cache;
use crate::database::{Connection, Fit, Witness};
use crate::error::Result;
use crate::store::Mark;

/// What a leader has deleted of the shared log, and what it will.
#[derive(Default)]
pub(super) struct Trimming {
    /// The last sample log whose frames it has deleted. `None` before its first round.
    done_through: Option<i64>,
    /// A sealed log, and the number of a frame that came after its seal.
    waiting: Option<(i64, i64)>,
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

    /// Compares the marks of earlier leaders with the log, and reports any loss. A leader does that only once.
    pub(super) fn marks_show_loss(&self) -> Result<bool> {
        let mut marking = self.marking.lock();
        if marking.checked.is_some() && self.role() != Role::Following {
            return Ok(false);
        }
        marking.checked = None;
        let marks = self.store.marks_of_others(&self.id)?;

        // The head is read after the marks, or a mark could be ahead of it with nothing lost.
        let database = &mut Connection::new(&self.settings.database, &self.id);
        let head = database.head()?;
        let mut is_lost = false;
        for (_, Mark { place, witness }) in &marks {
            if database.fit(&head, *place)? == Fit::Lost {
                is_lost |= database.report_loss(*witness)?;
            }
        }
        marking.checked = (!is_lost).then(|| marks.into_iter().map(|(name, _)| name).collect());
        Ok(is_lost)
    }

    /// Marks where the log ends, and deletes the marks that this one replaces.
    pub(super) fn write_mark(&self, witness: Witness) -> Result<()> {
        let mut marking = self.marking.lock();
        let last_statement =
            witness.last_statement.max(marking.written.map_or(0, |mark| mark.witness.last_statement));
        let mark = Mark { place: self.cursor.lock().place, witness: Witness { last_statement, ..witness } };
        if marking.written != Some(mark) {
            self.store.write_mark(&self.id, mark)?;
            marking.written = Some(mark);
        }
        let replaced = marking.checked.as_mut().map(std::mem::take).unwrap_or_default();
        replaced.iter().try_for_each(|name| self.store.delete_mark(name))
    }

    /// Looks at the store and, on the leader, brings its mark there up to date.
    pub(super) fn tend_mark(&self, ledger: &Ledger) -> Result<()> {
        if self.probe_store().is_ok() && self.standing().leads() && !self.marks_show_loss()? {
            self.write_mark(self.witness(ledger))?;
        }
        Ok(())
    }

    /// Deletes sealed samples from the log, once every follower has them.
    pub(super) fn trim(&self, ledger: &Ledger, trimming: &mut Trimming) -> Result<()> {
        let sealed = ledger.last_sealed_log();
        if !self.standing().leads() || trimming.done_through == Some(sealed) {
            return Ok(());
        }
        let (last_log, number) =
            *trimming.waiting.get_or_insert_with(|| (sealed, self.cursor.lock().place.number));

        let mut bulk = self.bulk.lock();
        if bulk.applied_by_others(&self.id)?.is_some_and(|applied| applied < number) {
            return Ok(());
        }
        bulk.trim(&self.id, last_log)?;
        // With a beat, no commit of this server's is in doubt.
        let beat = self.cursor.lock().beat;
        beat.map_or(Ok(()), |beat| bulk.sweep_pieces(beat))?;
        *trimming = Trimming { done_through: Some(last_log), waiting: None };
        Ok(())
    }

    /// Fetches the segments that the cache lacks and, on the leader, takes a snapshot if one is due.
    pub(super) fn tend_files(&self, ledger: &Ledger, database: &mut Connection) -> Result<()> {
        if ledger.is_damaged() {
            Cache::mark_unsound(&self.settings.cache)?;
            self.restart("its cache is damaged");
        }
        if !self.standing().is_store_up {
            return Ok(());
        }
        if self.standing().leads() {
            self.store.take_snapshot(ledger, (database, &self.id), self.settings.snapshot_bytes)?;
        }
        let old = self.settings.cache_age_max.map(|age| clock::now() + -age);
        while self.role() != Role::Leaving && ledger.tend_cache(old)? {}
        Ok(())
    }
}
