//! Statements and reports, which are laid out for paper too, as a screen shows them.

use gpuledger_render::sheet::html::blocks;
use gpuledger_render::sheet::{Block, Sheet};
use maud::{Markup, html};

use super::parts::text;
use super::words::trimmed;

/// With more notes than this under one row, a table is hard to read.
const NOTES_MAX: usize = 2;

/// Puts the notes of a table that has too many below it, folded away.
fn with_notes_folded(all: &mut [Block]) -> Markup {
    html! {
        @for chunk in all.split_inclusive_mut(|block| matches!(block, Block::Table(_))) {
            @let notes = take_long_notes(chunk.last_mut());
            (blocks(chunk))
            @if !notes.is_empty() {
                details {
                    summary { "How each is measured" }
                    @for (name, notes) in &notes { h3 { (text(name)) } @for note in notes { p.note { (text(note)) } } }
                }
            }
        }
    }
}

/// Each row's name and notes, if `block` is a table that has too many.
fn take_long_notes(block: Option<&mut Block>) -> Vec<(String, Vec<String>)> {
    let Some(Block::Table(table)) = block else { return Vec::new() };
    if table.rows.iter().all(|row| row.notes.len() <= NOTES_MAX) {
        return Vec::new();
    }
    let noted = table.rows.iter_mut().filter(|row| !row.notes.is_empty());
    noted
        .map(|row| (row.cells.first().cloned().unwrap_or_default(), std::mem::take(&mut row.notes)))
        .collect()
}

/// The sheet with its appendix folded away, and without zeros that say nothing.
pub(crate) fn on_screen(mut sheet: Sheet) -> Markup {
    for block in &mut sheet.blocks {
        let Block::Table(table) = block else { continue };
        for row in &mut table.rows {
            // A first cell is a name, which stays as it is.
            row.cells.iter_mut().skip(1).chain(&mut row.notes).for_each(|words| *words = trimmed(words));
        }
    }
    let (before, rest) = sheet.blocks.split_at_mut(sheet.appendix.start);
    let (appendix, after) = rest.split_at_mut(sheet.appendix.len());
    html! {
        (with_notes_folded(before))
        @for section in appendix.chunk_by_mut(|_, next| !matches!(next, Block::Heading(_))) {
            @if let [Block::Heading(title), content @ ..] = section { details { summary { (text(title)) } (with_notes_folded(content)) } }
        }
        (with_notes_folded(after))
    }
}
