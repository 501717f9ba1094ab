//! Splits Slurm's delimited output into rows and cells. A cell may hold line breaks, or the delimiter.

use super::header::{RESOURCES, SACCT_FORMAT, SlurmHeader};
use super::reader::Reader;
use crate::decode::{Text, each_line};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};
use crate::tables::split;

const RECORD_BYTES_MAX: usize = 1 << 20;

pub(crate) fn read_slurm(
    text: Text,
    header: &SlurmHeader,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let mut reader = Reader::new(header, options, diagnostics)?;
    let is_csv = header.delimiter == ",";
    let ends_in_resources = header.index(RESOURCES) == Some(header.names.len() - 1);

    // The row that is being gathered, which may take several lines.
    let mut record = String::new();
    let mut first_line = 0;
    let mut cell_count = 1;
    let mut quote_count = 0;
    each_line(text, |number, line| {
        if number <= header.line {
            return Ok(true);
        }
        if record.trim().is_empty() {
            record = String::new();
            first_line = number;
            cell_count = 1;
            quote_count = 0;
        }
        if ends_in_resources && !line.ends_with(['\n', '"']) && !line.contains("node=") && line.contains('=')
        {
            let remedy = "export it again, or end the row with a line break";
            return Err(Diagnostic::new(
                number,
                "the last row ends early, so the file may be cut off",
                remedy,
            ));
        }

        record += line;
        cell_count += line.matches(&header.delimiter).count();
        quote_count += line.matches('"').count();
        if record.len() > RECORD_BYTES_MAX {
            return Err(Diagnostic::new(first_line, "the row is longer than 1 MiB", SACCT_FORMAT));
        }

        // A row is not whole yet if a cell, such as a submit line, has a line break in it.
        let is_whole = cell_count >= header.names.len() && (!is_csv || quote_count % 2 == 0);
        if is_csv && record.trim_matches([',', '"', '\n', ' ']).is_empty() {
            record.clear();
        } else if is_whole {
            add_row(&mut reader, header, &std::mem::take(&mut record), first_line, diagnostics);
        }
        Ok(!diagnostics.is_stopped())
    })?;

    if !record.trim().is_empty() && !diagnostics.is_stopped() {
        return Err(Diagnostic::new(
            first_line,
            "the last row is short, so the file may be cut off",
            "export it again",
        ));
    }
    reader.finish(diagnostics);
    diagnostics.note_zone(&options.zone);
    Ok(())
}

/// `text` is one row, with any line breaks that its cells hold.
fn add_row(reader: &mut Reader, header: &SlurmHeader, text: &str, line: u64, diagnostics: &mut Diagnostics) {
    let unquoted = if header.delimiter == "," { split(text, b',') } else { Vec::new() };
    let mut cells: Vec<&str> = match header.delimiter.as_str() {
        "," => unquoted.iter().map(String::as_str).collect(),
        delimiter => text.split(delimiter).collect(),
    };

    let extra_count = cells.len().saturating_sub(header.names.len());
    let extra_cells = &cells[cells.len() - extra_count..];
    if header.line == 0 && extra_cells.iter().all(|cell| cell.trim().is_empty()) {
        // `--parsable` ends each row with the delimiter, for which `--columns` names no column.
        cells.truncate(header.names.len());
    } else if let Some(free_text) = header.index(&["jobname", "reason"]) {
        // People choose these names and reasons, and may put the delimiter in one.
        let start = free_text.min(cells.len());
        cells.drain(start..start + extra_count);
    }
    reader.add(&cells, line, diagnostics);
}
