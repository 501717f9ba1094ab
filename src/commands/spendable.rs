//! `gpuledger spendable`

use anyhow::Result;
use gpuledger_api::fields::duration;
use gpuledger_api::v1;
use gpuledger_core::{Millis, Zone};

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::{AsOfFlag, long_length};
use crate::output::Output;

/// Print what a contract can still spend, and when that runs out
///
/// With `--for`, it also says whether a launch is covered. See docs/reference/live-billing.md#what-is-spendable.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger spendable --contract acme --data ledger
  gpuledger spendable --contract acme --model H100 --gpus 8 --for 4h --data ledger")]
pub(crate) struct Args {
    /// The contract's id
    #[arg(long, value_name = "ID")]
    contract: String,
    /// Check a launch that starts now and lasts this long, such as 4h; it needs `--model` or `--node`
    #[arg(long = "for", value_name = "LENGTH", value_parser = long_length, requires = "hardware")]
    length: Option<Millis>,
    /// The launch's model
    #[arg(long, value_name = "MODEL", group = "hardware", requires = "length")]
    model: Option<String>,
    /// The launch's node
    #[arg(long, value_name = "ID", group = "hardware", requires = "length")]
    node: Option<String>,
    /// How many GPUs the launch takes [default: 1]
    #[arg(long, value_name = "COUNT", requires = "length", value_parser = clap::value_parser!(i32).range(1..))]
    gpus: Option<i32>,
    /// The launch is spot use
    #[arg(long, requires = "length")]
    spot: bool,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let launch = self.length.map(|length| v1::Launch {
            model: self.model.unwrap_or_default(),
            node: self.node.unwrap_or_default(),
            gpu_count: self.gpus.unwrap_or(1),
            share: None,
            kind: if self.spot { v1::AllocationKind::Spot } else { v1::AllocationKind::Use }.into(),
            duration: duration(length),
        });
        let as_of = self.as_of.read(&Zone::default())?;
        let request = v1::GetSpendableRequest { contract: self.contract, launch, as_of };
        let ask = async |mut client: Client| Ok(client.get_spendable(request).await?.into_inner());
        self.output.show(&self.place.with(IfAbsent::Refuse, ask).await?, gpuledger_render::spendable)
    }
}
