//! `gpuledger checkpoint`

use std::path::PathBuf;

use anyhow::{Result, bail};
use gpuledger_api::v1;
use gpuledger_proof::{KeyChain, is_prefix};

use crate::connection::{Client, IfAbsent, Place};
use crate::output::{self, Output};

/// Print a signed checkpoint of the ledger's log
///
/// See docs/reference/auditing.md#checkpoints.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger checkpoint --earlier saved.checkpoint --data ledger")]
pub(crate) struct Args {
    /// A checkpoint saved earlier, or a bundle: fail unless the log has only grown since
    #[arg(long, value_name = "PATH")]
    earlier: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let fetch = async |mut client: Client| {
            let answer = client.get_checkpoint(v1::GetCheckpointRequest {}).await?.into_inner();
            let Some(path) = &self.earlier else { return Ok(answer) };
            let keys = client.get_keys(v1::GetKeysRequest {}).await?.into_inner().keys;
            let keys = KeyChain::read(keys.iter().map(|key| key.note.as_str()))?;
            let earlier = gpuledger_bundle::read_checkpoint(path, &keys)?;
            let now = keys.open_checkpoint(&answer.checkpoint)?;
            let mut proof = v1::ConsistencyProof::default();
            if earlier.size <= now.size {
                let [earlier_tree_size, tree_size] = [earlier.size, now.size].map(u64::cast_signed);
                let request = v1::GetConsistencyProofRequest { earlier_tree_size, tree_size };
                proof = client.get_consistency_proof(request).await?.into_inner().proof.unwrap_or_default();
            }
            if !is_prefix(&earlier, &now, &proof.hashes) {
                bail!(
                    "the log of {} entries does not begin with the {} that {} signs, so history was rewritten or lost; keep that file as evidence",
                    now.size,
                    earlier.size,
                    path.display()
                );
            }
            output::note(&format!("the log has only grown, from {} entries to {}", earlier.size, now.size));
            Ok(answer)
        };
        let answer = self.place.with(IfAbsent::Refuse, fetch).await?;
        self.output.show(&answer, |answer| answer.checkpoint.clone())
    }
}
