//! `gpuledger reconcile`: import and statement on a temporary ledger.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gpuledger_api::v1;
use gpuledger_report::rental::Rental;
use rust_decimal::Decimal;

use crate::connection::with_temporary;
use crate::files::FileFlags;
use crate::output;
use crate::selection::{Format, Selection};
use crate::upload::Upload;

/// Print draft statements from files, and keep nothing
///
/// Runs `import` and then `statement` on a temporary ledger under TMPDIR. See docs/reference/input-files.md
/// for the files.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger reconcile examples/demo --period 2026-06")]
pub(crate) struct Args {
    /// Files or folders, read in this order; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The price of a rented GPU-hour: print the cost of each active hour in place of statements
    ///
    /// This is for a renter who has only a utilization log. It prints text or JSON, and cannot be combined
    /// with `--contract`, `--out` or `--audience`. See docs/reference/existing-data.md.
    #[arg(long, value_name = "PRICE", value_parser = crate::flags::rate, conflicts_with_all = ["contract", "out", "audience", "by"])]
    rate: Option<Decimal>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    files: FileFlags,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let upload = Upload::new(&self.paths, self.files.options(&self.selection.zone.time_zone)?)?;
        with_temporary(async |mut client| {
            let (_, tallies) = upload.send(&mut client, v1::ImportCommit::default()).await?;
            for (path, tally) in tallies.iter().filter(|(_, tally)| !tally.left_out.is_empty()) {
                output::note(&format!("{}: {tally}", path.display()));
            }
            match self.rate {
                Some(rate) => {
                    print_rental(self.selection.fleet(&mut client).await?, rate, self.selection.form.format)
                }
                None => self.selection.print(&mut client, None).await,
            }
        })
        .await
    }
}

fn print_rental(fleet: Option<v1::Fleet>, rate: Decimal, format: Format) -> Result<()> {
    let hours = fleet
        .and_then(|fleet| fleet.hours)
        .context("--rate needs a log with samples, and --format text or json")?;
    let rental = Rental::new(hours, rate)?;
    if format == Format::Json {
        output::print_json(&gpuledger_render::rental_json(&rental))
    } else {
        output::print(&gpuledger_render::rental(&rental))
    }
}
