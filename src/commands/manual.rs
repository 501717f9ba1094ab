//! `gpuledger completions` and `gpuledger man`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;

use crate::output;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger completions bash >gpuledger.bash")]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger man --out man1")]
pub(crate) struct Man {
    /// The folder for the pages, such as /usr/local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Completions {
    pub(crate) fn run(self, mut cli: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "gpuledger", &mut script);
        output::offer(script).map(drop)
    }
}

impl Man {
    pub(crate) fn run(self, cli: Command) -> Result<()> {
        let unusable = || format!("{} cannot be written; give --out another folder", self.out.display());
        std::fs::create_dir_all(&self.out).with_context(unusable)?;
        clap_mangen::generate_to(cli, &self.out).with_context(unusable)
    }
}
