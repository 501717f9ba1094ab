//! `gpuledger facts`

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::Zone;
use gpuledger_core::facts::Kind;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::AsOfFlag;
use crate::output::{Output, flag};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Such as contracts, allocations, incidents or imports
    #[arg(value_parser = flag::<Kind>)]
    kind: Kind,
    /// Only this contract's
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// Withdrawn ones too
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
        self.output
            .show(&self.place.with(IfAbsent::Refuse, list).await?, |it| gpuledger_render::facts(&it.versions))
    }
}
