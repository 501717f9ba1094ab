//! Closed statements: numbered in order, signed, written all together, and never changed.

use std::ops::Range;

use gpuledger_api::v1;
use gpuledger_core::{Closed, Instant};
use gpuledger_proof::{Signer, VerifierKey};
use sha2::{Digest, Sha256};

use crate::journal::{self, ClosedStatement, Location, Record};
use crate::{AsOf, Error, Ledger, Note, Position, Result, Snapshot};

/// A statement to be frozen, with what it was worked out from.
pub struct Closing {
    pub statement: v1::Statement,
    /// From [`Snapshot::inputs`].
    pub inputs: Vec<u8>,
}

/// A close's records, with what they were signed for.
struct Signed {
    records: Vec<Record>,
    tree_size: u64,
    key: VerifierKey,
}

/// Where a closed statement is.
#[derive(Debug, Clone)]
pub struct Placed {
    pub position: Position,
    pub(crate) location: Location,
    pub entry: u64,
    /// The entries of the write that closed it.
    pub close: Range<u64>,
    pub number: i64,
    /// Of the last statement before that write.
    pub number_before: i64,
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
        // Taking the turn upgrades a ledger of an earlier format, so the close is under the current rules.
        drop(self.writers()?);
        loop {
            let snapshot = self.snapshot(AsOf::default(), clock())?;
            let (closings, answer) = prepare(&snapshot, snapshot.last_number() + 1)?;
            if closings.is_empty() {
                return Ok(answer);
            }
            let (records, author) = (self.sign(closings, clock())?, (actor, clock()));
            if self.freeze_statements(records, note.clone(), author)? {
                return Ok(answer);
            }
        }
    }

    /// Before their turn to write, so that samples are not held up. Another write makes them be signed again.
    fn sign(&self, closings: Vec<Closing>, now: Instant) -> Result<Signed> {
        let (signer, mut unsigned) = (self.signing_key(now)?, Vec::new());
        let book = self.state.read().book.clone();
        for (index, Closing { mut statement, inputs }) in closings.into_iter().enumerate() {
            let closed =
                Closed::try_from(statement.clone()).map_err(|fault| Error::Invalid { index, fault })?;
            let previous = book.closed(&closed.contract).next_back().and_then(|it| self.placed(it.number));
            statement.attestation = Some(v1::Attestation {
                previous_sha256: previous.map(|it| it.sha256).unwrap_or_default(),
                inputs_sha256: hex::encode(Sha256::digest(&inputs)),
                ..Default::default()
            });
            unsigned.extend([
                Record::Inputs(inputs),
                Record::Statement(Box::new(ClosedStatement {
                    statement,
                    figures: closed,
                    stored: Vec::new(),
                })),
            ]);
        }
        Ok(self.sign_records(&signer, unsigned))
    }

    fn sign_records(&self, signer: &Signer, mut records: Vec<Record>) -> Signed {
        let tree_size = self.tree_size();
        // Of entries that are already on disk, so no crash can leave two that disagree.
        let checkpoint =
            signer.sign(&self.checkpoint_at(tree_size).map(|it| it.to_string()).unwrap_or_default());
        for record in &mut records {
            let Record::Statement(closed) = record else { continue };
            let ClosedStatement { statement, stored, .. } = &mut **closed;
            statement.attestation.get_or_insert_default().checkpoint.clone_from(&checkpoint);
            *stored = journal::stored_bytes(statement);
            let sha256 = hex::encode(Sha256::digest(stored));
            let signature = signer.sign(&statement.signed_text(&sha256));
            let attestation = statement.attestation.get_or_insert_default();
            (attestation.sha256, attestation.signature) = (sha256, signature);
        }
        Signed { records, tree_size, key: signer.public().clone() }
    }

    fn freeze_statements(
        &self,
        mut signed: Signed,
        note: Option<Note>,
        author: (&str, Instant),
    ) -> Result<bool> {
        let mut writers = self.writers()?;
        if signed.tree_size != self.tree_size() || self.key_chain().latest() != Some(&signed.key) {
            signed = self.sign_records(&self.signer(&mut writers, author.1)?, signed.records);
        }
        let mut book = self.state.read().book.clone();
        for record in &signed.records {
            let Record::Statement(statement) = record else { continue };
            let closed = &statement.figures;
            book.close(closed.clone());
            if book.billed_contract(&closed.contract).is_some_and(|it| it.currency != closed.currency) {
                return Ok(false);
            }
        }
        signed.records.extend(note.map(|note| Record::Note(Box::new(note))));
        let written = self.commit(&mut writers, signed.records, Some(book), author)?;
        // Freeing them takes long enough to hold up samples.
        drop((writers, written));
        Ok(true)
    }

    pub fn placed(&self, number: i64) -> Option<Placed> {
        let statements = &self.state.read().statements;
        statements.binary_search_by_key(&number, |it| it.number).ok().map(|index| statements[index].clone())
    }
}

impl Snapshot<'_> {
    /// The highest that has been issued.
    pub fn last_number(&self) -> i64 {
        self.ledger.last_number_at(self.position)
    }

    /// Of the statements that it has, in order.
    pub fn numbers_after(&self, number: i64) -> impl Iterator<Item = i64> {
        let next = |number: &i64| {
            let statements = &self.ledger.state.read().statements;
            let next = statements.get(statements.partition_point(|it| it.number <= *number))?;
            (next.position <= self.position).then_some(next.number)
        };
        std::iter::successors(Some(number), next).skip(1)
    }

    pub fn closed_statement(&self, number: i64) -> Result<Option<v1::Statement>> {
        let Some(placed) = self.ledger.placed(number).filter(|it| it.position <= self.position) else {
            return Ok(None);
        };
        Ok(match journal::read(&self.ledger.folder.journal(), placed.location)?.records.pop() {
            Some((Record::Statement(closed), _)) => Some(closed.statement),
            _ => None,
        })
    }
}
