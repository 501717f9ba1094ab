//! The ledger's folder: its layout, format version and lock.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;

use gpuledger_frames::{AtPath, FolderLock, create_folder, write_whole};
use gpuledger_samples::{ARCHIVE_FILE, LOGS, SEGMENTS};
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::journal;

pub const FORMAT_VERSION: u32 = 5;
/// The subfolder of the saved history.
pub const HISTORY: &str = "history";
const FORMAT_PREFIX: &str = "gpuledger ledger format ";
/// A cache has a FORMAT of its own, so that no release takes it for a ledger and issues numbers from it.
const CACHE_PREFIX: &str = "gpuledger cache format ";

/// A ledger's folder, locked for as long as this is held.
pub(crate) struct Folder {
    root: PathBuf,
    /// The version that the FORMAT file gives.
    pub(crate) format_version: AtomicU32,
    _lock: FolderLock,
}

/// Writes the FORMAT file, which is the last step in making a folder a ledger.
pub fn write_format(root: &Path) -> Result<()> {
    write_format_version(root, FORMAT_VERSION)
}

pub fn write_format_version(root: &Path, version: u32) -> Result<()> {
    Ok(write_whole(&root.join("FORMAT"), format!("{FORMAT_PREFIX}{version}\n").as_bytes())?)
}

/// Makes the folder a cache of a shared ledger. It then opens only as that.
pub fn write_cache_format(root: &Path) -> Result<()> {
    Ok(write_whole(&root.join("FORMAT"), format!("{CACHE_PREFIX}{FORMAT_VERSION}\n").as_bytes())?)
}

pub fn is_cache(root: &Path) -> bool {
    fs::read_to_string(root.join("FORMAT")).is_ok_and(|text| text.starts_with(CACHE_PREFIX))
}

impl Folder {
    /// Touches nothing unless the folder is a ledger of a known format, or `create` allows a new one.
    pub(crate) fn open(root: &Path, create: bool) -> Result<Self> {
        if is_cache(root) {
            let problem =
                "it is a server's cache of a shared ledger; give --server, or serve it with --shared-log";
            return Err(Error::Folder { path: root.to_owned(), problem: problem.to_owned() });
        }
        Self::open_as(root, FORMAT_PREFIX, create)
    }

    pub(crate) fn open_cache(root: &Path) -> Result<Self> {
        Self::open_as(root, CACHE_PREFIX, false)
    }

    fn open_as(root: &Path, prefix: &str, create: bool) -> Result<Self> {
        let refuse = |problem: String| Err(Error::Folder { path: root.to_owned(), problem });
        let format = root.join("FORMAT");
        let mut format_version = FORMAT_VERSION;
        match fs::read_to_string(&format) {
            Ok(text) => match text.trim().strip_prefix(prefix).map(str::parse::<u32>) {
                Some(Ok(version @ 1..=FORMAT_VERSION)) => format_version = version,
                Some(Ok(version)) => {
                    return refuse(format!(
                        "the ledger has format {version}, and this gpuledger reads formats up to {FORMAT_VERSION}; use a newer gpuledger"
                    ));
                }
                _ => {
                    return refuse(
                        "its FORMAT file is not one of a gpuledger ledger; check the path".to_owned(),
                    );
                }
            },
            Err(error) if error.kind() != ErrorKind::NotFound => return Ok(Err(error).at_path(root)?),
            Err(_) if !create => {
                return refuse("there is no ledger here; check the path, or make one with import".to_owned());
            }
            Err(_) if holds_other_files(root)? => {
                return refuse(
                    "the folder holds other files and no ledger; give a new or empty folder".to_owned(),
                );
            }
            Err(_) => create_folder(root)?,
        }

        let lock = FolderLock::take(root).map_err(|source| match source {
            gpuledger_frames::Error::InUse { .. } => Error::InUse { source },
            other => other.into(),
        })?;
        let folder = Self { root: root.to_owned(), format_version: format_version.into(), _lock: lock };

        if !format.exists() {
            if !folder.journal().exists() {
                write_whole(&folder.journal(), &journal::MAGIC)?;
            }
            write_format(root)?;
        }
        if !folder.journal().exists() {
            return refuse("the ledger's journal is missing; restore it from a backup".to_owned());
        }

        Ok(folder)
    }

    /// Makes a temporary copy of the ledger, without needing the right to write to it. The files that
    /// opening can change are copied, and the segments are linked.
    pub(crate) fn copy(root: &Path) -> Result<TempDir> {
        // Only another holder of the lock is an error. A folder that cannot be locked, such as a read-only
        // one, is copied anyway.
        let has_lock_file = root.join(FolderLock::FILE_NAME).exists();
        let _lock = match has_lock_file.then(|| FolderLock::take(root)) {
            Some(Err(source @ gpuledger_frames::Error::InUse { .. })) => {
                return Err(Error::Check(format!("{source}; stop it first, or give a copy of the folder")));
            }
            other => other,
        };

        let copy = tempfile::Builder::new().prefix("gpuledger-").tempdir().at_path(&std::env::temp_dir())?;
        create_folder(&copy.path().join(LOGS))?;
        let log_entries = fs::read_dir(root.join(LOGS)).into_iter().flatten().flatten();
        let logs = log_entries.map(|entry| Path::new(LOGS).join(entry.file_name()));
        for name in logs.chain(["FORMAT", "journal", ARCHIVE_FILE].map(PathBuf::from)) {
            let original = root.join(&name);
            if original.exists() {
                let mut source = File::open(&original).at_path(&original)?;
                let mut target = File::create(copy.path().join(&name)).at_path(copy.path())?;
                std::io::copy(&mut source, &mut target).at_path(copy.path())?;
            }
        }

        if let Ok(segments) = root.join(SEGMENTS).canonicalize() {
            std::os::unix::fs::symlink(segments, copy.path().join(SEGMENTS)).at_path(copy.path())?;
        }
        Ok(copy)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn keys(&self) -> PathBuf {
        self.root.join("keys")
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.root.join("journal")
    }

    pub(crate) fn history(&self) -> PathBuf {
        self.root.join(HISTORY)
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.root.join("index")
    }
}

/// Whether the folder holds more than a new file system or an interrupted creation leaves.
fn holds_other_files(root: &Path) -> Result<bool> {
    const HARMLESS: [&str; 6] =
        [FolderLock::FILE_NAME, "FORMAT", "FORMAT.new", "journal", "journal.new", "lost+found"];
    if !root.exists() {
        return Ok(false);
    }
    let mut entries = fs::read_dir(root).at_path(root)?.flatten();
    Ok(entries.any(|entry| !HARMLESS.iter().any(|name| entry.file_name() == *name)))
}
