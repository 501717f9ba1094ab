//! Unpacks a file to the text or texts in it.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;
use gpuledger_core::Invalid;

use super::text::{Text, unreadable};
use super::workbook::worksheets;
use crate::outcome::Diagnostic;

/// Any file may unpack to this size, however small it is.
const UNPACKED_BYTES_FREE: u64 = 64 << 20;
/// Logs compress by a factor of some tens. A file beyond this factor is taken to be made to fill the disk.
const UNPACKED_RATIO_MAX: u64 = 400;

/// A file or a worksheet, which can be read from its start more than once.
pub(crate) struct Source {
    file: File,
    /// The worksheet's name, if the source is one.
    pub(crate) sheet: Option<String>,
    pub(crate) is_hidden: bool,
    /// Why a table in it could be misread.
    pub(crate) doubt: Option<Invalid>,
    /// How many of the input's bytes have been read.
    progress: Arc<AtomicU64>,
}

/// A reader that counts the bytes read through it.
struct Counted<R> {
    inner: R,
    byte_count: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.byte_count.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

/// A gzip reader that fails once the data has unpacked to more than its size allows.
struct Unpacking {
    inner: MultiGzDecoder<Counted<File>>,
    unpacked: u64,
}

/// The most that `packed_bytes` of compressed data may unpack to.
pub(super) fn unpacked_bytes_max(packed_bytes: u64) -> u64 {
    UNPACKED_BYTES_FREE.max(UNPACKED_RATIO_MAX * packed_bytes)
}

impl Read for Unpacking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self
            .inner
            .read(buffer)
            .map_err(|error| io::Error::other(format!("its gzip data is cut off or damaged ({error})")))?;
        self.unpacked += length as u64;
        let packed = self.inner.get_ref().byte_count.load(Ordering::Relaxed);
        if self.unpacked > unpacked_bytes_max(packed) {
            return Err(io::Error::other(format!(
                "it unpacks to over {UNPACKED_RATIO_MAX} times its size; unpack it yourself if that is right"
            )));
        }
        Ok(length)
    }
}

/// Copies `reader` to a temporary file, so that it can be read again.
fn spooled(mut reader: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut reader, &mut file)?;
    Ok(file)
}

impl Source {
    pub(super) fn of(file: File) -> Self {
        Self { file, sheet: None, is_hidden: false, doubt: None, progress: Arc::default() }
    }

    pub(super) fn into_worksheet(self, name: String, is_hidden: bool, doubt: Option<Invalid>) -> Self {
        Self { sheet: Some(name), is_hidden, doubt, ..self }
    }

    /// The path `-` is standard input. A workbook gives one source for each worksheet.
    pub(crate) fn open(path: &Path, progress: &Arc<AtomicU64>) -> Result<Vec<Self>, Diagnostic> {
        let file = if path == "-" { spooled(io::stdin().lock()) } else { File::open(path) };
        let file = file.and_then(|file| if file.metadata()?.is_file() { Ok(file) } else { spooled(file) });
        let source = Self { progress: progress.clone(), ..Self::of(file.map_err(unreadable)?) };

        let mut magic = Vec::new();
        source.bytes().and_then(|bytes| bytes.take(4).read_to_end(&mut magic)).map_err(unreadable)?;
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

    /// The file's bytes from its start, unpacked if it is gzip.
    fn bytes(&self) -> io::Result<Box<dyn Read>> {
        let mut file = self.file.try_clone()?;
        let mut magic = Vec::new();
        file.rewind()?;
        (&file).take(2).read_to_end(&mut magic)?;
        file.rewind()?;

        self.progress.store(0, Ordering::Relaxed);
        let counted = Counted { inner: file, byte_count: self.progress.clone() };
        Ok(if magic == [0x1F, 0x8B] {
            Box::new(Unpacking { inner: MultiGzDecoder::new(counted), unpacked: 0 })
        } else {
            Box::new(counted)
        })
    }

    /// The text from its start. Every [`Text`] of a source shares one position in the file, so an earlier one
    /// must not be read again.
    pub(crate) fn text(&self) -> Result<Text, Diagnostic> {
        Text::new(self.bytes().map_err(unreadable)?)
    }
}
