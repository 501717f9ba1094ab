//! Crash-safe work on folders, and the lock that keeps one to a single process.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::{AtPath, Error};

/// Held until dropped, or until the process dies.
#[derive(Debug)]
pub struct FolderLock {
    file: File,
}

impl FolderLock {
    pub const FILE_NAME: &str = "LOCK";

    pub fn take(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE_NAME);
        let mut file = File::options().create(true).write(true).truncate(false).open(&path).at_path(&path)?;
        match file.try_lock() {
            Ok(()) => {
                // The id only improves another process's message, so a full disk may refuse it.
                let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
                Ok(Self { file })
            }
            Err(TryLockError::WouldBlock) => {
                let id = fs::read_to_string(&path).ok().and_then(|id| id.parse::<u32>().ok());
                let holder = id.map(|id| format!(" (process id {id})")).unwrap_or_default();
                Err(Error::InUse { path: folder.to_owned(), holder })
            }
            Err(TryLockError::Error(cause)) => Err(cause).at_path(&path),
        }
    }
}

/// Closing the file would not do while a child process that is starting still shares it.
impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Makes the creation, renaming or removal of the folder's files durable.
pub fn sync_folder(folder: &Path) -> Result<(), Error> {
    File::open(folder).and_then(|folder| folder.sync_all()).at_path(folder)
}

pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn create_folder(folder: &Path) -> Result<(), Error> {
    if folder.is_dir() {
        // Whoever made it may have been killed before this. Its parent need not be ours to read.
        let _ = sync_folder(parent_of(folder));
        return Ok(());
    }
    // Whoever can read the files needs no token.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).at_path(folder)?;
    sync_folder(parent_of(folder))
}

/// After a crash the file holds all of `content` or does not exist.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension("new");
    File::create(&draft)
        .and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()))
        .at_path(&draft)?;
    fs::rename(&draft, path).at_path(path)?;
    sync_folder(parent_of(path))
}

pub fn numbered_path(folder: &Path, number: i64, extension: &str) -> PathBuf {
    folder.join(format!("{number:010}.{extension}"))
}

/// The numbers of the files that [`numbered_path`] would name, in order.
pub fn numbered_files(folder: &Path, extension: &str) -> Result<Vec<i64>, Error> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(folder).at_path(folder)? {
        let path = entry.at_path(folder)?.path();
        let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        numbers.extend(number.filter(|number| numbered_path(folder, *number, extension) == path));
    }
    numbers.sort_unstable();
    Ok(numbers)
}
