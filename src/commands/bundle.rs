//! `gpuledger bundle`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_bundle::{FILES, MANIFEST};
use gpuledger_core::{ContractId, Period};

use crate::connection::{Client, IfAbsent, Place};
use crate::drafts;
use crate::output::{self, flag};

/// Write a closed statement with the facts, samples and proofs behind it
///
/// `verify` checks the bundle without the ledger. See docs/reference/auditing.md#the-bundle.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger bundle --contract acme --period 2026-06 --out acme-06 --data ledger")]
pub(crate) struct Args {
    /// The contract's id
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>, required_unless_present = "number")]
    contract: Option<ContractId>,
    /// A closed month, such as 2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Period>, required_unless_present = "number")]
    period: Option<Period>,
    /// The statement's number, in place of `--contract` and `--period`; a statement of corrections only needs it
    #[arg(long, conflicts_with_all = ["contract", "period"], value_parser = clap::value_parser!(i64).range(1..))]
    number: Option<i64>,
    /// A new or empty folder for the bundle
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    place: Place,
}

async fn download(mut client: Client, request: v1::ExportBundleRequest, folder: &Path) -> Result<()> {
    let mut parts = client.export_bundle(request).await?.into_inner();
    while let Some(v1::ExportBundleResponse { file, content }) = parts.message().await? {
        // The server does not choose where to write.
        ensure!(
            file == MANIFEST || FILES.contains(&file.as_str()),
            "the bundle has an unknown file; upgrade gpuledger"
        );
        let opened = File::options().create(true).append(true).open(folder.join(&file));
        opened
            .and_then(|mut opened| opened.write_all(&content))
            .with_context(|| format!("{file} cannot be written"))?;
    }
    ensure!(folder.join(MANIFEST).exists(), "the bundle was cut short; run it again");
    Ok(())
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let out = &self.out;
        let name = out.display();
        let mut present = out.read_dir().into_iter().flatten().flatten();
        ensure!(
            present.all(|entry| drafts::is_draft(&entry.file_name())),
            "{name} is not empty; give --out a new folder"
        );

        let request = v1::ExportBundleRequest {
            contract: text_of(self.contract.as_ref()),
            period: text_of(self.period.as_ref()),
            number: self.number.unwrap_or_default(),
        };
        let fill = async |folder: &Path| {
            self.place.with(IfAbsent::Refuse, async |client| download(client, request, folder).await).await
        };
        drafts::write_folder(out, &[FILES.as_slice(), &[MANIFEST]].concat(), fill).await?;
        output::print(&format!("Wrote {name}. Check it with `gpuledger verify {name} --key KEY`.\n"))
    }
}
