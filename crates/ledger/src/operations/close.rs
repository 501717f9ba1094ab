//! Closed statements: numbered in order, signed, written all together, and never changed.

use gpuledger_core::{Closed, Instant};

use super::open::Ledger;
use crate::error::{Error, Result, catching};
use crate::journal::{AdminRecord, NewWrite, Record};
use crate::signing::{CheckedClose, Closing};
use crate::snapshot::{AsOf, Snapshot};

/// From this many statements on, signing them takes long enough that batches must not wait for it.
const LONG_STATEMENT_COUNT: usize = 50;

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
        self.storage.history.check_undamaged()?;
        self.storage.correct_clock(clock())?;
        // Taking the turn upgrades a ledger of an earlier format, so the close is under the current rules.
        drop(self.storage.turn()?);
        catching(|| {
            loop {
                let snapshot = self.snapshot(AsOf::default(), clock())?;
                let (closings, answer) = prepare(&snapshot, snapshot.last_number() + 1)?;
                drop(snapshot);
                if closings.is_empty() {
                    return Ok(answer);
                }
                self.check_not_held()?;
                self.storage.check_store()?;
                let checked = CheckedClose::new(&self.storage.history, closings)?;
                if self.commit_close(checked, note.clone(), (actor, clock()))? {
                    if let Some(sharing) = &self.storage.sharing {
                        sharing.log.note_statements(self.last_issued_number());
                    }
                    return Ok(answer);
                }
            }
        })
    }

    /// Returns `false`, and writes nothing, if a contract's currency has changed since the snapshot.
    fn commit_close(
        &self,
        checked: CheckedClose,
        note: Option<AdminRecord>,
        author: (&str, Instant),
    ) -> Result<bool> {
        let history = &self.storage.history;
        let (_, now) = author;
        let mut turn = self.storage.turn()?;
        let signer = self.signer(&mut turn, now)?;

        let book = &history.contents().book;
        let has_other_currency = |closed: &Closed| {
            book.last_terms(&closed.contract).is_some_and(|contract| contract.currency != closed.currency)
        };
        if checked.figures().any(has_other_currency) {
            return Ok(false);
        }

        // The reservation's own entry comes before the checkpoint that the statements carry.
        let is_long = checked.figures().len() >= LONG_STATEMENT_COUNT;
        let reservation = if is_long { Some(turn.reserve([author])?) } else { None };
        let mut records = checked.sign(history, &signer);
        records.extend(note.map(Record::from));
        match reservation {
            Some(reservation) => turn.commit_reserved(reservation, vec![NewWrite::new(records, author)])?,
            None => turn.commit(records, author)?,
        };
        Ok(true)
    }
}
