//! `gpuledger sample`

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_core::{ContractId, Period};

use crate::connection::{Client, IfAbsent, Place};
use crate::output::{self, Output, flag};

/// Draw a seeded sample of a month's lines, with their evidence
///
/// See docs/reference/auditing.md#a-sample-of-lines.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger sample --period 2026-06 --seed 4711 --out sample.xlsx --data ledger")]
pub(crate) struct Args {
    /// The month, such as 2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Period>)]
    period: Period,
    /// Any short text; the same seed draws the same lines from the same statements
    #[arg(long, value_name = "TEXT")]
    seed: String,
    /// How many lines to draw
    #[arg(long, value_name = "COUNT", default_value_t = 25, value_parser = clap::value_parser!(i32).range(1..=100))]
    lines: i32,
    /// Only this contract's lines
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>)]
    contract: Option<ContractId>,
    /// Also write the sample and its evidence to this Excel workbook
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::SampleLinesRequest {
            period: self.period.to_string(),
            seed: self.seed,
            line_count: self.lines,
            contract: text_of(self.contract.as_ref()),
            as_of: None,
        };
        let work = async |mut client: Client| {
            let sample = client.sample_lines(request).await?.into_inner();
            if let Some(path) = &self.out {
                let workbook =
                    gpuledger_render::sample_workbook(&sample).map_err(anyhow::Error::from_boxed)?;
                output::deliver(&workbook, false, Some(path))?;
            }
            self.output.show(&sample, gpuledger_render::sample)
        };
        self.place.with(IfAbsent::Refuse, work).await
    }
}
