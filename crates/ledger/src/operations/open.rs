//! Opens a ledger.

use std::path::Path;

use parking_lot::Mutex;

use super::write_queue::WriteQueue;
use crate::error::{Error, Result};
use crate::folder::{Folder, is_cache, write_format};
use crate::sharing::Sharing;
use crate::signing::KeyFolder;
use crate::storage::Storage;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Whether a new or empty folder becomes a ledger.
    pub create: bool,
    /// The most samples that gather in memory before they are written as a segment.
    pub segment_samples: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { create: true, segment_samples: 56_000_000 }
    }
}

/// An open ledger, shared between threads. Writes take turns, and reads do not wait for their syncs.
pub struct Ledger {
    pub(super) storage: Storage,
    pub(super) keys: KeyFolder,
    /// Held while statements are worked out and numbered. Taken before any other lock.
    pub(super) closing: Mutex<()>,
    pub(super) waiting_writes: WriteQueue,
    /// The folder of a temporary copy. It is dropped last, so that it is deleted once its files are closed.
    _copy: Option<tempfile::TempDir>,
}

impl Ledger {
    pub fn open(root: &Path, options: Options) -> Result<Self> {
        Self::in_folder(Folder::open(root, options.create)?, options, None)
    }

    /// Opens a cache of a shared ledger. It must hold all the shared log's frames up to some one, and no others.
    pub fn open_cache(root: &Path, options: Options, sharing: Sharing) -> Result<Self> {
        Self::in_folder(Folder::open_cache(root)?, options, Some(sharing))
    }

    fn in_folder(folder: Folder, options: Options, sharing: Option<Sharing>) -> Result<Self> {
        let keys = KeyFolder::new(sharing.as_ref().map_or(folder.keys(), |sharing| sharing.keys.clone()));
        let storage = Storage::open(folder, options.segment_samples, sharing)?;
        Ok(Self {
            storage,
            keys,
            closing: Mutex::default(),
            waiting_writes: WriteQueue::default(),
            _copy: None,
        })
    }

    /// Opens a temporary copy with nothing that is derived, and so leaves `root` as it is.
    pub fn open_copy(root: &Path) -> Result<Self> {
        let copy = Folder::copy(root)?;
        if is_cache(root) {
            write_format(copy.path())?;
        }
        let in_root = |error: Error| {
            Error::Check(error.to_string().replace(&*copy.path().to_string_lossy(), &root.to_string_lossy()))
        };
        let ledger =
            Self::open(copy.path(), Options { create: false, ..Options::default() }).map_err(in_root)?;
        Ok(Self { _copy: Some(copy), ..ledger })
    }
}
