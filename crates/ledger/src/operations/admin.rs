//! Reads and writes tokens, approvals and the other records that change no figure.

use gpuledger_core::Instant;

use super::open::Ledger;
use crate::error::Error;
use crate::history::AdminState;
use crate::journal::AdminRecord;

impl Ledger {
    /// `read` holds up writes, and must not call the ledger.
    pub fn admin_state<T>(&self, read: impl FnOnce(&AdminState) -> T) -> T {
        self.storage.history.admin_state(read)
    }

    /// Writes the record that `decide` makes, if any, with no other write in between.
    pub fn write_admin<E: From<Error>>(
        &self,
        author: (&str, Instant),
        decide: impl FnOnce(&AdminState) -> std::result::Result<Option<AdminRecord>, E>,
    ) -> std::result::Result<(), E> {
        let (_, now) = author;
        self.storage.correct_clock(now)?;
        let mut turn = self.storage.turn()?;
        if let Some(record) = self.admin_state(decide)? {
            turn.commit(vec![record.into()], author)?;
        }
        Ok(())
    }

    /// The former name of [`Self::admin_state`].
    pub fn registers<T>(&self, read: impl FnOnce(&AdminState) -> T) -> T {
        self.admin_state(read)
    }

    /// The former name of [`Self::write_admin`].
    pub fn note<E: From<Error>>(
        &self,
        author: (&str, Instant),
        decide: impl FnOnce(&AdminState) -> std::result::Result<Option<AdminRecord>, E>,
    ) -> std::result::Result<(), E> {
        self.write_admin(author, decide)
    }
}
