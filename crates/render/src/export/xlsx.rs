//! The workbook.

use rust_xlsxwriter::{Format, Workbook};

use super::Outcome;
use super::tables::{Cell, Grid};

/// The most that a cell holds.
const CELL_CHARACTERS_MAX: usize = 32_767;
const COLUMN_PIXELS_MAX: u32 = 420;

pub(crate) fn file(grids: Vec<(impl Into<String>, Grid)>) -> Outcome<Vec<u8>> {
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
