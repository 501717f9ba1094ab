//! The workbook.

use rust_xlsxwriter::{Chart, ChartType, Format, Workbook};

use super::Outcome;
use super::tables::{Cell, Grid};

/// The most that a cell holds.
const CELL_CHARACTERS_MAX: usize = 32_767;
const COLUMN_PIXELS_MAX: u32 = 420;
const CHART_ROWS: u32 = 16;

/// A line chart beside a sheet's table, of the columns whose headings begin so, against its column `Start`.
pub(crate) struct Lines {
    pub(crate) sheet: &'static str,
    pub(crate) title: &'static str,
    pub(crate) columns: &'static [&'static str],
}

impl Lines {
    /// `None` with no number to draw.
    fn chart(&self, grid: &Grid) -> Option<Chart> {
        let column = |name: &str| grid.header.iter().position(|it| it.split(',').next() == Some(name));
        let has_number = |column: &usize| {
            grid.rows.iter().any(|row| matches!(row.get(*column), Some(Cell::Number(it)) if !it.is_empty()))
        };
        let range = |column: usize| (self.sheet, 1, column as u16, grid.rows.len() as u32, column as u16);
        let drawn = Vec::from_iter(self.columns.iter().copied().filter_map(column).filter(has_number));
        let (mut chart, starts) = (Chart::new(ChartType::Line), range(column("Start")?));
        chart.title().set_name(self.title);
        for column in &drawn {
            chart
                .add_series()
                .set_name((self.sheet, 0, *column as u16))
                .set_categories(starts)
                .set_values(range(*column));
        }
        (!drawn.is_empty()).then_some(chart)
    }
}

pub(crate) fn workbook_file(grids: Vec<(impl Into<String>, Grid)>, charts: &[Lines]) -> Outcome<Vec<u8>> {
    let (mut book, bold) = (Workbook::new(), Format::new().set_bold());
    for (name, grid) in grids {
        let sheet = book.add_worksheet().set_name(name)?;
        sheet.write_row_with_format(0, 0, &grid.header, &bold)?.set_freeze_panes(1, 0)?;
        for (row, cells) in (1..).zip(&grid.rows) {
            for (column, cell) in (0..).zip(cells) {
                match cell {
                    // A string cell is never run, whatever it starts with.
                    Cell::Text(text) => sheet.write_string(
                        row,
                        column,
                        text.chars().take(CELL_CHARACTERS_MAX).collect::<String>(),
                    )?,
                    Cell::Number(digits) if digits.is_empty() => continue,
                    // The format has no other kind of number. Nothing is worked out with it here.
                    Cell::Number(digits) => {
                        let decimals = digits
                            .split_once('.')
                            .map_or(String::new(), |it| format!(".{}", "0".repeat(it.1.len())));
                        let format = Format::new().set_num_format(format!("#,##0{decimals}"));
                        sheet.write_number_with_format(row, column, digits.parse::<f64>()?, &format)?
                    }
                };
            }
        }
        let own = Vec::from_iter(
            charts.iter().filter(|it| it.sheet == sheet.name()).filter_map(|it| it.chart(&grid)),
        );
        for (index, chart) in (0..).zip(&own) {
            sheet.insert_chart(1 + index * CHART_ROWS, grid.header.len() as u16 + 1, chart)?;
        }
        sheet.set_autofit_max_width(COLUMN_PIXELS_MAX).autofit();
        // Fitting does not know how a number will be shown.
        for (column, _) in
            (0..).zip(grid.rows.first().into_iter().flatten()).filter(|it| matches!(it.1, Cell::Number(_)))
        {
            sheet.set_column_width(column, 18)?;
        }
    }
    Ok(book.save_to_buffer()?)
}
