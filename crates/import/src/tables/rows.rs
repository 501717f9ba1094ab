//! The rows of a delimited file, and the values in their cells.

use std::borrow::Cow;
use std::io::{self, Read};
use std::str::FromStr;

use csv::ByteRecord;
use gpuledger_core::facts::Labels;
use gpuledger_core::{Instant, Invalid, Utilization, exact, quote};
use rust_decimal::Decimal;

use super::header::Layout;
use super::kind::TableKind;
use crate::decode::{Text, decode, nul_bytes, unreadable};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};
use crate::values::Written;

const ROW_BYTES_MAX: usize = 1 << 20;
/// A marker that is appended to the file as a line of its own. If it turns up inside a cell, a quote was left
/// open.
const END_OF_FILE: &[u8] = b"\x1a\x1a";
/// How tools write that there is no value.
const NO_VALUE: [&str; 8] = ["", "-", "n/a", "na", "#n/a", "nan", "null", "err!"];

/// Ends the text with [`END_OF_FILE`], and keeps one row from filling memory.
struct Guarded {
    text: Text,
    tail: io::Cursor<Vec<u8>>,
    last_byte: u8,
    row_bytes: usize,
}

impl Read for Guarded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > ROW_BYTES_MAX {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.text.read(buffer)?;
        let Some(last) = buffer[..length].last() else { return self.tail.read(buffer) };
        self.last_byte = *last;
        self.row_bytes += length;
        Ok(length)
    }
}

/// A delimited file whose header has been found and checked.
pub(crate) struct Table<'a> {
    pub(crate) layout: Layout,
    pub(crate) options: &'a Options,
    reader: csv::Reader<Guarded>,
}

pub(crate) struct Row<'a> {
    pub(crate) line: u64,
    /// Whether the row has fewer cells than the header.
    pub(crate) is_short: bool,
    record: &'a ByteRecord,
    layout: &'a Layout,
    options: &'a Options,
}

/// Tells the user how the table is read, and which of its columns and rows are not.
fn note_assumptions(layout: &Layout, text: &Text, diagnostics: &mut Diagnostics) {
    let extra: Vec<String> = layout
        .extra()
        .filter(|index| !layout.is_job_id(*index))
        .map(|index| quote(&layout.titles[index]))
        .collect();
    if !extra.is_empty() && layout.kind != TableKind::NvidiaSmi {
        diagnostics.note(format!(
            "read as {}; columns not used: {}",
            layout.kind.description(),
            extra.join(", ")
        ));
    }
    if layout.kind == TableKind::Incidents && layout.column("cause").is_none() {
        diagnostics.note("read as a table of incidents; with no cause column, each is the provider's outage");
    }

    let head = text.head();
    let above = head.lines().take((layout.line as usize).saturating_sub(1));
    let cell_count =
        |line: &str| line.split(char::from(layout.delimiter)).filter(|cell| !cell.is_empty()).count();
    if above.map(cell_count).max() >= Some(layout.names.len().max(2)) {
        diagnostics.note(format!("the rows above the header on line {} are not read", layout.line));
    }
}

impl<'a> Table<'a> {
    pub(crate) fn new(
        mut text: Text,
        layout: Layout,
        options: &'a Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        layout.check().map_err(|invalid| Diagnostic { line: layout.line, invalid })?;
        note_assumptions(&layout, &text, diagnostics);

        text.skip_lines(layout.line as usize);
        let tail = io::Cursor::new([b"\n", END_OF_FILE, b"\n"].concat());
        let guarded = Guarded { text, tail, last_byte: b'\n', row_bytes: 0 };
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(layout.delimiter)
            .from_reader(guarded);
        Ok(Self { layout, options, reader })
    }

    pub(crate) fn kind(&self) -> TableKind {
        self.layout.kind
    }

    /// Calls `on_row` for each row that holds data. A row's problem is reported, and reading goes on.
    pub(crate) fn each_row(
        &mut self,
        diagnostics: &mut Diagnostics,
        mut on_row: impl FnMut(&Row, &mut Diagnostics) -> Result<(), Invalid>,
    ) -> Result<(), Diagnostic> {
        let mut record = ByteRecord::new();
        let mut first_short_line = None;
        while let Some(line) = self.advance(&mut record)?.filter(|_| !diagnostics.is_stopped()) {
            let is_short = record.len() < self.layout.names.len();
            let row = Row { line, is_short, record: &record, layout: &self.layout, options: self.options };
            if row.holds_no_data() {
                continue;
            }
            // The tail is read only once the parser has asked for more than the file holds.
            let is_unfinished =
                self.reader.get_ref().tail.position() > 0 && self.reader.get_ref().last_byte != b'\n';
            // A panel's tally counts points, not rows.
            if self.layout.kind != TableKind::Grafana {
                diagnostics.tally.read_count += 1;
            }
            let outcome = if is_short && is_unfinished && self.layout.kind != TableKind::NvidiaSmi {
                Err(Invalid::new(
                    "the last row is short, so the file may be cut off",
                    "complete the row, or end it with a line break",
                ))
            } else {
                row.check_width().and_then(|()| on_row(&row, diagnostics))
            };
            if let Err(invalid) = outcome {
                diagnostics.fail(line, if record.as_slice().contains(&0) { nul_bytes() } else { invalid });
            }
            if is_short {
                first_short_line.get_or_insert(line);
            }
        }
        if let Some(line) = first_short_line.filter(|_| self.layout.kind != TableKind::NvidiaSmi) {
            diagnostics.note(format!(
                "rows are short of cells, first on line {line}; what is missing is read as empty"
            ));
        }
        Ok(())
    }

    /// Reads the next record and returns its first line.
    fn advance(&mut self, record: &mut ByteRecord) -> Result<Option<u64>, Diagnostic> {
        let before = self.layout.line + self.reader.position().line();
        match self.reader.read_byte_record(record).map_err(csv::Error::into_kind) {
            Ok(false) => return Ok(None),
            Ok(true) => self.reader.get_mut().row_bytes = 0,
            Err(csv::ErrorKind::Io(error)) if error.kind() != io::ErrorKind::FileTooLarge => {
                return Err(unreadable(error));
            }
            Err(_) => {
                return Err(Diagnostic::new(
                    before,
                    "the row is longer than 1 MiB",
                    "look for a quote that is never closed, or for missing line breaks",
                ));
            }
        }

        let breaks = record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
        let line = self.layout.line + self.reader.position().line() - breaks;
        if breaks > 0 && record.as_slice().trim_ascii_end().ends_with(END_OF_FILE) {
            return Err(Diagnostic::new(
                line,
                "a quote is opened and never closed",
                "close it, and double each quote within a cell",
            ));
        }
        Ok(Some(line - 1))
    }
}

impl Row<'_> {
    pub(crate) fn cell(&self, index: usize) -> Cow<'_, str> {
        // The CSV parser takes a quote after a space for text, though the writer meant it as quoting.
        fn bare(text: &str) -> &str {
            let trimmed = text.trim();
            let quoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            quoted.filter(|_| text.starts_with(' ')).unwrap_or(trimmed)
        }
        match decode(self.record.get(index).unwrap_or_default()) {
            Cow::Borrowed(text) => Cow::Borrowed(bare(text)),
            Cow::Owned(text) => Cow::Owned(bare(&text).to_owned()),
        }
    }

    /// Whether the row is blank, a comment or a repeat of the header.
    fn holds_no_data(&self) -> bool {
        let is_blank =
            self.record.as_slice().iter().all(|byte| byte.is_ascii_whitespace() || *byte == END_OF_FILE[0]);
        let is_comment = self.record.as_slice().starts_with(b"#")
            && (self.is_short || self.record.as_slice().starts_with(b"# "));
        let is_title = |(index, title): (usize, &String)| {
            self.cell(index).trim_start_matches('\u{feff}').eq_ignore_ascii_case(title)
        };
        is_blank || is_comment || self.layout.titles.iter().enumerate().all(is_title)
    }

    fn check_width(&self) -> Result<(), Invalid> {
        // --columns need only name the first few.
        let width = self.layout.names.len();
        if self.layout.line > 0 && (width..self.record.len()).any(|index| !self.cell(index).is_empty()) {
            let problem = format!("the row has {} cells and the header {width}", self.record.len());
            return Err(Invalid::new(
                problem,
                "put quotes round a cell that holds the delimiter, and write decimals with a point",
            ));
        }
        Ok(())
    }

    /// The cell in `column`, which is empty if the table has no such column.
    pub(crate) fn text(&self, column: &str) -> Cow<'_, str> {
        let text = self.layout.column(column).map_or(Cow::Borrowed(""), |index| self.cell(index));
        // A log may give the date in a column of its own.
        let is_bare_clock =
            column == "timestamp" && text.split_once(':').is_some_and(|(hour, _)| hour.len() <= 2);
        if is_bare_clock && let Some(date) = self.layout.column("date") {
            return Cow::Owned(format!("{} {text}", self.cell(date)));
        }
        text
    }

    pub(super) fn labels(&self) -> Labels {
        let label =
            |index: usize| Some((self.layout.label_key(index)?.to_owned(), self.cell(index).into_owned()));
        (0..self.layout.names.len()).filter_map(label).collect()
    }

    /// `None` for an empty cell.
    pub(crate) fn optional_with<T>(
        &self,
        column: &str,
        parse: impl FnOnce(&str) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        let text = self.text(column);
        if text.is_empty() {
            return Ok(None);
        }
        parse(&text).map(Some).map_err(|invalid| invalid.at(column))
    }

    pub(crate) fn optional<T: FromStr<Err = Invalid>>(&self, column: &str) -> Result<Option<T>, Invalid> {
        self.optional_with(column, str::parse)
    }

    pub(crate) fn required<T: FromStr<Err = Invalid>>(&self, column: &str) -> Result<T, Invalid> {
        self.text(column).parse().map_err(|invalid: Invalid| invalid.at(column))
    }

    /// The earlier and later instants that the cell may mean. They differ only in an hour that the clocks
    /// repeat.
    pub(crate) fn instants(&self, column: &str) -> Result<[Instant; 2], Invalid> {
        let written = Written::parse(&self.text(column), self.options.date_order);
        written.and_then(|written| written.instants(&self.options.zone)).map_err(|invalid| invalid.at(column))
    }

    pub(super) fn optional_instant(&self, column: &str) -> Result<Option<Instant>, Invalid> {
        if is_no_value(&self.text(column)) {
            return Ok(None);
        }
        let [earlier, _] = self.instants(column)?;
        Ok(Some(earlier))
    }

    /// A measurement, with or without its `unit`. `None` where the tool had none.
    pub(super) fn measure(&self, column: &str, unit: &str) -> Result<Option<Decimal>, Invalid> {
        let text = self.text(column);
        if is_no_value(&text)
            || text.starts_with('[')
            || text.trim_start_matches(['+', '-']).eq_ignore_ascii_case("inf")
        {
            return Ok(None);
        }
        let number = text.strip_suffix(unit).unwrap_or(&text).trim_end();
        // A percentage has no thousands, so its comma is a decimal one.
        let has_decimal_comma = |(_, decimals): (&str, &str)| {
            unit == "%" || (self.layout.delimiter != b',' && decimals.len() != 3)
        };
        let number = if number.split_once(',').is_some_and(has_decimal_comma) {
            Cow::Owned(number.replace(',', "."))
        } else {
            number.into()
        };
        exact::parse_decimal(&number).map(Some).map_err(|invalid| invalid.at(column))
    }

    pub(crate) fn percentage(&self, column: &str) -> Result<Option<Utilization>, Invalid> {
        Ok(self.measure(column, "%")?.and_then(Utilization::from_percent))
    }

    /// A measurement rounded to a whole number. `None` also if it is negative or too large.
    pub(crate) fn quantity(&self, column: &str, unit: &str) -> Result<Option<u32>, Invalid> {
        let whole = |value: Decimal| {
            i32::try_from(exact::round(&exact::from_decimal(value), 0)).ok()?.try_into().ok()
        };
        Ok(self.measure(column, unit)?.and_then(whole))
    }
}

pub(crate) fn is_no_value(text: &str) -> bool {
    NO_VALUE.iter().any(|word| word.eq_ignore_ascii_case(text))
}
