//! `gpuledger history`

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::output::Output;

/// Print every version of a fact, oldest first
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger history contracts/acme --data ledger")]
pub(crate) struct Args {
    /// The fact's name, such as allocations/job-1
    name: String,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn versions(client: &mut Client, name: String) -> Result<v1::ListFactVersionsResponse> {
    let request = v1::ListFactVersionsRequest { name, ..Default::default() };
    Ok(all_pages!(client.list_fact_versions(request).versions))
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let list = async |mut client: Client| versions(&mut client, self.name).await;
        let answer = self.place.with(IfAbsent::Refuse, list).await?;
        self.output.show(&answer, |answer| gpuledger_render::facts(&answer.versions))
    }
}
