//! The provider's name and fonts.

use gpuledger_render::Fonts;

/// The provider's name as statements show it, and the fonts that they are set in.
#[derive(Default)]
pub struct Letterhead {
    pub provider: String,
    pub fonts: Fonts,
}

impl Letterhead {
    /// The name that was given here, or else the one that is `recorded` in the ledger.
    pub fn provider_or(&self, recorded: &str) -> String {
        if self.provider.is_empty() { recorded.to_owned() } else { self.provider.clone() }
    }
}
