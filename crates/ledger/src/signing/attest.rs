//! Turns the statements of a close into signed records.

use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_core::Closed;
use gpuledger_proof::{Signer, VerifierKey};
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

/// The records of a close, with the state of the journal that they were signed for.
pub(crate) struct SignedClose {
    pub(crate) records: Vec<Record>,
    tree_size: u64,
    key: VerifierKey,
}

impl SignedClose {
    /// Checks each statement, links it to its inputs and to its contract's previous statement, and signs it.
    pub(crate) fn new(history: &History, signer: &Signer, closings: Vec<Closing>) -> Result<Self> {
        let book = history.tip().book;
        let mut records = Vec::new();
        for (index, Closing { mut statement, inputs }) in closings.into_iter().enumerate() {
            let figures = Closed::try_from(statement.clone())
                .map_err(|invalid| Error::Invalid { index, fault: invalid })?;
            let previous = book.closed(&figures.contract).next_back();
            check_invariants(&statement, &figures, previous)?;

            let previous = previous.and_then(|closed| history.locate_statement(closed.number));
            statement.attestation = Some(v1::Attestation {
                previous_sha256: previous.map(|found| found.sha256).unwrap_or_default(),
                inputs_sha256: hex::encode(Sha256::digest(&inputs)),
                ..Default::default()
            });
            records.push(Record::Inputs(inputs));
            records.push(Record::Statement(Box::new(ClosedStatement {
                statement,
                figures,
                stored: Vec::new(),
            })));
        }
        Ok(Self::sign(history, signer, records))
    }

    /// Whether the journal has grown, or the key has changed, since the signing.
    pub(crate) fn is_stale(&self, history: &History) -> bool {
        self.tree_size != history.tree_size() || history.key_chain().latest() != Some(&self.key)
    }

    pub(crate) fn sign_again(self, history: &History, signer: &Signer) -> Self {
        Self::sign(history, signer, self.records)
    }

    fn sign(history: &History, signer: &Signer, mut records: Vec<Record>) -> Self {
        let tree_size = history.tree_size();
        // The checkpoint covers only entries that are on disk, so no crash can leave two that disagree.
        let checkpoint = signer.sign(&text_of(history.checkpoint_at(tree_size).as_ref()));
        for record in &mut records {
            let Record::Statement(closed) = record else { continue };
            let ClosedStatement { statement, stored, .. } = &mut **closed;
            statement.attestation.get_or_insert_default().checkpoint.clone_from(&checkpoint);
            *stored = journal::stored_bytes(statement);
            let sha256 = hex::encode(Sha256::digest(stored));
            let signature = signer.sign(&statement.signed_text(&sha256));
            let attestation = statement.attestation.get_or_insert_default();
            attestation.sha256 = sha256;
            attestation.signature = signature;
        }
        Self { records, tree_size, key: signer.public().clone() }
    }
}
