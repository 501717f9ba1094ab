//! `gpuledger balances`

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::Zone;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::AsOfFlag;
use crate::output::Output;

/// Print the current balances of credits, prepayments, commitments and SLA claims
///
/// Lists each contract that has any, with the dates on which they are expected to run out. See
/// docs/reference/close.md#live-balances.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger balances --data ledger")]
pub(crate) struct Args {
    /// Only this contract
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let contract = self.contract.unwrap_or_default();
        let as_of = self.as_of.read(&Zone::default())?;
        let request = v1::ListBalancesRequest { contract, as_of, ..Default::default() };
        let list = async |mut client: Client| Ok(all_pages!(client.list_balances(request).contracts));
        let answer = self.place.with(IfAbsent::Refuse, list).await?;
        self.output.show(&answer, |answer| gpuledger_render::balances(&answer.contracts))
    }
}
