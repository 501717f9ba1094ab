//! `gpuledger resume`

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::Actor;
use crate::output::Output;

/// Let a restored ledger sign again, with a new key
///
/// See docs/guides/restore.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger resume --last-statement 3 --data restored --key-lost")]
pub(crate) struct Args {
    /// The highest statement number that anyone has been given, or 0
    ///
    /// Numbering continues after it. This cannot be undone.
    #[arg(long, value_name = "NUMBER")]
    last_statement: i64,
    /// Resume without the old signing key, after a restore without `--private-keys`
    ///
    /// Everyone who verifies statements must then be given the new key.
    #[arg(long)]
    key_lost: bool,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::ResumeLedgerRequest {
            last_statement_number: Some(self.last_statement),
            key_lost: self.key_lost,
            actor: self.actor.name(),
        };
        let resume = async |mut client: Client| Ok(client.resume_ledger(request).await?.into_inner());
        let answer = self.place.with(IfAbsent::Refuse, resume).await?;
        self.output.show(&answer, |answer| {
            let lost = answer.lost_numbers.map_or("No statement was lost.".to_owned(), |lost| {
                format!(
                    "Statements {} to {} were lost. Their periods are open again, and will close under new \
                     numbers.",
                    lost.first_number, lost.last_number
                )
            });
            let next = self.last_statement + 1;
            let key = answer.key.as_ref().map_or("", |key| &key.verifier_key);
            format!(
                "{lost}\nThe next statement is number {next}. It will be signed with a new key; keep a new \
                 copy of `keys`.\n{key}\n"
            )
        })
    }
}
