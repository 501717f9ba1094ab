//! The provider's name and fonts.

use gpuledger_render::Fonts;

/// The provider's name as statements show it, and the fonts that they are set in.
#[derive(Default)]
pub struct Letterhead {
    pub provider: String,
    pub fonts: Fonts,
}
