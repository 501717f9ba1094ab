//! Lays sheets out on A4 pages, in hundredths of a point from the top left.

use super::fonts::{Ruler, Run, Type};
use crate::page::{Row, plain};
use crate::sheet::{Answer, Block, Bridge, Days, Sheet, Table, Tone};

pub(super) const PAGE: (i64, i64) = (59_528, 84_189);
const MARGIN: i64 = 4600;
const WIDTH: i64 = PAGE.0 - 2 * MARGIN;
const BOTTOM: i64 = PAGE.1 - 5800;
const GUTTER: i64 = 1000;
const LINE: i64 = 1200;
const PAD: i64 = 300;

const TITLE: Type = Type { size: 1900, is_bold: true };
const FIGURE: Type = Type { size: 1500, is_bold: true };
const HEADING: Type = Type { size: 1150, is_bold: true };
const STRONG: Type = Type { size: 850, is_bold: true };
const BODY: Type = Type { size: 850, is_bold: false };
const SMALL: Type = Type { size: 750, is_bold: false };

type Colour = u32;
const INK: Colour = 0x17_202c;
const FAINT: Colour = 0x56_6173;
const RULE: Colour = 0xd9_dee6;
const PANEL: Colour = 0xf3_f5f8;
const NOTICE: Colour = 0xff_f5dc;
const HELD: Colour = 0xc3_d7f0;

fn colour(tone: Tone) -> Colour {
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
    Box {
        width: i64,
        height: i64,
    },
    /// Its place is the start of its baseline.
    Text {
        run: Run,
        size: i64,
    },
}

pub(super) struct Mark {
    pub(super) at: (i64, i64),
    pub(super) colour: Colour,
    pub(super) shape: Shape,
}

struct Layout<'a> {
    ruler: &'a Ruler<'a>,
    done: Vec<Vec<Mark>>,
    marks: Vec<Mark>,
    y: i64,
}

pub(super) fn pages(sheet: &Sheet, ruler: &Ruler) -> Vec<Vec<Mark>> {
    let mut layout = Layout { ruler, done: Vec::new(), marks: Vec::new(), y: MARGIN };
    layout.write(&sheet.title, (MARGIN, MARGIN), TITLE, INK);
    layout.write_before(sheet.mark.unwrap_or_default(), (MARGIN + WIDTH, MARGIN), TITLE, colour(Tone::Down));
    layout.y += 3200;
    let mut blocks = sheet.blocks.iter().peekable();
    while let Some(block) = blocks.next() {
        match (block, blocks.next_if(|next| matches!((block, next), (Block::Bridge(_), Block::Bridge(_))))) {
            (Block::Bridge(left), Some(Block::Bridge(right))) => layout.bridges(&[left, right]),
            _ => layout.block(block),
        }
    }
    layout.turn();
    let mut pages = std::mem::take(&mut layout.done);
    let count = pages.len();
    for (number, page) in (1..).zip(&mut pages) {
        let name = sheet.mark.map_or(sheet.title.clone(), |mark| format!("{mark} · {}", sheet.title));
        layout.write(&name, (MARGIN, BOTTOM + 1800), SMALL, FAINT);
        layout.write_before(
            &format!("Page {number} of {count}"),
            (MARGIN + WIDTH, BOTTOM + 1800),
            SMALL,
            FAINT,
        );
        page.append(&mut layout.marks);
    }
    pages
}

impl Layout<'_> {
    fn fill(&mut self, at: (i64, i64), (width, height): (i64, i64), colour: Colour) {
        self.marks.push(Mark { at, colour, shape: Shape::Box { width, height } });
    }

    fn write(&mut self, text: &str, (mut x, top): (i64, i64), style: Type, colour: Colour) {
        for run in self.ruler.runs(text, style) {
            let at = (x, top + style.size);
            x += run.width;
            self.marks.push(Mark { at, colour, shape: Shape::Text { run, size: style.size } });
        }
    }

    fn write_before(&mut self, text: &str, (right, top): (i64, i64), style: Type, colour: Colour) {
        self.write(text, (right - self.ruler.width(text, style), top), style, colour);
    }

    fn wrap(&self, text: &str, style: Type, room: i64) -> Vec<String> {
        self.ruler.wrap(&plain(text), style, room)
    }

    fn turn(&mut self) {
        self.done.push(std::mem::take(&mut self.marks));
        self.y = MARGIN;
    }

    /// Turns the page unless `height` fits, and says whether it did.
    fn reserve(&mut self, height: i64) -> bool {
        let is_full = self.y + height > BOTTOM && self.y > MARGIN;
        if is_full {
            self.turn();
        }
        is_full
    }

    fn paragraph(&mut self, text: &str, ground: Option<Colour>) {
        let inset = if ground.is_some() { 2 * PAD } else { 0 };
        let lines: Vec<String> =
            text.lines().flat_map(|line| self.wrap(line, BODY, WIDTH - 2 * inset)).collect();
        self.y += inset / 2;
        for line in lines {
            self.reserve(LINE);
            if let Some(ground) = ground {
                // Under everything, or it would cover the line above.
                self.marks.insert(
                    0,
                    Mark {
                        at: (MARGIN, self.y - PAD),
                        colour: ground,
                        shape: Shape::Box { width: WIDTH, height: LINE + 2 * PAD },
                    },
                );
            }
            self.write(&line, (MARGIN + inset, self.y), BODY, INK);
            self.y += LINE;
        }
        self.y += 2 * PAD + inset / 2;
    }

    fn block(&mut self, block: &Block) {
        match block {
            Block::Facts(facts) => {
                for (label, value) in facts {
                    self.write(label, (MARGIN, self.y), BODY, FAINT);
                    for line in self.wrap(value, BODY, WIDTH - 5000) {
                        self.reserve(LINE);
                        self.write(&line, (MARGIN + 5000, self.y), BODY, INK);
                        self.y += LINE + 100;
                    }
                }
                self.y += GUTTER;
            }
            Block::Answers(answers) => self.answers(answers),
            Block::Heading(text) => {
                self.y += GUTTER;
                self.reserve(9 * LINE);
                self.write(text, (MARGIN, self.y), HEADING, INK);
                self.y += 1900;
            }
            Block::Text(text) => self.paragraph(text, None),
            Block::Notice(text) => self.paragraph(text, Some(NOTICE)),
            Block::Code(text) => self.paragraph(text, Some(PANEL)),
            Block::Table(table) => self.table(table),
            Block::Bridge(bridge) => self.bridges(&[bridge]),
            Block::Days(days) => self.days(days),
            // No statement has one, and its figures are in a table too.
            Block::Trend(_) => {}
        }
    }

    fn answers(&mut self, answers: &[Answer]) {
        let step = (WIDTH + 2 * PAD) / answers.len().max(1) as i64;
        let (width, room) = (step - 2 * PAD, step - 8 * PAD);
        let details: Vec<Vec<String>> = answers.iter().map(|it| self.wrap(&it.detail, SMALL, room)).collect();
        let height = 6400 + 1000 * details.iter().map(Vec::len).max().unwrap_or(0) as i64;
        self.reserve(height);
        for ((index, answer), detail) in (0..).zip(answers).zip(details) {
            let (x, y) = (MARGIN + index * step + 3 * PAD, self.y);
            let size = FIGURE.size.min(FIGURE.size * room / self.ruler.width(&answer.figure, FIGURE).max(1));
            self.fill((x - 3 * PAD, y), (width, height), PANEL);
            self.write(answer.question, (x, y + 700), BODY, FAINT);
            self.write(
                &answer.figure,
                (x, y + 2000),
                Type { size, ..FIGURE },
                if index == 0 { colour(Tone::Active) } else { INK },
            );
            self.write(&answer.unit, (x, y + 3950), BODY, INK);
            (0..)
                .zip(detail)
                .for_each(|(row, line)| self.write(&line, (x, y + 5500 + row * 1000), SMALL, FAINT));
        }
        self.y += height + 2 * GUTTER;
    }

    fn bridges(&mut self, bridges: &[&Bridge]) {
        let (step, pitch) = ((WIDTH + 2 * GUTTER) / bridges.len() as i64, 1500);
        let height = 1800 + pitch * bridges.iter().map(|it| it.bars.len()).max().unwrap_or(0) as i64;
        self.reserve(height);
        for (index, bridge) in (0..).zip(bridges) {
            let (left, right) = (MARGIN + index * step, MARGIN + (index + 1) * step - 2 * GUTTER);
            let style = |tone| if matches!(tone, Tone::Total | Tone::Active) { STRONG } else { BODY };
            let widest = |of: fn(&crate::sheet::Bar) -> &str| {
                bridge.bars.iter().map(|it| self.ruler.width(of(it), style(it.tone))).max().unwrap_or(0)
                    + 2 * PAD
            };
            let start = left + widest(|it| it.label);
            let room = (right - widest(|it| &it.figure) - start).max(0);
            self.write(&bridge.title, (left, self.y), STRONG, INK);
            for (row, bar) in (0..).zip(&bridge.bars) {
                let y = self.y + 1800 + row * pitch;
                self.write(bar.label, (left, y), style(bar.tone), INK);
                self.fill(
                    (start + room * bar.start / 1000, y),
                    (room * bar.length / 1000, 1100),
                    colour(bar.tone),
                );
                self.write_before(&bar.figure, (right, y), style(bar.tone), INK);
            }
        }
        self.y += height + 2 * GUTTER;
    }

    fn days(&mut self, chart: &Days) {
        let (height, step) = (10_000, WIDTH / chart.days.len().max(28) as i64);
        self.reserve(height + 4600);
        self.write(Days::TITLE, (MARGIN, self.y), STRONG, INK);
        let keys = [
            ("Reserved", (1200, 130), INK),
            ("Allocated", (1200, 800), HELD),
            ("Active", (600, 800), colour(Tone::Active)),
        ];
        for (index, (label, size, colour)) in (0..).zip(keys) {
            let x = MARGIN + WIDTH - 17_000 + index * 6400;
            self.fill((x + 1200 - size.0, self.y + 500 - size.1 / 2), size, colour);
            self.write(label, (x + 1600, self.y), SMALL, FAINT);
        }
        self.write(&chart.top, (MARGIN, self.y + 1600), SMALL, FAINT);
        let base = self.y + 2700 + height;
        [base - height, base].into_iter().for_each(|y| self.fill((MARGIN, y), (WIDTH, 40), RULE));
        for (index, (day, hours)) in (0..).zip(&chart.days) {
            let (x, [reserved, allocated, active]) =
                (MARGIN + index * step, hours.map(|it| it * height / 1000));
            self.fill((x + step / 10, base - allocated), (step * 8 / 10, allocated), HELD);
            self.fill((x + step * 3 / 10, base - active), (step * 4 / 10, active), colour(Tone::Active));
            self.fill((x, base - reserved - 65), (step + 20, 130), INK);
            self.write(day, (x + (step - self.ruler.width(day, SMALL)) / 2, base + PAD), SMALL, FAINT);
        }
        self.y = base + 2000;
    }

    /// Numbers get the width that they need, and text shares the rest. A table that is still too
    /// wide is set smaller.
    fn columns(&self, table: &Table) -> (Vec<i64>, i64) {
        let natural = |column: usize| {
            let cells = table.rows.iter().filter_map(|row| row.indented_cells().into_iter().nth(column));
            let cells = cells.chain(table.header.get(column).cloned());
            cells.map(|cell| self.ruler.width(&plain(&cell), STRONG)).max().unwrap_or(0) + GUTTER
        };
        let mut widths: Vec<i64> = (0..table.header.len()).map(natural).collect();
        for (width, _) in widths.iter_mut().zip(&table.is_number).filter(|(_, is_number)| !**is_number) {
            *width = (*width).min(WIDTH / 4);
        }
        let total = widths.iter().sum::<i64>().max(1);
        if let Some(first) = widths.first_mut().filter(|_| total <= WIDTH) {
            *first += WIDTH - total;
            return (widths, BODY.size);
        }
        (widths.iter().map(|width| width * WIDTH / total).collect(), (BODY.size * WIDTH / total).max(400))
    }

    fn table(&mut self, table: &Table) {
        let (widths, size) = self.columns(table);
        let (header, mut needs_header) = (Row::from_iter(&table.header), true);
        for (index, row) in table.rows.iter().enumerate() {
            let style = Type { size, is_bold: Table::is_total(row) };
            let cells = self.cells(row, &widths, style);
            let notes: Vec<String> =
                row.notes.iter().flat_map(|note| self.wrap(note, SMALL, WIDTH)).collect();
            let height =
                (cells.iter().map(Vec::len).max().unwrap_or(0) + notes.len()) as i64 * LINE + 2 * PAD;
            // Neither the header nor the last row is left alone on a page.
            let company = if needs_header || index + 2 == table.rows.len() { 3 * LINE } else { 0 };
            if self.reserve(height + company) || needs_header {
                let style = Type { size: size.min(SMALL.size), is_bold: false };
                self.set_cells(table, &self.cells(&header, &widths, style), &widths, style, FAINT);
                (self.y, needs_header) = (self.y + PAD / 2, false);
            }
            self.fill((MARGIN, self.y), (WIDTH, 40), RULE);
            self.y += PAD;
            self.set_cells(table, &cells, &widths, style, INK);
            for note in notes {
                self.reserve(LINE);
                self.write(&note, (MARGIN, self.y), SMALL, FAINT);
                self.y += 1000;
            }
            self.y += PAD / 2;
        }
        self.y += GUTTER;
    }

    fn cells(&self, row: &Row, widths: &[i64], style: Type) -> Vec<Vec<String>> {
        row.indented_cells()
            .iter()
            .zip(widths)
            .map(|(cell, width)| self.wrap(cell, style, width - GUTTER / 4))
            .collect()
    }

    fn set_cells(
        &mut self,
        table: &Table,
        cells: &[Vec<String>],
        widths: &[i64],
        style: Type,
        colour: Colour,
    ) {
        for index in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            self.reserve(LINE);
            let mut x = MARGIN;
            for ((lines, width), is_number) in cells.iter().zip(widths).zip(&table.is_number) {
                match lines.get(index) {
                    Some(line) if *is_number => self.write_before(line, (x + width, self.y), style, colour),
                    Some(line) => self.write(line, (x, self.y), style, colour),
                    None => {}
                }
                x += width;
            }
            self.y += LINE;
        }
    }
}
