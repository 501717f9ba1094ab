//! Rewrites each worksheet of an xlsx workbook as CSV.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use gpuledger_core::Invalid;

use super::rows::Rows;
use super::source::{Source, unpacked_bytes_max};
use super::text::unreadable;
use crate::outcome::Diagnostic;

const WORKBOOK_BYTES_MAX: u64 = 2 << 30;
const ROWS_MAX: u32 = 1 << 20;
const COLUMNS_MAX: u32 = 16_384;

type Workbook = Xlsx<BufReader<File>>;

/// Each worksheet that is not blank, as CSV whose line numbers are the sheet's row numbers.
pub(super) fn worksheets(mut file: File) -> Result<Vec<Source>, Diagnostic> {
    check_unpacked_size(&file)?;
    file.rewind().map_err(unreadable)?;
    let mut book = Xlsx::new(BufReader::new(file)).map_err(broken)?;

    let mut sources = Vec::new();
    let sheets = book.sheets_metadata().to_vec();
    for sheet in sheets.into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        let mut doubt = doubt_from_merged_cells(&mut book, &sheet.name)?;
        let rows = read_rows(&mut book, &sheet.name, &mut doubt)?;
        if !rows.is_blank() {
            let is_hidden = sheet.visible != SheetVisible::Visible;
            let source = rows.finish(None).map_err(unreadable)?;
            sources.push(source.into_worksheet(sheet.name, is_hidden, doubt));
        }
    }
    Ok(sources)
}

fn broken(error: impl Display) -> Diagnostic {
    Diagnostic::new(
        0,
        format!("this is not an xlsx workbook that can be read ({error})"),
        "save it as xlsx or CSV, or unpack the archive",
    )
}

/// Unpacks every member of the archive and discards it, to refuse a workbook that is too large to parse.
fn check_unpacked_size(file: &File) -> Result<(), Diagnostic> {
    let room = unpacked_bytes_max(file.metadata().map_err(unreadable)?.len()).min(WORKBOOK_BYTES_MAX);
    let mut archive = zip::ZipArchive::new(file).map_err(broken)?;
    let mut unpacked = 0;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(broken)?;
        unpacked += io::copy(&mut member.take(room + 1 - unpacked), &mut io::sink()).map_err(broken)?;
        if unpacked > room {
            let problem = format!("the workbook unpacks to over {room} bytes");
            return Err(Diagnostic::new(0, problem, "save it as CSV"));
        }
    }
    Ok(())
}

fn doubt_from_merged_cells(book: &mut Workbook, sheet: &str) -> Result<Option<Invalid>, Diagnostic> {
    for merge in book.merge_cells_by_sheet_name(sheet).map_err(broken)? {
        let (first_row, _) = merge.start;
        let (last_row, _) = merge.end;
        if first_row != last_row {
            let problem = format!(
                "cells are merged down from row {}, so only the first has a value",
                u64::from(first_row) + 1
            );
            return Ok(Some(Invalid::new(problem, "unmerge them, and fill in each")));
        }
    }
    Ok(None)
}

/// The row and column of each cell that holds a formula.
fn formula_positions(book: &mut Workbook, sheet: &str) -> Result<HashSet<(u32, u32)>, Diagnostic> {
    let mut positions = HashSet::new();
    let mut cells = book.worksheet_cells_reader(sheet).map_err(broken)?;
    while let Some(cell) = cells.next_formula().map_err(broken)? {
        if !cell.get_value().is_empty() {
            positions.insert(cell.get_position());
        }
    }
    Ok(positions)
}

/// Reads a sheet's cells. A formula with no value sets `doubt`, unless that is set already.
fn read_rows(book: &mut Workbook, sheet: &str, doubt: &mut Option<Invalid>) -> Result<Rows, Diagnostic> {
    let formulas = formula_positions(book, sheet)?;
    let mut cells = book.worksheet_cells_reader(sheet).map_err(broken)?;
    let mut rows = Rows::new().map_err(unreadable)?;
    let mut row = Vec::new();
    let mut written_count = 0;
    while let Some(cell) = cells.next_cell().map_err(broken)? {
        let (row_index, column_index) = cell.get_position();
        let text = cell_text(cell.get_value());
        if row_index > ROWS_MAX || column_index >= COLUMNS_MAX {
            return Err(broken("a cell is outside the sheet"));
        }
        if *cell.get_value() == DataRef::Empty && formulas.contains(&(row_index, column_index)) {
            let problem = format!("a formula in row {} has never been calculated", row_index + 1);
            let remedy = "open the workbook in a spreadsheet program, and save it";
            doubt.get_or_insert(Invalid::new(problem, remedy));
        }
        if text.is_empty() {
            continue;
        }

        while written_count < row_index {
            rows.push(&std::mem::take(&mut row)).map_err(unreadable)?;
            written_count += 1;
        }
        row.resize(row.len().max(column_index as usize + 1), String::new());
        row[column_index as usize] = text.replace('\n', " ");
    }
    rows.push(&row).map_err(unreadable)?;
    Ok(rows)
}

fn cell_text(cell: &DataRef) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // A spreadsheet keeps 15 digits, and what follows them is noise from binary.
        DataRef::Float(number) => format!("{number:.14e}").parse::<f64>().unwrap_or(*number).to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
        }
        DataRef::Error(error) => error.to_string(),
    }
}
