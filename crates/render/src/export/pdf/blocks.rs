//! Lays out a sheet: its title, each of its blocks, and the footers.

use super::fonts::{Ruler, TextStyle};
use super::layout::{
    BODY, BOTTOM, Colour, FAINT, FIGURE, GUTTER, HEADING, INK, LINE, Layout, MARGIN, Mark, NOTICE, PAD,
    PANEL, SMALL, Shape, TITLE, WIDTH, colour,
};
use crate::sheet::{Answer, Block, Sheet, Tone};

const FACT_LABEL_WIDTH: i64 = 8200;
const FOOTER_TOP: i64 = BOTTOM + 1800;

/// The marks of each page of `sheet`.
pub(super) fn pages(sheet: &Sheet, ruler: &Ruler) -> Vec<Vec<Mark>> {
    let mut layout = Layout::new(ruler);
    layout.write(&sheet.title, MARGIN, MARGIN, TITLE, INK);
    layout.write_before(sheet.mark.unwrap_or_default(), MARGIN + WIDTH, MARGIN, TITLE, colour(Tone::Down));
    layout.y += 3200;

    let mut blocks = sheet.blocks.iter().peekable();
    while let Some(block) = blocks.next() {
        // Two bridges in a row go side by side.
        if let (Block::Bridge(left), Some(Block::Bridge(right))) = (block, blocks.peek().copied()) {
            layout.bridges(&[left, right]);
            blocks.next();
        } else {
            layout.block(block);
        }
    }
    layout.turn_page();

    // The footers come last, since they give the count of pages.
    let mut pages = std::mem::take(&mut layout.full_pages);
    let count = pages.len();
    let name = sheet.mark.map_or(sheet.title.clone(), |mark| format!("{mark} · {}", sheet.title));
    for (number, page) in (1..).zip(&mut pages) {
        layout.write(&name, MARGIN, FOOTER_TOP, SMALL, FAINT);
        layout.write_before(&format!("Page {number} of {count}"), MARGIN + WIDTH, FOOTER_TOP, SMALL, FAINT);
        page.append(&mut layout.marks);
    }
    pages
}

impl Layout<'_> {
    fn block(&mut self, block: &Block) {
        match block {
            Block::Facts(facts) => self.facts(facts),
            Block::Answers(answers) => self.answers(answers),
            Block::Heading(text) => self.heading(text),
            Block::Text(text) => self.paragraph(text, None),
            Block::Notice(text) => self.paragraph(text, Some(NOTICE)),
            Block::Code(text) => self.paragraph(text, Some(PANEL)),
            Block::Table(table) => self.table(table),
            Block::Bridge(bridge) => self.bridges(&[bridge]),
            Block::Days(days) => self.days(days),
            // No statement has a trend, and a trend's figures are in a table too.
            Block::Trend(_) => {}
        }
    }

    fn facts(&mut self, facts: &[(&str, String)]) {
        for (label, value) in facts {
            self.write(label, MARGIN, self.y, BODY, FAINT);
            for line in self.wrap(value, BODY, WIDTH - FACT_LABEL_WIDTH) {
                self.reserve(LINE);
                self.write(&line, MARGIN + FACT_LABEL_WIDTH, self.y, BODY, INK);
                self.y += LINE + 100;
            }
        }
        self.y += GUTTER;
    }

    fn heading(&mut self, text: &str) {
        self.y += GUTTER;
        // A heading stays with the first lines of its section.
        self.reserve(9 * LINE);
        self.write(text, MARGIN, self.y, HEADING, INK);
        self.y += 1900;
    }

    fn paragraph(&mut self, text: &str, background: Option<Colour>) {
        let inset = if background.is_some() { 2 * PAD } else { 0 };
        let lines: Vec<String> =
            text.lines().flat_map(|line| self.wrap(line, BODY, WIDTH - 2 * inset)).collect();
        self.y += inset / 2;
        for line in lines {
            self.reserve(LINE);
            if let Some(colour) = background {
                // The background is painted first, or it would cover the line above.
                let shape = Shape::Box { width: WIDTH, height: LINE + 2 * PAD };
                self.marks.insert(0, Mark { x: MARGIN, y: self.y - PAD, colour, shape });
            }
            self.write(&line, MARGIN + inset, self.y, BODY, INK);
            self.y += LINE;
        }
        self.y += 2 * PAD + inset / 2;
    }

    /// Sets the answers as a row of cards.
    fn answers(&mut self, answers: &[Answer]) {
        let step = (WIDTH + 2 * PAD) / answers.len().max(1) as i64;
        let card_width = step - 2 * PAD;
        let room = step - 8 * PAD;
        let details: Vec<Vec<String>> =
            answers.iter().map(|answer| self.wrap(&answer.detail, SMALL, room)).collect();
        let height = 6400 + 1000 * details.iter().map(Vec::len).max().unwrap_or(0) as i64;
        self.reserve(height);

        let y = self.y;
        for ((index, answer), detail) in (0..).zip(answers).zip(details) {
            let card_left = MARGIN + index * step;
            let x = card_left + 3 * PAD;
            // A long figure shrinks to fit its card.
            let fitting_size = FIGURE.size * room / self.ruler.width(&answer.figure, FIGURE).max(1);
            let figure_style = TextStyle { size: FIGURE.size.min(fitting_size), ..FIGURE };
            let figure_colour = if index == 0 { colour(Tone::Active) } else { INK };

            self.fill(card_left, y, card_width, height, PANEL);
            self.write(answer.question, x, y + 700, BODY, FAINT);
            self.write(&answer.figure, x, y + 2000, figure_style, figure_colour);
            self.write(&answer.unit, x, y + 3950, BODY, INK);
            for (row, line) in (0..).zip(detail) {
                self.write(&line, x, y + 5500 + row * 1000, SMALL, FAINT);
            }
        }
        self.y += height + 2 * GUTTER;
    }
}
