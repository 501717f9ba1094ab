//! `gpuledger withdraw`

use anyhow::Result;
use gpuledger_api::v1;

use super::history::versions;
use crate::connection::{Client, IfAbsent, Place};
use crate::flags::Actor;
use crate::output::Output;

/// Withdraw facts or imported samples, and keep their history
///
/// Withdraws all of the named facts or none. A name that the ledger has never had is an error. The command
/// picks the revision that makes each withdrawal take effect.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger withdraw allocations/acme-eval --reason \"Entered twice\" --data ledger")]
pub(crate) struct Args {
    /// Names such as allocations/job-1 or imports/ID, as the facts command lists them
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// The reason, which is kept with the withdrawal
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// A ticket or document number, which is kept with the withdrawal
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
    /// Show the effect on each amount due, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

/// A withdrawal that takes effect after `history`, where a repeat of an earlier withdrawal would not.
fn withdrawal(history: &[v1::FactChange]) -> v1::FactChange {
    let current = history.last().cloned().unwrap_or_default();
    if current.void {
        return current;
    }
    let is_repeat = history.iter().any(|earlier| earlier.void && earlier.revision == current.revision);
    v1::FactChange {
        void: true,
        revision: current.revision.saturating_add(is_repeat.into()),
        ..Default::default()
    }
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let withdraw = async |mut client: Client| {
            let mut request = v1::WriteFactsRequest {
                validate_only: self.dry_run,
                actor: self.actor.name(),
                ..Default::default()
            };
            for name in self.names {
                let history = versions(&mut client, name.clone()).await?.versions;
                let history: Vec<v1::FactChange> =
                    history.into_iter().filter_map(|version| version.change).collect();
                let reason = self.reason.clone().unwrap_or_default();
                let reference = self.reference.clone().unwrap_or_default();
                request.changes.push(v1::FactChange { name, reason, reference, ..withdrawal(&history) });
            }
            Ok(client.write_facts(request).await?.into_inner())
        };
        let answer = self.place.with(IfAbsent::Refuse, withdraw).await?;
        self.output.show(&answer, |answer| gpuledger_render::write(answer, self.dry_run))
    }
}
