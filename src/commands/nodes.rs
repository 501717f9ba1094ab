//! `gpuledger nodes`

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::output::Output;

/// List the collectors, with last contact, backlog, clock skew and version
///
/// See docs/reference/collector.md#nodes.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger nodes --server http://127.0.0.1:7420")]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::ListCollectorsRequest::default();
        let list = async |mut client: Client| Ok(all_pages!(client.list_collectors(request).collectors));
        let answer = self.place.with(IfAbsent::Refuse, list).await?;
        self.output.show(&answer, |answer| gpuledger_render::nodes(&answer.collectors))
    }
}
