//! Paints laid-out pages into a PDF.

mod fonts;
mod layout;

use krilla::color::rgb;
use krilla::geom::{PathBuilder, Point, Rect};
use krilla::metadata::Metadata;
use krilla::page::PageSettings;
use krilla::paint::Fill;
use krilla::surface::Surface;
use krilla::text::{Font, TextDirection};

use super::Outcome;
use crate::sheet::Sheet;
use fonts::{Ruler, is_right_to_left};
use layout::{Mark, PAGE, Shape, pages};

pub use fonts::Fonts;

const MISSING_SHOWN_MAX: usize = 20;

#[expect(clippy::float_arithmetic, reason = "a place on a page, not hours or money")]
fn points(hundredths: i64) -> f32 {
    hundredths as f32 / 100.0
}

fn paint(surface: &mut Surface, fonts: &[Font], Mark { at, colour, shape }: Mark) {
    let ([_, red, green, blue], [x, y]) = (colour.to_be_bytes(), [at.0, at.1].map(points));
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
        // A viewer would draw it as a hairline.
        Shape::Box { width, height } if width <= 0 || height <= 0 => {}
        Shape::Box { width, height } => {
            let mut path = PathBuilder::new();
            Rect::from_xywh(x, y, points(width), points(height))
                .into_iter()
                .for_each(|rect| path.push_rect(rect));
            path.finish().iter().for_each(|path| surface.draw_path(path));
        }
    }
}

pub(super) fn file(sheets: &[Sheet], fonts: &Fonts, warnings: &mut Vec<String>) -> Outcome<Vec<u8>> {
    let (ruler, mut document) = (Ruler::new(fonts)?, krilla::Document::new());
    let loaded: Option<Vec<Font>> = fonts.files().map(|file| Font::new(file.to_vec().into(), 0)).collect();
    let (loaded, a4) =
        loaded.zip(PageSettings::from_wh(points(PAGE.0), points(PAGE.1))).ok_or("a font cannot be read")?;
    let title = if let [sheet] = sheets { sheet.title.clone() } else { "Statements".to_owned() };
    document
        .set_metadata(Metadata::new().title(title).language("en".to_owned()).creator("gpuledger".to_owned()));
    let mut has_right_to_left = false;
    for marks in sheets.iter().flat_map(|sheet| pages(sheet, &ruler)) {
        has_right_to_left |= marks
            .iter()
            .any(|it| matches!(&it.shape, Shape::Text { run, .. } if run.text.starts_with(is_right_to_left)));
        let mut page = document.start_page_with(a4.clone());
        let mut surface = page.surface();
        marks.into_iter().for_each(|mark| paint(&mut surface, &loaded, mark));
    }
    if has_right_to_left {
        warnings.push(
            "the PDF sets right-to-left words in left-to-right order; check them, or use --format html"
                .to_owned(),
        );
    }
    let missing = ruler.missing.take();
    if !missing.is_empty() {
        let shown: Vec<String> = missing
            .iter()
            .take(MISSING_SHOWN_MAX)
            .map(|it| format!("{it} (U+{:04X})", u32::from(*it)))
            .collect();
        warnings.push(format!(
            "no font has a glyph for {}, so the PDF shows \u{fffd} instead; give --font a font that has them",
            shown.join(", ")
        ));
    }
    document.finish().map_err(|error| format!("the PDF could not be made: {error:?}").into())
}
