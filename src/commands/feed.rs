//! `gpuledger feed`

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place};
use crate::output::Output;

/// Print closed statements in order of number, for a billing system
///
/// Prints one line for each statement. See docs/reference/close.md#the-statement-stream.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger feed --server http://127.0.0.1:7420 --after 41 --follow --format json")]
pub(crate) struct Args {
    /// Begin after the statement with this number
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    after: i64,
    /// Only this contract's statements
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// Keep printing statements as they close; needs `--server`, and does not reconnect
    #[arg(long, conflicts_with = "data")]
    follow: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::StreamStatementsRequest {
            after_number: self.after,
            contract: self.contract.unwrap_or_default(),
            follow: self.follow,
        };
        let print = async |mut client: Client| {
            let mut stream = client.stream_statements(request).await?.into_inner();
            while let Some(statement) = stream.message().await?.and_then(|answer| answer.statement)
                && self.output.offer_line(&statement, gpuledger_render::feed_entry)?
            {}
            Ok(())
        };
        self.place.with(IfAbsent::Refuse, print).await
    }
}
