//! Append-only files of checksummed frames, for the journal, the sample logs and the spool.
//!
//! A file is an 8-byte magic that names its kind and version, then frames. A frame is the payload's
//! length and CRC-32, a CRC-32 of those 8 bytes (each 4 bytes, little-endian), the payload, and the
//! byte `0xA5`. Each frame is synced before the next is written, so only the last can be torn.
//!
//! Internal to gpuledger.

#![forbid(unsafe_code)]

mod folder;
mod reader;
mod writer;

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use folder::{FolderLock, create_folder, numbered_files, numbered_path, sync_folder, write_whole};
pub use reader::{Frame, Reader};
pub use writer::Writer;

/// The first bytes of a file, which name its kind and version.
pub type Magic = [u8; 8];

/// Where the first frame begins.
pub const FIRST_OFFSET: u64 = size_of::<Magic>() as u64;
pub const PAYLOAD_BYTES_MAX: usize = 1 << 30;

/// The length of the header that comes before each payload.
pub const HEADER_BYTES: usize = 12;
/// The last byte of a frame. It is not zero, so an unwritten end can be told from a flipped bit.
const END_MARK: u8 = 0xA5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is damaged at byte {offset}: {problem}; restore it from a backup", path.display())]
    Damaged { path: PathBuf, offset: u64, problem: String },
    #[error("{} is in use by another gpuledger process{holder}", path.display())]
    InUse { path: PathBuf, holder: String },
    #[error("one write may be at most 1 GiB")]
    TooLong,
}

impl Error {
    pub fn damaged(path: &Path, offset: u64, problem: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), offset, problem: problem.to_string() }
    }
}

/// Names the file in an I/O error.
pub trait AtPath<T> {
    fn at_path(self, path: &Path) -> Result<T, Error>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at_path(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }
}
