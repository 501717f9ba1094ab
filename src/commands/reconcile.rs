//! `gpuledger reconcile`: import and statement on a temporary ledger.

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::v1;

use super::statement::Selection;
use crate::connection::with_temporary;
use crate::files::FileFlags;
use crate::upload::Upload;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files or folders, read in this order
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    files: FileFlags,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let upload = Upload::new(&self.paths, self.files.options(&self.selection.zone.time_zone)?)?;
        with_temporary(async |mut client| {
            upload.send(&mut client, v1::ImportCommit::default()).await?;
            self.selection.print(&mut client, None).await
        })
        .await
    }
}
