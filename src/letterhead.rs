//! The provider's name and fonts, for statements.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use gpuledger_server::Letterhead;

const FONT_BYTES_MAX: u64 = 64 << 20;
const NAME_BYTES_MAX: usize = 200;

#[derive(Default, clap::Args)]
pub(crate) struct LetterheadFlags {
    /// The provider's name, for statements and the portal
    #[arg(long, value_name = "NAME", env = "GPULEDGER_PROVIDER")]
    provider: Option<String>,
    /// A TrueType or OpenType font for characters that a PDF's own font lacks; may be repeated
    #[arg(long, value_name = "FILE")]
    font: Vec<PathBuf>,
}

impl LetterheadFlags {
    pub(crate) fn read(&self) -> Result<Letterhead> {
        let mut letterhead =
            Letterhead { provider: self.provider.clone().unwrap_or_default(), ..Default::default() };
        ensure!(
            letterhead.provider.len() <= NAME_BYTES_MAX,
            "--provider is over {NAME_BYTES_MAX} bytes; shorten it"
        );
        for path in &self.font {
            let file = crate::credentials::read_at_most(path, FONT_BYTES_MAX)?;
            letterhead.fonts.add(file).map_err(|problem| anyhow!("{}: {problem}", path.display()))?;
        }
        Ok(letterhead)
    }
}
