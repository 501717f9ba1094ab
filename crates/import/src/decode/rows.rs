//! Builds a CSV file from rows, so that the reader of tables can read other formats too.

use std::fs::File;
use std::io::{self, BufWriter, Seek};

use super::source::Source;

/// Rows of any length, kept on disk until the longest is known.
pub(crate) struct Rows {
    writer: csv::Writer<File>,
    width: usize,
}

impl Rows {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            writer: csv::WriterBuilder::new().flexible(true).from_writer(tempfile::tempfile()?),
            width: 0,
        })
    }

    pub(crate) fn push(&mut self, cells: &[String]) -> io::Result<()> {
        self.width = self.width.max(cells.len());
        Ok(self.writer.write_record(cells)?)
    }

    /// Whether no row so far has had a cell.
    pub(super) fn is_blank(&self) -> bool {
        self.width == 0
    }

    /// Writes the header, if any, and the rows padded to one width. A blank row stays blank.
    pub(crate) fn finish(self, header: Option<&[String]>) -> io::Result<Source> {
        let mut file = self.writer.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;

        let padded = tempfile::tempfile()?;
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(BufWriter::new(&padded));
        if let Some(titles) = header {
            writer.write_record(titles)?;
        }
        let mut reader = csv::ReaderBuilder::new().flexible(true).has_headers(false).from_reader(file);
        for record in reader.byte_records() {
            let record = record?;
            let width = if record.as_slice().is_empty() { 1 } else { self.width };
            writer.write_record(record.iter().chain(std::iter::repeat(&b""[..])).take(width))?;
        }
        writer.flush()?;
        drop(writer);
        Ok(Source::of(padded))
    }
}
