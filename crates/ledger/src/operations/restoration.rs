//! A restored ledger may lack statements that were issued. So it signs nothing until someone has said how
//! far their numbers went, and then goes on after them with a new key.

use gpuledger_api::store::Restored;
use gpuledger_api::v1;
use gpuledger_core::Instant;

use super::open::Ledger;
use crate::error::{Error, Result};
use crate::journal::{AdminRecord, OWN_ACTOR, Record};

/// A bound on statement numbers: far more than are ever issued, and far from where they would overflow.
const NUMBER_MAX: i64 = 1 << 40;

impl Ledger {
    /// Whether the ledger was restored and has not been resumed since.
    pub fn is_held(&self) -> bool {
        self.admin_state(|admin| admin.is_held)
    }

    pub(super) fn check_not_held(&self) -> Result<()> {
        if self.is_held() { Err(Error::Held) } else { Ok(()) }
    }

    /// Holds the ledger as after a restore, since its shared log has lost writes. Statements are known to have
    /// reached `last_number`. Its backups may go on from the manifest with the hash `superseded`.
    pub fn hold_after_loss(&self, last_number: i64, superseded: Vec<u8>, now: Instant) -> Result<()> {
        self.write_admin((OWN_ACTOR, now), |admin| {
            let earlier = admin.restored.as_ref().map_or(0, |restored| restored.last_statement_number);
            Ok(Some(AdminRecord::Restored(Restored {
                backup_number: 0,
                superseded_manifest_sha256: superseded,
                last_statement_number: last_number.max(earlier),
            })))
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
                "the last statement cannot be {last_number}: the backups show that numbers reached {known}; \
                 give that, or the highest that the billing system has"
            )));
        }

        let lost = (last_number > own).then_some(v1::LostNumbers { first_number: own + 1, last_number });
        let note = Record::from(AdminRecord::Resumed(lost.unwrap_or_default()));
        self.replace_key(&mut turn, is_key_lost, Some(note), author)?;
        Ok(lost)
    }
}
