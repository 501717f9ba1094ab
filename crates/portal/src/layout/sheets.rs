//! Statements and reports, which are laid out for paper too, as a screen shows them.

use gpuledger_render::sheet::html::blocks;
use gpuledger_render::sheet::{Block, Sheet};
use maud::{Markup, html};

use super::parts::text;
use super::words::trimmed;

/// The sheet with its appendix folded away, and without zeros that say nothing.
pub(crate) fn on_screen(mut sheet: Sheet) -> Markup {
    for block in &mut sheet.blocks {
        let Block::Table(table) = block else { continue };
        for row in &mut table.rows {
            // A first cell is a name, which stays as it is.
            row.cells.iter_mut().skip(1).chain(&mut row.notes).for_each(|words| *words = trimmed(words));
        }
    }
    let (before, rest) = sheet.blocks.split_at(sheet.appendix.start);
    let (appendix, after) = rest.split_at(sheet.appendix.len());
    html! {
        (blocks(before))
        @for section in appendix.chunk_by(|_, next| !matches!(next, Block::Heading(_))) {
            @if let [Block::Heading(title), content @ ..] = section { details { summary { (text(title)) } (blocks(content)) } }
        }
        (blocks(after))
    }
}
