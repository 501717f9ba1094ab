//! A restored ledger may lack statements that were issued. So it signs nothing until someone has said how
//! far their numbers went, and then goes on after them with a new key.

use gpuledger_api::store::Restored;
use gpuledger_api::v1;
use gpuledger_core::Instant;

use super::open::Ledger;
use crate::error::{Error, Result};
use crate::history::AdminState;
use crate::journal::{AdminRecord, OWN_ACTOR, Record};

/// A bound on statement numbers: far more than are ever issued, and far from where they would overflow.
const NUMBER_MAX: i64 = 1 << 40;
/// The backup's number in the record of a hold that follows from a loss, and not from a restore.
const NO_BACKUP: i64 = 0;

fn loss_record(admin: &AdminState, last_number: i64, superseded_manifest_sha256: Vec<u8>) -> AdminRecord {
    let earlier = admin.restored.as_ref().map_or(0, |restored| restored.last_statement_number);
    let last_statement_number = last_number.max(earlier);
    AdminRecord::Restored(Restored {
        backup_number: NO_BACKUP,
        superseded_manifest_sha256,
        last_statement_number,
    })
}

impl Ledger {
    /// Whether the ledger was restored and has not been resumed since.
    pub fn is_held(&self) -> bool {
        self.admin_state(|admin| admin.is_held)
    }

    /// Fails if the ledger is held, and says why.
    pub fn check_not_held(&self) -> Result<()> {
        self.admin_state(|admin| match &admin.restored {
            _ if !admin.is_held => Ok(()),
            Some(Restored { backup_number: NO_BACKUP, .. }) => Err(Error::HeldAfterLoss),
            _ => Err(Error::Held),
        })
    }

    /// Holds the ledger as after a restore, since its shared log has lost writes. Statements are known to have
    /// reached `last_number`.
    pub fn hold_after_loss(&self, last_number: i64, now: Instant) -> Result<()> {
        self.write_admin((OWN_ACTOR, now), |admin| Ok(Some(loss_record(admin, last_number, Vec::new()))))
    }

    /// If a loss holds the ledger, lets its backups go on from the manifest with this hash, whose statements reach
    /// `last_number`.
    pub fn supersede_backup(&self, (sha256, last_number): (Vec<u8>, i64), now: Instant) -> Result<()> {
        let is_due = |admin: &AdminState| {
            let is_other = |held: &Restored| {
                held.backup_number == NO_BACKUP && held.superseded_manifest_sha256 != sha256
            };
            admin.is_held && admin.restored.as_ref().is_some_and(is_other)
        };
        if !self.admin_state(is_due) {
            return Ok(());
        }
        self.write_admin((OWN_ACTOR, now), |admin| {
            Ok(is_due(admin).then(|| loss_record(admin, last_number, sha256.clone())))
        })
    }

    /// Ends the hold, given the highest statement number ever issued. Returns the numbers that were lost.
    pub fn resume(
        &self,
        last_number: i64,
        is_key_lost: bool,
        author: (&str, Instant),
    ) -> Result<Option<v1::LostNumbers>> {
        // A close that has chosen its numbers must fail first.
        let _no_close = self.closing.lock();
        let mut turn = self.storage.turn()?;
        let Some(restored) = self.admin_state(|admin| admin.restored.clone().filter(|_| admin.is_held))
        else {
            return Err(Error::CannotResume(
                "the ledger is not held, so there is nothing to resume".to_owned(),
            ));
        };

        let own = self.last_number_at(self.position());
        let known = own.max(restored.last_statement_number);
        if last_number >= NUMBER_MAX {
            return Err(Error::CannotResume(format!(
                "{last_number} is too high for a statement's number; check it"
            )));
        } else if last_number < known {
            return Err(Error::CannotResume(format!(
                "the last statement cannot be {last_number}: the records show that numbers reached {known}; \
                 give that, or the highest that the billing system has"
            )));
        }

        let lost = (last_number > own).then_some(v1::LostNumbers { first_number: own + 1, last_number });
        let note = Record::from(AdminRecord::Resumed(lost.unwrap_or_default()));
        self.replace_key(&mut turn, is_key_lost, Some(note), author)?;
        Ok(lost)
    }
}
