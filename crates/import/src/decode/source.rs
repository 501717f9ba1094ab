//! Unpacks a file to the text or texts in it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use calamine::{DataRef, Reader, Xlsx};
use flate2::read::MultiGzDecoder;
use gpuledger_core::Invalid;

use super::text::{Text, unreadable};
use crate::outcome::Diagnostic;

/// Logs shrink by some tens. Past the first figure, the second marks a file made to fill the disk.
const UNPACKED_BYTES_FREE: u64 = 64 << 20;
const UNPACKED_RATIO_MAX: u64 = 400;
const WORKBOOK_BYTES_MAX: u64 = 2 << 30;
const COLUMNS_MAX: u32 = 16_384;

/// It can be read more than once.
pub(crate) struct Source {
    file: File,
    /// The name of the worksheet that it was.
    pub(crate) sheet: Option<String>,
    pub(crate) is_hidden: bool,
    /// Why a table in it could be misread.
    pub(crate) doubt: Option<Invalid>,
    /// How many of the input's bytes have been read.
    progress: Arc<AtomicU64>,
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| _ = self.1.fetch_add(*length as u64, Ordering::Relaxed))
    }
}

struct Unpacking {
    inner: MultiGzDecoder<Counted<File>>,
    unpacked: u64,
}

impl Read for Unpacking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self
            .inner
            .read(buffer)
            .map_err(|error| io::Error::other(format!("its gzip data is cut off or damaged ({error})")))?;
        self.unpacked += length as u64;
        if self.unpacked
            > UNPACKED_BYTES_FREE.max(UNPACKED_RATIO_MAX * self.inner.get_ref().1.load(Ordering::Relaxed))
        {
            return Err(io::Error::other(format!(
                "it unpacks to over {UNPACKED_RATIO_MAX} times its size; unpack it yourself if that is right"
            )));
        }
        Ok(length)
    }
}

fn spooled(mut reader: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut reader, &mut file).map(|_| file)
}

impl Source {
    pub(crate) fn of(file: File) -> Self {
        Self { file, sheet: None, is_hidden: false, doubt: None, progress: Arc::default() }
    }

    /// `-` is standard input. A workbook gives one for each worksheet.
    pub(crate) fn open(path: &Path, progress: &Arc<AtomicU64>) -> Result<Vec<Self>, Diagnostic> {
        let file = if path == "-" { spooled(io::stdin().lock()) } else { File::open(path) };
        let file = file.and_then(|file| if file.metadata()?.is_file() { Ok(file) } else { spooled(file) });
        let source = Self { progress: progress.clone(), ..Self::of(file.map_err(unreadable)?) };
        let mut magic = Vec::new();
        source.bytes().and_then(|it| it.take(4).read_to_end(&mut magic)).map_err(unreadable)?;
        match magic[..] {
            [b'P', b'K', 3, 4] => worksheets(source.bytes().and_then(spooled).map_err(unreadable)?),
            [0xD0, 0xCF, 0x11, 0xE0] => Err(Diagnostic::new(
                0,
                "this is an old or password-protected spreadsheet",
                "save it as xlsx or CSV",
            )),
            [b'P', b'A', b'R', b'1'] => Err(Diagnostic::new(
                0,
                "Parquet is not read",
                "save it as CSV, as with duckdb -csv -c \"from 'FILE'\"",
            )),
            _ => Ok(vec![source]),
        }
    }

    fn bytes(&self) -> io::Result<Box<dyn Read>> {
        let (mut file, mut magic) = (self.file.try_clone()?, Vec::new());
        file.rewind()?;
        (&file).take(2).read_to_end(&mut magic)?;
        file.rewind()?;
        self.progress.store(0, Ordering::Relaxed);
        let counted = Counted(file, self.progress.clone());
        Ok(if magic == [0x1F, 0x8B] {
            Box::new(Unpacking { inner: MultiGzDecoder::new(counted), unpacked: 0 })
        } else {
            Box::new(counted)
        })
    }

    /// From its start. One that was made earlier must not be read again.
    pub(crate) fn text(&self) -> Result<Text, Diagnostic> {
        Text::new(self.bytes().map_err(unreadable)?)
    }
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

/// Each becomes CSV whose lines are its rows.
fn worksheets(mut file: File) -> Result<Vec<Source>, Diagnostic> {
    let broken = |error: &dyn std::fmt::Display| {
        Diagnostic::new(
            0,
            format!("this is not an xlsx workbook that can be read ({error})"),
            "save it as xlsx or CSV, or unpack the archive",
        )
    };
    let room = UNPACKED_BYTES_FREE
        .max(UNPACKED_RATIO_MAX * file.metadata().map_err(unreadable)?.len())
        .min(WORKBOOK_BYTES_MAX);
    let (mut archive, mut unpacked) = (zip::ZipArchive::new(&file).map_err(|error| broken(&error))?, 0);
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(|error| broken(&error))?;
        unpacked += io::copy(&mut member.take(room + 1 - unpacked), &mut io::sink())
            .map_err(|error| broken(&error))?;
        if unpacked > room {
            return Err(Diagnostic::new(
                0,
                format!("the workbook unpacks to over {room} bytes"),
                "save it as CSV",
            ));
        }
    }
    file.rewind().map_err(unreadable)?;
    let (mut book, mut sources) =
        (Xlsx::new(io::BufReader::new(file)).map_err(|error| broken(&error))?, Vec::new());
    for sheet in
        book.sheets_metadata().to_vec().into_iter().filter(|it| it.typ == calamine::SheetType::WorkSheet)
    {
        let (name, is_hidden) = (sheet.name, sheet.visible != calamine::SheetVisible::Visible);
        let merges = book.merge_cells_by_sheet_name(&name).map_err(|error| broken(&error))?;
        let mut doubt = merges.iter().find(|it| it.start.0 != it.end.0).map(|it| {
            Invalid::new(
                format!(
                    "cells are merged down from row {}, so only the first has a value",
                    u64::from(it.start.0) + 1
                ),
                "unmerge them, and fill in each",
            )
        });
        let mut formulas = HashSet::new();
        let mut cells = book.worksheet_cells_reader(&name).map_err(|error| broken(&error))?;
        while let Some(cell) = cells.next_formula().map_err(|error| broken(&error))? {
            formulas.extend((!cell.get_value().is_empty()).then(|| cell.get_position()));
        }
        drop(cells);
        let (mut cells, mut rows) = (
            book.worksheet_cells_reader(&name).map_err(|error| broken(&error))?,
            Rows::new().map_err(unreadable)?,
        );
        let (mut row, mut number) = (Vec::new(), 0);
        while let Some(cell) = cells.next_cell().map_err(|error| broken(&error))? {
            let ((down, across), text) = (cell.get_position(), cell_text(cell.get_value()));
            if down > 1 << 20 || across >= COLUMNS_MAX {
                return Err(broken(&"a cell is outside the sheet"));
            }
            if *cell.get_value() == DataRef::Empty && formulas.contains(&(down, across)) {
                let problem = format!("a formula in row {} has never been calculated", down + 1);
                doubt.get_or_insert(Invalid::new(
                    problem,
                    "open the workbook in a spreadsheet program, and save it",
                ));
            }
            while number < down && !text.is_empty() {
                rows.push(&std::mem::take(&mut row)).map_err(unreadable)?;
                number += 1;
            }
            if !text.is_empty() {
                row.resize(row.len().max(across as usize + 1), String::new());
                row[across as usize] = text.replace('\n', " ");
            }
        }
        rows.push(&row).map_err(unreadable)?;
        if rows.width > 0 {
            sources.push(Source {
                sheet: Some(name),
                is_hidden,
                doubt,
                ..rows.finish(None).map_err(unreadable)?
            });
        }
    }
    Ok(sources)
}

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

    pub(crate) fn finish(self, header: Option<&[String]>) -> io::Result<Source> {
        let mut file = self.writer.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        let padded = tempfile::tempfile()?;
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(BufWriter::new(&padded));
        header.map(|titles| writer.write_record(titles)).transpose()?;
        for record in
            csv::ReaderBuilder::new().flexible(true).has_headers(false).from_reader(file).byte_records()
        {
            let record = record?;
            let width = if record.as_slice().is_empty() { 1 } else { self.width };
            writer.write_record(record.iter().chain(std::iter::repeat(&b""[..])).take(width))?;
        }
        writer.flush()?;
        drop(writer);
        Ok(Source::of(padded))
    }
}
