//! `gpuledger facts`

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::Zone;
use gpuledger_core::facts::Kind;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::AsOfFlag;
use crate::output::{Output, flag};

/// List the facts of one kind
///
/// Prints the current version of each fact, with the position, time and actor of the write that recorded it.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger facts allocations --data ledger --contract acme")]
pub(crate) struct Args {
    /// The first part of the facts' names, such as contracts, allocations, incidents, caveats or imports
    #[arg(value_parser = flag::<Kind>)]
    kind: Kind,
    /// Only this contract's facts
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// Also list withdrawn facts
    #[arg(long)]
    withdrawn: bool,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::ListFactsRequest {
            kind: self.kind.to_string(),
            contract: self.contract.unwrap_or_default(),
            show_withdrawn: self.withdrawn,
            as_of: self.as_of.read(&Zone::default())?,
            ..Default::default()
        };
        let list = async |mut client: Client| Ok(all_pages!(client.list_facts(request).versions));
        let answer = self.place.with(IfAbsent::Refuse, list).await?;
        self.output.show(&answer, |answer| gpuledger_render::facts(&answer.versions))
    }
}
