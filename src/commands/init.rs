//! `gpuledger init`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::output;

const FILES: [(&str, &str); 5] = [
    ("contracts.toml", include_str!("../../examples/starter/contracts.toml")),
    ("gpus.csv", include_str!("../../examples/starter/gpus.csv")),
    ("allocations.csv", include_str!("../../examples/starter/allocations.csv")),
    ("incidents.csv", include_str!("../../examples/starter/incidents.csv")),
    ("samples.csv", include_str!("../../examples/starter/samples.csv")),
];

/// Write commented starter files, to fill with your own data
///
/// Writes the five files of examples/starter, which `reconcile` accepts as they are. If any of the five
/// exists already, nothing is written.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger init cloud")]
pub(crate) struct Args {
    /// The folder to write them in, which is created if needed
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let name = self.folder.display();
        for (file, _) in FILES {
            ensure!(!self.folder.join(file).exists(), "{name} already has {file}; give another folder");
        }
        let unusable = || format!("{name} cannot be written");
        std::fs::create_dir_all(&self.folder).with_context(unusable)?;
        for (file, text) in FILES {
            std::fs::write(self.folder.join(file), text).with_context(unusable)?;
        }
        output::print(&format!(
            "Wrote starter files to {name}. Put your own data in them, and run `gpuledger reconcile {name}`.\n"
        ))
    }
}
