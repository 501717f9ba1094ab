//! Sheets as a PDF. `blocks.rs` turns a sheet into marks on pages, and this file paints them.

mod blocks;
mod charts;
mod fonts;
mod layout;
mod table;

use std::collections::BTreeSet;

use krilla::color::rgb;
use krilla::geom::{PathBuilder, Point, Rect};
use krilla::metadata::Metadata;
use krilla::page::PageSettings;
use krilla::paint::Fill;
use krilla::surface::Surface;
use krilla::text::{Font, TextDirection};

use super::Outcome;
use crate::sheet::Sheet;
use blocks::pages;
use fonts::{Ruler, is_right_to_left};
use layout::{Mark, PAGE_HEIGHT, PAGE_WIDTH, Shape};

pub use fonts::Fonts;

const MISSING_SHOWN_MAX: usize = 20;

#[expect(clippy::float_arithmetic, reason = "a place on a page, not hours or money")]
fn points(hundredths: i64) -> f32 {
    hundredths as f32 / 100.0
}

fn paint(surface: &mut Surface, fonts: &[Font], Mark { x, y, colour, shape }: Mark) {
    let x = points(x);
    let y = points(y);
    let [_, red, green, blue] = colour.to_be_bytes();
    surface.set_fill(Some(Fill { paint: rgb::Color::new(red, green, blue).into(), ..Fill::default() }));
    match shape {
        Shape::Text { run, size } => {
            surface.draw_text(
                Point::from_xy(x, y),
                fonts[run.font].clone(),
                points(size),
                &run.text,
                false,
                TextDirection::Auto,
            );
        }
        // A viewer would draw an empty box as a hairline.
        Shape::Box { width, height } if width <= 0 || height <= 0 => {}
        Shape::Box { width, height } => {
            let mut path = PathBuilder::new();
            if let Some(rect) = Rect::from_xywh(x, y, points(width), points(height)) {
                path.push_rect(rect);
            }
            if let Some(path) = path.finish() {
                surface.draw_path(&path);
            }
        }
    }
}

/// One PDF that holds all of `sheets`. Text that it cannot show properly adds to `warnings`.
pub(super) fn file(sheets: &[Sheet], fonts: &Fonts, warnings: &mut Vec<String>) -> Outcome<Vec<u8>> {
    let ruler = Ruler::new(fonts)?;
    let mut document = krilla::Document::new();
    let loaded: Option<Vec<Font>> = fonts.files().map(|file| Font::new(file.to_vec().into(), 0)).collect();
    let a4 = PageSettings::from_wh(points(PAGE_WIDTH), points(PAGE_HEIGHT));
    let (loaded, a4) = loaded.zip(a4).ok_or("a font cannot be read")?;

    let title = if let [sheet] = sheets { sheet.title.clone() } else { "Statements".to_owned() };
    let metadata = Metadata::new().title(title).language("en".to_owned()).creator("gpuledger".to_owned());
    document.set_metadata(metadata);

    let mut has_right_to_left = false;
    for marks in sheets.iter().flat_map(|sheet| pages(sheet, &ruler)) {
        has_right_to_left |= marks.iter().any(is_right_to_left_text);
        let mut page = document.start_page_with(a4.clone());
        let mut surface = page.surface();
        for mark in marks {
            paint(&mut surface, &loaded, mark);
        }
    }

    if has_right_to_left {
        warnings.push(
            "the PDF sets right-to-left words in left-to-right order; check them, or use --format html"
                .to_owned(),
        );
    }
    let missing = ruler.missing.take();
    if !missing.is_empty() {
        warnings.push(missing_glyph_warning(&missing));
    }
    document.finish().map_err(|error| format!("the PDF could not be made: {error:?}").into())
}

fn is_right_to_left_text(mark: &Mark) -> bool {
    matches!(&mark.shape, Shape::Text { run, .. } if run.text.starts_with(is_right_to_left))
}

fn missing_glyph_warning(missing: &BTreeSet<char>) -> String {
    let shown: Vec<String> = missing
        .iter()
        .take(MISSING_SHOWN_MAX)
        .map(|character| format!("{character} (U+{:04X})", u32::from(*character)))
        .collect();
    format!(
        "no font has a glyph for {}, so the PDF shows \u{fffd} instead; give --font a font that has them",
        shown.join(", ")
    )
}
