//! Keys, checkpoints and proofs about the log.

use gpuledger_api::fields::missing;
use gpuledger_api::{clock, v1};
use gpuledger_core::Invalid;
use gpuledger_ledger::Ledger;
use gpuledger_proof::{Hash, leaf_hash};

use crate::failure::Answer;

pub(crate) fn keys(ledger: &Ledger, _: v1::GetKeysRequest) -> Answer<v1::GetKeysResponse> {
    // A ledger makes its first key when one is first wanted.
    if ledger.keys().is_empty() {
        ledger.signing_key(clock::now())?;
    }
    Ok(v1::GetKeysResponse { keys: ledger.keys().into_iter().map(|(_, key)| key).collect() })
}

pub(crate) fn rotate(ledger: &Ledger, request: v1::RotateKeyRequest) -> Answer<v1::RotateKeyResponse> {
    ledger.rotate_key(request.lost, (&request.actor, clock::now()))?;
    Ok(v1::RotateKeyResponse { key: ledger.keys().pop().map(|(_, key)| key) })
}

pub(crate) fn resume(ledger: &Ledger, request: v1::ResumeLedgerRequest) -> Answer<v1::ResumeLedgerResponse> {
    let last_number = request.last_statement_number.ok_or_else(|| missing("last_statement_number"))?;
    let lost_numbers = ledger.resume(last_number, request.key_lost, (&request.actor, clock::now()))?;
    Ok(v1::ResumeLedgerResponse { lost_numbers, key: ledger.keys().pop().map(|(_, key)| key) })
}

pub(crate) fn checkpoint(ledger: &Ledger, _: v1::GetCheckpointRequest) -> Answer<v1::GetCheckpointResponse> {
    let (log, checkpoint) = ledger.sign_checkpoint(clock::now())?;
    Ok(v1::GetCheckpointResponse {
        checkpoint,
        tree_size: log.size.cast_signed(),
        root_hash: log.root.to_vec(),
    })
}

fn outside(field: &str, value: i64, size: u64) -> Invalid {
    Invalid::new(format!("{value} is outside a log of {size} entries"), "check it against a checkpoint")
        .at(field)
}

fn tree_size(ledger: &Ledger, asked: i64) -> Result<u64, Invalid> {
    let whole = ledger.tree_size();
    let size = u64::try_from(asked).ok().filter(|size| *size <= whole);
    size.map(|size| if size == 0 { whole } else { size }).ok_or_else(|| outside("tree_size", asked, whole))
}

fn bytes(hashes: Vec<Hash>) -> Vec<Vec<u8>> {
    hashes.into_iter().map(Vec::from).collect()
}

pub(crate) fn inclusion(
    ledger: &Ledger,
    request: v1::GetInclusionProofRequest,
) -> Answer<v1::GetInclusionProofResponse> {
    let (index, size) = (request.index.cast_unsigned(), tree_size(ledger, request.tree_size)?);
    let found = ledger.inclusion_proof(index, size).zip(ledger.entry(index)?);
    let (hashes, entry) = found.ok_or_else(|| outside("index", request.index, size))?;
    Ok(v1::GetInclusionProofResponse {
        tree_size: size.cast_signed(),
        leaf_hash: leaf_hash(&entry).to_vec(),
        entry: Some(v1::ProvenEntry { index: request.index, entry, hashes: bytes(hashes) }),
    })
}

pub(crate) fn consistency(
    ledger: &Ledger,
    request: v1::GetConsistencyProofRequest,
) -> Answer<v1::GetConsistencyProofResponse> {
    let (earlier_tree_size, size) = (request.earlier_tree_size, tree_size(ledger, request.tree_size)?);
    let hashes = ledger.consistency_proof(earlier_tree_size.cast_unsigned(), size);
    let hashes = bytes(hashes.ok_or_else(|| outside("earlier_tree_size", earlier_tree_size, size))?);
    let proof = Some(v1::ConsistencyProof { earlier_tree_size, tree_size: size.cast_signed(), hashes });
    Ok(v1::GetConsistencyProofResponse { proof })
}
