//! `gpuledger key`

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::Actor;
use crate::output::Output;

/// Print the public key that verifies statements, or rotate it
///
/// Prints the key in use on one line. See docs/reference/auditing.md#keys.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger key --data ledger")]
pub(crate) struct Args {
    /// Print every key that the ledger has had, oldest first
    #[arg(long)]
    all: bool,
    /// First make a new signing key, which the old key vouches for
    #[arg(long)]
    rotate: bool,
    /// Rotate without the old key; everyone who verifies must then be given the new one
    #[arg(long, requires = "rotate")]
    lost: bool,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let fetch = async |mut client: Client| {
            if self.rotate {
                client.rotate_key(v1::RotateKeyRequest { actor: self.actor.name(), lost: self.lost }).await?;
            }
            Ok(client.get_keys(v1::GetKeysRequest {}).await?.into_inner())
        };
        let mut answer = self.place.with(IfAbsent::Refuse, fetch).await?;
        if !self.all {
            answer.keys.drain(..answer.keys.len().saturating_sub(1));
        }
        self.output
            .show(&answer, |answer| answer.keys.iter().map(|key| key.verifier_key.clone() + "\n").collect())
    }
}
