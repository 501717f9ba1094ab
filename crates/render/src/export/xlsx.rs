//! Writes grids as an Excel workbook, one to a worksheet.

use rust_xlsxwriter::{Chart, ChartType, Format, Workbook, Worksheet};

use super::Outcome;
use super::tables::{Cell, Grid};

/// The most characters that a cell holds.
const CELL_CHARACTERS_MAX: usize = 32_767;
const COLUMN_PIXELS_MAX: u32 = 420;
const NUMBER_COLUMN_CHARACTERS: u32 = 18;
/// How many rows apart a worksheet's charts are.
const CHART_ROWS: u32 = 16;

/// A line chart beside a worksheet's table, which plots some of its columns against its column `Start`.
pub(crate) struct LineChart {
    pub(crate) sheet: &'static str,
    pub(crate) title: &'static str,
    /// The headings of the columns to plot, without the unit that follows a comma.
    pub(crate) columns: &'static [&'static str],
}

impl LineChart {
    /// Returns `None` if there is no number to draw.
    fn chart(&self, grid: &Grid) -> Option<Chart> {
        let column_named =
            |name: &str| grid.header.iter().position(|heading| heading.split(',').next() == Some(name));
        let is_number = |cell: &Cell| matches!(cell, Cell::Number(digits) if !digits.is_empty());
        let has_number = |column: &usize| grid.rows.iter().filter_map(|row| row.get(*column)).any(is_number);
        let range = |column: usize| (self.sheet, 1, column as u16, grid.rows.len() as u32, column as u16);

        let drawn: Vec<usize> =
            self.columns.iter().copied().filter_map(column_named).filter(has_number).collect();
        if drawn.is_empty() {
            return None;
        }
        let starts = range(column_named("Start")?);

        let mut chart = Chart::new(ChartType::Line);
        chart.title().set_name(self.title);
        for column in drawn {
            chart
                .add_series()
                .set_name((self.sheet, 0, column as u16))
                .set_categories(starts)
                .set_values(range(column));
        }
        Some(chart)
    }
}

/// `grids` has each worksheet's name and its table.
pub(crate) fn workbook_file(grids: Vec<(impl Into<String>, Grid)>, charts: &[LineChart]) -> Outcome<Vec<u8>> {
    let mut book = Workbook::new();
    let bold = Format::new().set_bold();
    for (name, grid) in grids {
        let sheet = book.add_worksheet().set_name(name)?;
        sheet.write_row_with_format(0, 0, &grid.header, &bold)?.set_freeze_panes(1, 0)?;
        for (row, cells) in (1..).zip(&grid.rows) {
            for (column, cell) in (0..).zip(cells) {
                write_cell(sheet, row, column, cell)?;
            }
        }
        insert_charts(sheet, &grid, charts)?;
        fit_columns(sheet, &grid)?;
    }
    Ok(book.save_to_buffer()?)
}

fn write_cell(sheet: &mut Worksheet, row: u32, column: u16, cell: &Cell) -> Outcome<()> {
    match cell {
        Cell::Text(text) => {
            // A string cell is never run as a formula, whatever it starts with.
            let text: String = text.chars().take(CELL_CHARACTERS_MAX).collect();
            sheet.write_string(row, column, text)?;
        }
        Cell::Number(digits) if digits.is_empty() => {}
        Cell::Number(digits) => {
            let decimals = match digits.split_once('.') {
                Some((_, fraction)) => format!(".{}", "0".repeat(fraction.len())),
                None => String::new(),
            };
            let format = Format::new().set_num_format(format!("#,##0{decimals}"));
            // A float is the only kind of number that a workbook has. Nothing is worked out with it here.
            sheet.write_number_with_format(row, column, digits.parse::<f64>()?, &format)?;
        }
    }
    Ok(())
}

/// Puts those of `charts` that belong to `sheet` to the right of its table, one below another.
fn insert_charts(sheet: &mut Worksheet, grid: &Grid, charts: &[LineChart]) -> Outcome<()> {
    let own: Vec<Chart> = charts
        .iter()
        .filter(|lines| lines.sheet == sheet.name())
        .filter_map(|lines| lines.chart(grid))
        .collect();
    for (index, chart) in (0..).zip(&own) {
        sheet.insert_chart(1 + index * CHART_ROWS, grid.header.len() as u16 + 1, chart)?;
    }
    Ok(())
}

fn fit_columns(sheet: &mut Worksheet, grid: &Grid) -> Outcome<()> {
    sheet.set_autofit_max_width(COLUMN_PIXELS_MAX).autofit();
    // Autofit does not know how a number will be shown, so columns of numbers get a fixed width.
    let Some(first_row) = grid.rows.first() else { return Ok(()) };
    for (column, cell) in (0..).zip(first_row) {
        if matches!(cell, Cell::Number(_)) {
            sheet.set_column_width(column, NUMBER_COLUMN_CHARACTERS)?;
        }
    }
    Ok(())
}
