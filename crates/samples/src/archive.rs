//! The archive: a backup's target, from which segments that have left the disk are read in place.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use gpuledger_bucket::{Bucket, Target};
use gpuledger_frames::{AtPath, write_whole};
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// A GPU's blocks and their table lie together, so one request mostly fetches all that is wanted next.
const PAGE_BYTES: u64 = 256 << 10;
const PAGES_KEPT: usize = 2;
/// The file in the ledger's folder that names its archive.
pub const ARCHIVE_FILE: &str = "ARCHIVE";

/// Knows which bucket is the ledger's archive, if any is.
#[derive(Debug)]
pub(crate) struct Archive {
    /// The path of the [`ARCHIVE_FILE`], which exists only if the ledger has an archive.
    path: PathBuf,
    bucket: Mutex<Option<Bucket>>,
}

/// A segment in a bucket.
#[derive(Debug)]
pub(crate) struct Archived {
    bucket: Bucket,
    name: String,
    pub(crate) length: u64,
    /// The pages that were fetched last, the newest at the end.
    pages: Mutex<Vec<Page>>,
}

/// Some bytes of an archived segment, as one request fetched them.
#[derive(Debug)]
struct Page {
    offset: u64,
    bytes: Vec<u8>,
}

impl Page {
    /// A copy of these bytes of the segment, if the page has them all.
    fn get(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let start = offset.checked_sub(self.offset)? as usize;
        Some(self.bytes.get(start..)?.get(..length)?.to_vec())
    }
}

impl Archive {
    pub(crate) fn new(root: &Path) -> Self {
        Self { path: root.join(ARCHIVE_FILE), bucket: Mutex::default() }
    }

    fn target(&self) -> Result<Option<Target>> {
        let text = match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.at_path(&self.path)?,
        };
        let unusable = |invalid: gpuledger_core::Invalid| Error::Folder {
            path: self.path.clone(),
            problem: format!("{}; {}", invalid.problem, invalid.remedy),
        };
        text.trim().parse().map(Some).map_err(unusable)
    }

    /// The bucket is opened at the first call, so that a ledger needs no credentials until it reads the archive.
    pub(crate) fn bucket(&self) -> Result<Option<Bucket>> {
        let mut known = self.bucket.lock();
        if known.is_none()
            && let Some(target) = self.target()?
        {
            *known = Some(Bucket::open(&target).map_err(Error::Archive)?);
        }
        Ok(known.clone())
    }

    pub(crate) fn is_set(&self) -> bool {
        self.path.exists()
    }

    pub(crate) fn set(&self, bucket: &Bucket) -> Result<()> {
        if self.target()?.as_ref() != Some(bucket.target()) {
            write_whole(&self.path, format!("{}\n", bucket.target()).as_bytes())?;
        }
        *self.bucket.lock() = Some(bucket.clone());
        Ok(())
    }
}

impl Archived {
    pub(crate) fn open(bucket: Bucket, name: String) -> Result<Self> {
        Ok(Self {
            length: bucket.length(&name).map_err(Error::Archive)?,
            bucket,
            name,
            pages: Mutex::default(),
        })
    }

    /// Where the segment is, for messages.
    pub(crate) fn place(&self) -> PathBuf {
        format!("{}/{}", self.bucket.target(), self.name).into()
    }

    pub(crate) fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        if let Some(bytes) = self.pages.lock().iter().find_map(|page| page.get(offset, length)) {
            return Ok(bytes);
        }

        let start = offset - offset % PAGE_BYTES;
        let end = (offset + length as u64).next_multiple_of(PAGE_BYTES).min(self.length);
        let page = Page { offset: start, bytes: self.bucket.read(&self.name, start..end)? };
        let cut_short = || io::Error::other(format!("{} is cut short", self.place().display()));
        let bytes = page.get(offset, length).ok_or_else(cut_short)?;

        if length as u64 <= PAGE_BYTES {
            let mut pages = self.pages.lock();
            pages.push(page);
            let surplus = pages.len().saturating_sub(PAGES_KEPT);
            pages.drain(..surplus);
        }
        Ok(bytes)
    }
}

/// Names the archive of a folder that is being restored without the segments that were archived.
pub fn adopt_archive(root: &Path, bucket: &Bucket) -> Result<()> {
    Archive::new(root).set(bucket)
}
