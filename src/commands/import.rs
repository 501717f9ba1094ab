//! `gpuledger import`

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{IfAbsent, Place};
use crate::files::{FileFlags, ZoneFlag};
use crate::flags::Actor;
use crate::output::Output;
use crate::upload::Upload;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files or folders, read in this order
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
    /// Show what would change, with the effect on each amount due, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    actor: Actor,
    /// Raise it to bring back samples that were withdrawn
    #[arg(long, value_name = "NUMBER", default_value_t = 0, value_parser = clap::value_parser!(i64).range(0..))]
    sample_revision: i64,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    files: FileFlags,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let upload = Upload::new(&self.paths, self.files.options(&self.zone.time_zone)?)?;
        let commit = v1::ImportCommit {
            request_id: String::new(),
            validate_only: self.dry_run,
            actor: self.actor.name(),
            sample_revision: self.sample_revision,
        };
        let if_absent = if self.dry_run { IfAbsent::Pretend } else { IfAbsent::Create };
        let answer =
            self.place.with(if_absent, async |mut client| upload.send(&mut client, commit).await).await?;
        self.output.show(&answer, |answer| gpuledger_render::import(answer, self.dry_run))
    }
}
