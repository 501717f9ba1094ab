//! Closed statements: numbered in order, signed, written all together, and never changed.

use gpuledger_core::Instant;

use super::open::Ledger;
use crate::error::{Error, Result};
use crate::journal::{AdminRecord, Record};
use crate::signing::{Closing, SignedClose};
use crate::snapshot::{AsOf, Snapshot};

impl Ledger {
    /// Freezes the statements that `prepare` works out from the latest snapshot, given the number
    /// that the first of them must have. Closes take turns, while other writes go on: those are
    /// later facts to the statements, and `prepare` is run again only if one changed a currency.
    /// `note` is recorded with the statements, if there are any.
    pub fn close<T, E: From<Error>>(
        &self,
        (actor, note): (&str, Option<AdminRecord>),
        clock: impl Fn() -> Instant,
        prepare: impl Fn(&Snapshot, i64) -> std::result::Result<(Vec<Closing>, T), E>,
    ) -> std::result::Result<T, E> {
        let _only_one = self.closing.lock();
        // Taking the turn upgrades a ledger of an earlier format, so the close is under the current rules.
        drop(self.storage.turn()?);
        loop {
            let snapshot = self.snapshot(AsOf::default(), clock())?;
            let (closings, answer) = prepare(&snapshot, snapshot.last_number() + 1)?;
            if closings.is_empty() {
                return Ok(answer);
            }
            // Signing comes before the turn to write, so that it holds up no samples.
            let signed = SignedClose::new(&self.storage.history, &self.signing_key(clock())?, closings)?;
            if self.commit_close(signed, note.clone(), actor, clock())? {
                return Ok(answer);
            }
        }
    }

    /// Returns `false`, and writes nothing, if a contract's currency has changed since the snapshot.
    fn commit_close(
        &self,
        mut signed: SignedClose,
        note: Option<AdminRecord>,
        actor: &str,
        now: Instant,
    ) -> Result<bool> {
        let history = &self.storage.history;
        let mut turn = self.storage.turn()?;
        if signed.is_stale(history) {
            signed = signed.sign_again(history, &self.signer(&mut turn, now)?);
        }

        let mut book = history.tip().book;
        for record in &signed.records {
            let Record::Statement(statement) = record else { continue };
            let closed = &statement.figures;
            book.close(closed.clone());
            let contract = book.billed_contract(&closed.contract);
            if contract.is_some_and(|contract| contract.currency != closed.currency) {
                return Ok(false);
            }
        }

        signed.records.extend(note.map(Record::from));
        let written = turn.commit(signed.records, Some(book), (actor, now))?;
        // Freeing the records takes long enough to hold up samples, so the turn ends first.
        drop(turn);
        drop(written);
        Ok(true)
    }
}
