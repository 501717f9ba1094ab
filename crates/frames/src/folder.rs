//! Crash-safe work on folders, and the lock that keeps one to a single process.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::{AtPath, Error};

/// An exclusive lock on a folder. It is held until it is dropped, or until the process dies.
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

/// Closing the file would not release the lock while a child process that is starting still shares it.
impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Makes the creation, renaming or removal of the folder's files durable.
pub fn sync_folder(folder: &Path) -> Result<(), Error> {
    File::open(folder).and_then(|folder| folder.sync_all()).at_path(folder)
}

/// The folder that holds `path`, which is `.` for a bare name.
pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates the folder, open only to its owner, unless it exists. Its name is then durable.
pub fn create_folder(folder: &Path) -> Result<(), Error> {
    if folder.is_dir() {
        // The process that made the folder may have died before it synced. The parent may be unreadable.
        let _ = sync_folder(parent_of(folder));
        return Ok(());
    }
    // The folder is private, because reading its files takes no token.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).at_path(folder)?;
    sync_folder(parent_of(folder))
}

/// After a crash the file holds all of `content` or does not exist.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension("new");
    let mut file = File::create(&draft).at_path(&draft)?;
    file.write_all(content).at_path(&draft)?;
    file.sync_all().at_path(&draft)?;
    drop(file);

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
        if let Some(number) = number
            && numbered_path(folder, number, extension) == path
        {
            numbers.push(number);
        }
    }
    numbers.sort_unstable();
    Ok(numbers)
}
