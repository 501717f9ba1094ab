//! Closed statements: numbered without gaps, signed, written all together, and never changed.

use std::ops::Range;

use gpuledger_api::v1;
use gpuledger_core::{Closed, Instant};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::journal::{self, Location, Record};
use crate::{AsOf, Error, Grounds, Ledger, Note, Position, Result, Snapshot};

/// A statement to be frozen, with what it was worked out from.
pub struct Closing {
    pub statement: v1::Statement,
    pub grounds: Grounds,
}

/// Where a closed statement is.
#[derive(Debug, Clone)]
pub struct Placed {
    pub(crate) position: Position,
    pub(crate) location: Location,
    pub entry: u64,
    /// The entries of the write that closed it.
    pub close: Range<u64>,
    /// Of the statements in that write.
    pub first_number: i64,
    pub(crate) sha256: String,
}

impl Placed {
    pub fn inputs_entry(&self) -> u64 {
        self.entry.saturating_sub(2)
    }
}

impl Ledger {
    /// Freezes the statements that `prepare` works out from the latest snapshot, given the number
    /// that the first of them must have. Closes take turns, while other writes go on: those are
    /// later facts to the statements, and `prepare` is run again only if one changed a currency.
    /// `note` is recorded with the statements, if there are any.
    pub fn close<T, E: From<Error>>(
        &self,
        (actor, note): (&str, Option<Note>),
        clock: impl Fn() -> Instant,
        prepare: impl Fn(&Snapshot, i64) -> std::result::Result<(Vec<Closing>, T), E>,
    ) -> std::result::Result<T, E> {
        let _only_one = self.closing.lock();
        loop {
            let snapshot = self.snapshot(AsOf::default(), clock())?;
            let (closings, answer) = prepare(&snapshot, snapshot.statement_count() + 1)?;
            if closings.is_empty() {
                return Ok(answer);
            }
            self.seal_through(snapshot.position, clock())?;
            let with_inputs = |it: Closing| Ok((it.statement, snapshot.inputs(it.grounds)?.encode_to_vec()));
            let statements = closings.into_iter().map(with_inputs).collect::<Result<_>>()?;
            if self.freeze_statements(statements, note.clone(), (actor, clock()))? {
                return Ok(answer);
            }
        }
    }

    fn freeze_statements(
        &self,
        statements: Vec<(v1::Statement, Vec<u8>)>,
        note: Option<Note>,
        author: (&str, Instant),
    ) -> Result<bool> {
        let mut writers = self.writers.lock();
        writers.check()?;
        let signer = self.signer(&mut writers, author.1)?;
        // Of entries that are already on disk, so no crash can leave two that disagree.
        let checkpoint =
            signer.sign(&self.checkpoint_at(self.tree_size()).map(|it| it.to_string()).unwrap_or_default());
        let mut book = self.state.read().book.clone();
        let mut records = Vec::new();
        for (index, (mut statement, inputs)) in statements.into_iter().enumerate() {
            let closed =
                Closed::try_from(statement.clone()).map_err(|fault| Error::Invalid { index, fault })?;
            let previous = book.closed(&closed.contract).next_back().and_then(|it| self.placed(it.number));
            book.close(closed.clone());
            if book.billed_contract(&closed.contract).is_some_and(|it| it.currency != closed.currency) {
                return Ok(false);
            }
            let attestation = v1::Attestation {
                checkpoint: checkpoint.clone(),
                previous_sha256: previous.map(|it| it.sha256).unwrap_or_default(),
                inputs_sha256: hex::encode(Sha256::digest(&inputs)),
                ..Default::default()
            };
            statement.attestation = Some(attestation.clone());
            let sha256 = hex::encode(Sha256::digest(journal::stored_bytes(&statement)));
            let signature = signer.sign(&statement.signed_text(&sha256));
            statement.attestation = Some(v1::Attestation { sha256, signature, ..attestation });
            records.extend([Record::Inputs(inputs), Record::Statement(Box::new((statement, closed)))]);
        }
        records.extend(note.map(|note| Record::Note(Box::new(note))));
        self.commit(&mut writers, records, Some(book), author)?;
        Ok(true)
    }

    pub fn placed(&self, number: i64) -> Option<Placed> {
        self.state.read().statements.get(usize::try_from(number).ok()?.checked_sub(1)?).cloned()
    }
}

impl Snapshot<'_> {
    /// Which is also the highest number issued.
    pub fn statement_count(&self) -> i64 {
        self.ledger.state.read().statements.partition_point(|it| it.position <= self.position) as i64
    }

    pub fn closed_statement(&self, number: i64) -> Result<Option<v1::Statement>> {
        let Some(placed) = self.ledger.placed(number).filter(|it| it.position <= self.position) else {
            return Ok(None);
        };
        Ok(match journal::read(&self.ledger.folder.journal(), placed.location)?.records.pop() {
            Some((Record::Statement(closed), _)) => Some(closed.0),
            _ => None,
        })
    }
}
