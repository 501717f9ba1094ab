//! Turns the statements of a close into signed records.

use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_core::Closed;
use gpuledger_proof::{Signer, Subtrees};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::invariants::check_invariants;
use crate::error::{Error, Result};
use crate::history::History;
use crate::journal::{self, ClosedStatement, Record};

/// A statement to be frozen, with what it was worked out from.
pub struct Closing {
    pub statement: v1::Statement,
    /// The encoded list from [`crate::Snapshot::inputs`].
    pub inputs: Vec<u8>,
}

/// The statements of a close, checked and linked. Only their signatures are missing.
pub(crate) struct CheckedClose {
    /// Each statement after its list of inputs.
    statements: Vec<(Vec<u8>, Box<ClosedStatement>)>,
}

impl CheckedClose {
    /// Checks each statement, and links it to its inputs and to its contract's previous statement.
    pub(crate) fn new(history: &History, closings: Vec<Closing>) -> Result<Self> {
        let contents = history.contents();
        let check = |(index, Closing { mut statement, inputs }): (usize, Closing)| {
            let figures = Closed::try_from(statement.clone())
                .map_err(|invalid| Error::Invalid { index, fault: invalid })?;
            // With a copy of the book, the previous statement's figures leave memory again.
            let book = contents.book.clone();
            let previous = book.closed(&figures.contract).next_back();
            check_invariants(&statement, &figures, previous)?;

            let previous = previous.and_then(|closed| history.locate_statement(closed.number));
            statement.attestation = Some(v1::Attestation {
                previous_sha256: previous.map(|found| hex::encode(found.sha256)).unwrap_or_default(),
                inputs_sha256: hex::encode(Sha256::digest(&inputs)),
                ..Default::default()
            });
            Ok((inputs, Box::new(ClosedStatement { statement, figures, stored: Vec::new() })))
        };
        Ok(Self { statements: closings.into_par_iter().enumerate().map(check).collect::<Result<_>>()? })
    }

    pub(crate) fn figures(&self) -> impl ExactSizeIterator<Item = &Closed> {
        self.statements.iter().map(|(_, closed)| &closed.figures)
    }

    /// Signs the statements for the journal as it stands, which must not change before they are written.
    pub(crate) fn sign(mut self, history: &History, signer: &Signer) -> Vec<Record> {
        // The checkpoint covers only entries that are on disk, so no crash can leave two that disagree.
        let log = history.log();
        let checkpoint = signer.sign(&text_of(log.checkpoint_at(log.size()).as_ref()));

        // Writes wait for this, so it must not queue behind reads in the shared pool.
        let share = self.statements.len().div_ceil(rayon::current_num_threads()).max(1);
        std::thread::scope(|scope| {
            for some in self.statements.chunks_mut(share) {
                scope.spawn(|| some.iter_mut().for_each(|(_, closed)| sign_one(closed, &checkpoint, signer)));
            }
        });
        let records = |(inputs, closed)| [Record::Inputs(inputs), Record::Statement(closed)];
        self.statements.into_iter().flat_map(records).collect()
    }
}

fn sign_one(closed: &mut ClosedStatement, checkpoint: &str, signer: &Signer) {
    let ClosedStatement { statement, stored, .. } = closed;
    checkpoint.clone_into(&mut statement.attestation.get_or_insert_default().checkpoint);
    *stored = journal::stored_bytes(statement);
    // The bytes hold the lines from here on, and a close may have a hundred thousand statements.
    statement.lines = Vec::new();
    let sha256 = hex::encode(Sha256::digest(stored));
    let signature = signer.sign(&statement.signed_text(&sha256));
    let attestation = statement.attestation.get_or_insert_default();
    attestation.sha256 = sha256;
    attestation.signature = signature;
}
