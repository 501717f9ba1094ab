//! A restored ledger may lack statements that were issued. So it signs nothing until someone has said how
//! far their numbers went, and then goes on after them with a new key.

use gpuledger_api::v1;
use gpuledger_core::Instant;

use crate::journal::Record;
use crate::{Error, Ledger, Note, Position, Result, Snapshot};

/// Far more than are ever issued, and far from where numbers would overflow.
const NUMBER_MAX: i64 = 1 << 40;

impl Ledger {
    pub fn is_held(&self) -> bool {
        self.registers(|it| it.is_held)
    }

    pub(crate) fn check_not_held(&self) -> Result<()> {
        if self.is_held() { Err(Error::Held) } else { Ok(()) }
    }

    /// The highest that was issued or lost by then.
    pub fn last_number_at(&self, position: Position) -> i64 {
        let state = self.state.read();
        let issued = &state.statements[..state.statements.partition_point(|it| it.position <= position)];
        let lost = state
            .registers
            .losses
            .iter()
            .filter(|it| it.position <= position)
            .map(|it| it.numbers.last_number);
        lost.chain(issued.last().map(|it| it.number)).max().unwrap_or(0)
    }

    /// Returns the numbers that it will skip.
    pub fn resume(
        &self,
        last_number: i64,
        is_key_lost: bool,
        author: (&str, Instant),
    ) -> Result<Option<v1::LostNumbers>> {
        // A close that has chosen its numbers must fail first.
        let (_no_close, mut writers) = (self.closing.lock(), self.writers()?);
        let Some(restored) = self.registers(|it| it.restored.clone().filter(|_| it.is_held)) else {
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
        let note = Record::Note(Box::new(Note::Resumed(lost.unwrap_or_default())));
        self.replace_key(&mut writers, is_key_lost, Some(note), author)?;
        Ok(lost)
    }
}

impl Snapshot<'_> {
    /// The numbers that may have gone to a period that ended at `end`.
    pub fn lost_numbers_since(&self, end: Instant) -> Vec<v1::LostNumbers> {
        self.ledger.registers(|it| {
            it.losses
                .iter()
                .filter(|it| it.position <= self.position && end <= it.time)
                .map(|it| it.numbers)
                .collect()
        })
    }
}
