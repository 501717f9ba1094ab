//! Checkpoints and proofs about the log.

use gpuledger_api::clock;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::Invalid;
use gpuledger_ledger::Ledger;
use gpuledger_proof::{Hash, leaf_hash};

use crate::access::{Caller, READERS};
use crate::failure::Answer;
use crate::rpc::call::{Call, Rpc, Unary};

impl Rpc for v1::GetCheckpointRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetCheckpointRequest {
    type Response = v1::GetCheckpointResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let (log, checkpoint) = ledger.sign_checkpoint(clock::now())?;
        Ok(v1::GetCheckpointResponse {
            checkpoint,
            tree_size: log.size.cast_signed(),
            root_hash: log.root.to_vec(),
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::GetInclusionProofRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetInclusionProofRequest {
    type Response = v1::GetInclusionProofResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let index = self.index.cast_unsigned();
        let size = tree_size(ledger, self.tree_size)?;
        let found = ledger.inclusion_proof(index, size).zip(ledger.entry(index)?);
        let (hashes, entry) = found.ok_or_else(|| outside("index", self.index, size))?;
        Ok(v1::GetInclusionProofResponse {
            tree_size: size.cast_signed(),
            leaf_hash: leaf_hash(&entry).to_vec(),
            entry: Some(v1::ProvenEntry { index: self.index, entry, hashes: bytes(hashes) }),
        })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        // The entry may be about anyone. Its hash is enough to check the proof.
        if let Some(proven) = &mut response.entry {
            proven.entry.clear();
        }
    }
}

impl Rpc for v1::GetConsistencyProofRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetConsistencyProofRequest {
    type Response = v1::GetConsistencyProofResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let earlier_tree_size = self.earlier_tree_size;
        let size = tree_size(ledger, self.tree_size)?;
        let hashes = ledger.consistency_proof(earlier_tree_size.cast_unsigned(), size);
        let hashes = bytes(hashes.ok_or_else(|| outside("earlier_tree_size", earlier_tree_size, size))?);
        let proof = Some(v1::ConsistencyProof { earlier_tree_size, tree_size: size.cast_signed(), hashes });
        Ok(v1::GetConsistencyProofResponse { proof })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// The error for an index or a size that a log of `size` entries does not reach.
fn outside(field: &str, value: i64, size: u64) -> Invalid {
    Invalid::new(format!("{value} is outside a log of {size} entries"), "check it against a checkpoint")
        .at(field)
}

/// The size of the log that a proof is for. A request for 0 means the whole log.
fn tree_size(ledger: &Ledger, asked: i64) -> Result<u64, Invalid> {
    let whole = ledger.tree_size();
    match u64::try_from(asked) {
        Ok(0) => Ok(whole),
        Ok(size) if size <= whole => Ok(size),
        _ => Err(outside("tree_size", asked, whole)),
    }
}

fn bytes(hashes: Vec<Hash>) -> Vec<Vec<u8>> {
    hashes.into_iter().map(Vec::from).collect()
}
