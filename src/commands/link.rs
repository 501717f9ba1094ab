//! `gpuledger link`

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::ContractId;

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::Actor;
use crate::output::{Output, flag};

/// Make a link that signs one customer in to the portal, once, within five minutes
///
/// See docs/reference/sign-in.md#links.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The person, who is recorded as the author of whatever they write
    #[arg(long)]
    name: String,
    /// A contract that they may see; may be repeated
    #[arg(long, value_name = "ID", required = true, value_parser = flag::<ContractId>)]
    contract: Vec<ContractId>,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::CreatePortalLinkRequest {
            name: self.name,
            contracts: self.contract.iter().map(ToString::to_string).collect(),
            expire_time: None,
            actor: self.actor.name(),
        };
        let work = async |mut client: Client| {
            let link = client.create_portal_link(request).await?.into_inner();
            self.output.show(&link, |link| format!("{}\n", link.url))
        };
        self.place.with(IfAbsent::Refuse, work).await
    }
}
