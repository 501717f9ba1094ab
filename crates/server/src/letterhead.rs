//! The provider's name and fonts.

use gpuledger_render::Fonts;

/// Whose statements they are, and what they are set in.
#[derive(Default)]
pub struct Letterhead {
    pub provider: String,
    pub fonts: Fonts,
}
