//! `gpuledger statement`

use anyhow::Result;

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::AsOfFlag;
use crate::selection::Selection;

/// Print or export statements from a ledger
///
/// Prints a statement for each contract and period, and then the fleet's figures over all of those months
/// together. A closed period gives its frozen statement, and any other a draft. Everything is read at one
/// position of the ledger.
///
/// See docs/reference/statements.md for formats, audiences and fonts.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger statement --data ledger --period 2026-04..2026-06")]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    selection: Selection,
    /// Print the closed statement with this number, in place of `--period` and `--contract`
    #[arg(long, conflicts_with_all = ["period", "contract"], value_parser = clap::value_parser!(i64).range(1..))]
    number: Option<i64>,
    #[command(flatten)]
    as_of: AsOfFlag,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let as_of = self.as_of.read(&self.selection.zone.time_zone)?;
        let print = async |mut client: Client| match self.number {
            None => self.selection.print(&mut client, as_of).await,
            Some(number) => self.selection.print_numbered(&mut client, number, as_of).await,
        };
        self.place.with(IfAbsent::Refuse, print).await
    }
}
