//! Puts text and boxes on A4 pages. Places are in hundredths of a point from the top left.

use super::fonts::{Ruler, Run, TextStyle};
use crate::page::plain;
use crate::sheet::Tone;

pub(super) const PAGE_WIDTH: i64 = 59_528;
pub(super) const PAGE_HEIGHT: i64 = 84_189;
pub(super) const MARGIN: i64 = 4600;
/// The width between the margins.
pub(super) const WIDTH: i64 = PAGE_WIDTH - 2 * MARGIN;
/// Only the footer goes below this.
pub(super) const BOTTOM: i64 = PAGE_HEIGHT - 5800;
/// The space between columns, and between blocks.
pub(super) const GUTTER: i64 = 1000;
/// The height of a line of text.
pub(super) const LINE: i64 = 1200;
pub(super) const PAD: i64 = 300;
pub(super) const RULE_HEIGHT: i64 = 40;

pub(super) const TITLE: TextStyle = TextStyle { size: 1900, is_bold: true };
pub(super) const FIGURE: TextStyle = TextStyle { size: 1500, is_bold: true };
pub(super) const HEADING: TextStyle = TextStyle { size: 1150, is_bold: true };
pub(super) const STRONG: TextStyle = TextStyle { size: 850, is_bold: true };
pub(super) const BODY: TextStyle = TextStyle { size: 850, is_bold: false };
pub(super) const SMALL: TextStyle = TextStyle { size: 750, is_bold: false };

/// A colour as `0xRRGGBB`.
pub(super) type Colour = u32;
pub(super) const INK: Colour = 0x17_202c;
pub(super) const FAINT: Colour = 0x56_6173;
pub(super) const RULE: Colour = 0xd9_dee6;
pub(super) const PANEL: Colour = 0xf3_f5f8;
pub(super) const NOTICE: Colour = 0xff_f5dc;
pub(super) const ALLOCATED: Colour = 0xc3_d7f0;

pub(super) fn colour(tone: Tone) -> Colour {
    match tone {
        Tone::Total => 0x66_758a,
        Tone::Adds => 0x7a_58b8,
        Tone::Lowers => 0x23_845f,
        Tone::Active => 0x17_56a9,
        Tone::Idle => 0xe2_a02b,
        Tone::Down => 0xc2_2f2f,
        Tone::Unknown => 0x9a_a4b2,
    }
}

pub(super) enum Shape {
    Box { width: i64, height: i64 },
    Text { run: Run, size: i64 },
}

/// One thing to paint. Its place is the top left of a box, or the start of a text's baseline.
pub(super) struct Mark {
    pub(super) x: i64,
    pub(super) y: i64,
    pub(super) colour: Colour,
    pub(super) shape: Shape,
}

/// Pages that are being filled from the top down.
pub(super) struct Layout<'a> {
    pub(super) ruler: &'a Ruler<'a>,
    pub(super) full_pages: Vec<Vec<Mark>>,
    /// The marks of the current page, in the order in which they are painted.
    pub(super) marks: Vec<Mark>,
    /// How far down the current page is filled.
    pub(super) y: i64,
}

impl<'a> Layout<'a> {
    pub(super) fn new(ruler: &'a Ruler<'a>) -> Self {
        Self { ruler, full_pages: Vec::new(), marks: Vec::new(), y: MARGIN }
    }

    pub(super) fn fill(&mut self, x: i64, y: i64, width: i64, height: i64, colour: Colour) {
        self.marks.push(Mark { x, y, colour, shape: Shape::Box { width, height } });
    }

    /// Draws a thin line from margin to margin.
    pub(super) fn rule(&mut self, y: i64) {
        self.fill(MARGIN, y, WIDTH, RULE_HEIGHT, RULE);
    }

    pub(super) fn write(&mut self, text: &str, left: i64, top: i64, style: TextStyle, colour: Colour) {
        let baseline = top + style.size;
        let mut x = left;
        for run in self.ruler.runs(text, style) {
            let width = run.width;
            self.marks.push(Mark { x, y: baseline, colour, shape: Shape::Text { run, size: style.size } });
            x += width;
        }
    }

    /// Writes `text` so that it ends at `right`.
    pub(super) fn write_before(
        &mut self,
        text: &str,
        right: i64,
        top: i64,
        style: TextStyle,
        colour: Colour,
    ) {
        let left = right - self.ruler.width(text, style);
        self.write(text, left, top, style, colour);
    }

    pub(super) fn wrap(&self, text: &str, style: TextStyle, room: i64) -> Vec<String> {
        self.ruler.wrap(&plain(text), style, room)
    }

    pub(super) fn turn_page(&mut self) {
        self.full_pages.push(std::mem::take(&mut self.marks));
        self.y = MARGIN;
    }

    /// Turns the page unless `height` fits or the page is empty, and says whether it did.
    pub(super) fn reserve(&mut self, height: i64) -> bool {
        let is_full = self.y + height > BOTTOM && self.y > MARGIN;
        if is_full {
            self.turn_page();
        }
        is_full
    }
}
