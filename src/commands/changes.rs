//! `gpuledger changes`

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_core::{ContractId, Period};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::output::{self, Output, flag};

/// List a month's manual changes, with who proposed and who approved each
///
/// See docs/reference/auditing.md#manual-changes.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger changes --period 2026-06 --data ledger")]
pub(crate) struct Args {
    /// The month, such as 2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Period>)]
    period: Period,
    /// Only this contract's changes
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>)]
    contract: Option<ContractId>,
    /// Also write them to this Excel workbook
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::ListChangesRequest {
            period: self.period.to_string(),
            contract: text_of(self.contract.as_ref()),
            ..Default::default()
        };
        let work = async |mut client: Client| {
            let answer = all_pages!(client.list_changes(request).changes);
            if let Some(path) = &self.out {
                let workbook =
                    gpuledger_render::changes_workbook(&answer.changes).map_err(anyhow::Error::from_boxed)?;
                output::deliver(&workbook, false, Some(path))?;
            }
            self.output.show(&answer, |answer| gpuledger_render::changes(&answer.changes))
        };
        self.place.with(IfAbsent::Refuse, work).await
    }
}
