//! Lays out a table, and repeats its header on each page.

use super::fonts::TextStyle;
use super::layout::{BODY, Colour, FAINT, GUTTER, INK, LINE, Layout, MARGIN, PAD, SMALL, STRONG, WIDTH};
use crate::page::{Row, plain};
use crate::sheet::Table;

const TEXT_SIZE_MIN: i64 = 400;

/// The lines of each cell of a row.
type WrappedCells = Vec<Vec<String>>;

fn line_count(cells: &WrappedCells) -> usize {
    cells.iter().map(Vec::len).max().unwrap_or(0)
}

impl Layout<'_> {
    pub(super) fn table(&mut self, table: &Table) {
        let (widths, size) = self.fit_columns(table);
        let header = Row::from_iter(&table.header);
        let header_style = TextStyle { size: size.min(SMALL.size), is_bold: false };

        for (index, row) in table.rows.iter().enumerate() {
            let style = TextStyle { size, is_bold: Table::is_total(row) };
            let cells = self.wrap_cells(row, &widths, style);
            let notes: Vec<String> =
                row.notes.iter().flat_map(|note| self.wrap(note, SMALL, WIDTH)).collect();
            let height = (line_count(&cells) + notes.len()) as i64 * LINE + 2 * PAD;

            // Neither the header nor the last row is left alone on a page.
            let is_first = index == 0;
            let is_next_to_last = index + 2 == table.rows.len();
            let extra_height = if is_first || is_next_to_last { 3 * LINE } else { 0 };
            let is_on_new_page = self.reserve(height + extra_height);
            if is_first || is_on_new_page {
                let header_cells = self.wrap_cells(&header, &widths, header_style);
                self.write_cells(table, &header_cells, &widths, header_style, FAINT);
                self.y += PAD / 2;
            }

            self.rule(self.y);
            self.y += PAD;
            self.write_cells(table, &cells, &widths, style, INK);
            for note in notes {
                self.reserve(LINE);
                self.write(&note, MARGIN, self.y, SMALL, FAINT);
                self.y += 1000;
            }
            self.y += PAD / 2;
        }
        self.y += GUTTER;
    }

    /// Returns the width of each column, and the size of the text.
    ///
    /// Numbers get the width that they need, and text at most a quarter of the page. The first column
    /// takes whatever is left over. A table that is still too wide is set smaller.
    fn fit_columns(&self, table: &Table) -> (Vec<i64>, i64) {
        let natural_width = |column: usize| {
            let cells = table.rows.iter().filter_map(|row| row.indented_cells().into_iter().nth(column));
            let cells = cells.chain(table.header.get(column).cloned());
            cells.map(|cell| self.ruler.width(&plain(&cell), STRONG)).max().unwrap_or(0) + GUTTER
        };
        let mut widths: Vec<i64> = (0..table.header.len()).map(natural_width).collect();
        for (width, is_number) in widths.iter_mut().zip(&table.is_number) {
            if !is_number {
                *width = (*width).min(WIDTH / 4);
            }
        }

        let total = widths.iter().sum::<i64>().max(1);
        if total <= WIDTH
            && let Some(first) = widths.first_mut()
        {
            *first += WIDTH - total;
            return (widths, BODY.size);
        }
        let shrunk = widths.iter().map(|width| width * WIDTH / total).collect();
        (shrunk, (BODY.size * WIDTH / total).max(TEXT_SIZE_MIN))
    }

    fn wrap_cells(&self, row: &Row, widths: &[i64], style: TextStyle) -> WrappedCells {
        row.indented_cells()
            .iter()
            .zip(widths)
            .map(|(cell, width)| self.wrap(cell, style, width - GUTTER / 4))
            .collect()
    }

    fn write_cells(
        &mut self,
        table: &Table,
        cells: &WrappedCells,
        widths: &[i64],
        style: TextStyle,
        colour: Colour,
    ) {
        for index in 0..line_count(cells) {
            self.reserve(LINE);
            let mut x = MARGIN;
            for ((lines, width), is_number) in cells.iter().zip(widths).zip(&table.is_number) {
                match lines.get(index) {
                    Some(line) if *is_number => self.write_before(line, x + width, self.y, style, colour),
                    Some(line) => self.write(line, x, self.y, style, colour),
                    None => {}
                }
                x += width;
            }
            self.y += LINE;
        }
    }
}
