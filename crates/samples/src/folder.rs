//! The sample store's part of the ledger's folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuledger_frames::{AtPath, create_folder, numbered_files, numbered_path};
use tempfile::NamedTempFile;

use crate::archive::Archive;
use crate::error::Result;

/// The subfolder of the sample logs.
pub const LOGS: &str = "samples";
/// The subfolder of the segments.
pub const SEGMENTS: &str = "segments";
pub const LOG_EXTENSION: &str = "log";

#[derive(Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    segments: PathBuf,
    pub(crate) archive: Arc<Archive>,
}

impl Folder {
    /// Makes the subfolders that are missing. The caller holds the lock on `root`.
    pub(crate) fn open(root: &Path) -> Result<Self> {
        // A copy of a ledger links to the original's segments. Following the link makes messages name the real files.
        let segments =
            fs::read_link(root.join(SEGMENTS)).map_or(root.join(SEGMENTS), |target| root.join(target));
        let folder = Self { root: root.to_owned(), segments, archive: Arc::new(Archive::new(root)) };

        // Nothing in the staging folder was ever acknowledged.
        for path in files_in(&folder.staging()) {
            fs::remove_file(&path).at_path(&path)?;
        }
        for part in folder.parts() {
            create_folder(&part)?;
        }
        Ok(folder)
    }

    pub(crate) fn parts(&self) -> [PathBuf; 4] {
        [self.logs(), self.segments(), self.staging(), self.catalogs()]
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.root.join(LOGS)
    }

    pub(crate) fn log(&self, number: i64) -> PathBuf {
        numbered_path(&self.logs(), number, LOG_EXTENSION)
    }

    pub(crate) fn segments(&self) -> PathBuf {
        self.segments.clone()
    }

    pub(crate) fn segment(&self, directory_sha256: &[u8]) -> PathBuf {
        self.segments().join(format!("{}.seg", hex::encode(directory_sha256.get(..16).unwrap_or_default())))
    }

    pub(crate) fn catalogs(&self) -> PathBuf {
        self.root.join("catalogs")
    }

    /// A new file that is deleted unless it is moved elsewhere. Its name begins with its `purpose`.
    pub(crate) fn stage(&self, purpose: &str) -> Result<NamedTempFile> {
        Ok(tempfile::Builder::new()
            .prefix(purpose)
            .make_in(self.staging(), |path| File::create_new(path))
            .at_path(&self.staging())?)
    }

    fn staging(&self) -> PathBuf {
        self.root.join("staging")
    }

    /// The numbers of the logs on disk, in order.
    pub(crate) fn log_numbers(&self) -> Result<Vec<i64>> {
        Ok(numbered_files(&self.logs(), LOG_EXTENSION)?)
    }

    pub(crate) fn remove_logs_through(&self, last_number: i64) -> Result<()> {
        for number in self.log_numbers()?.into_iter().filter(|number| *number <= last_number) {
            let path = self.log(number);
            fs::remove_file(&path).at_path(&path)?;
        }
        Ok(())
    }
}

/// The paths of the folder's files, or none if it cannot be read.
pub(crate) fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}
