//! `gpuledger usage`

use anyhow::Result;
use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_api::v1::list_usage_request::Scope;
use gpuledger_core::reconcile::Granularity;
use gpuledger_core::{Period, Zone};

use crate::connection::{Client, IfAbsent, Place};
use crate::output::{Output, flag};

/// Print GPU-hours by the day or the hour for a contract, a node or a GPU
///
/// Give exactly one of `--contract`, `--node` and `--gpu`.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger usage --data ledger --contract acme --period 2026-06 --by hour")]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    whose: Whose,
    /// A month such as 2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Period>)]
    period: Period,
    /// The length of each row: day or hour
    #[arg(long, value_name = "UNIT", default_value = "day", value_parser = flag::<Granularity>)]
    by: Granularity,
    /// The time zone of the hours and days [default: the contract's zone, or UTC]
    #[arg(long, value_name = "ZONE", value_parser = flag::<Zone>)]
    time_zone: Option<Zone>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Whose {
    /// A contract's hours, counted as on its statement
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// A node's hours, allocated or not, counted as for the fleet
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// A GPU's hours, allocated or not, counted as for the fleet
    #[arg(long, value_name = "ID")]
    gpu: Option<String>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let Whose { contract, node, gpu } = self.whose;
        let request = v1::ListUsageRequest {
            scope: contract.map(Scope::Contract).or(node.map(Scope::Node)).or(gpu.map(Scope::Gpu)),
            period: self.period.to_string(),
            granularity: v1::Granularity::from(self.by).into(),
            time_zone: text_of(self.time_zone.as_ref()),
            ..Default::default()
        };
        // A month's hours fit on one page.
        let list = async |mut client: Client| Ok(client.list_usage(request).await?.into_inner());
        let answer = self.place.with(IfAbsent::Refuse, list).await?;
        self.output.show(&answer, |answer| gpuledger_render::usage(&answer.usage, &answer.time_zone))
    }
}
