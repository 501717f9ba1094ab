//! `gpuledger events`

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::reconcile::watch::EventKind;

use crate::connection::{Client, IfAbsent, Place};
use crate::output::{Output, flag};

/// Print events in order of number, such as a low balance or a closed statement
///
/// Prints one line for each event. With `--data`, it first finds and stores those that a running server would have.
/// See docs/reference/events.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger events --server http://127.0.0.1:7420 --after 41 --follow --format json")]
pub(crate) struct Args {
    /// Begin after the event with this number
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    after: i64,
    /// Only this contract's events
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// Only events of this kind, such as balance_low; may be repeated
    #[arg(long, value_name = "KIND", value_parser = flag::<EventKind>)]
    kind: Vec<EventKind>,
    /// Keep printing events as they happen; needs `--server`, and does not reconnect
    #[arg(long, conflicts_with = "data")]
    follow: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::StreamEventsRequest {
            after_number: self.after,
            contract: self.contract.unwrap_or_default(),
            kinds: self.kind.iter().map(ToString::to_string).collect(),
            follow: self.follow,
        };
        let print = async |mut client: Client| {
            let mut stream = client.stream_events(request).await?.into_inner();
            while let Some(event) = stream.message().await?.and_then(|answer| answer.event)
                && self.output.offer_line(&event, gpuledger_render::event_entry)?
            {}
            Ok(())
        };
        self.place.with(IfAbsent::Refuse, print).await
    }
}
