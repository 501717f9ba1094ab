//! The cache's folder: its label, and the two ways to empty it.

use std::fs;
use std::path::{Path, PathBuf};

use gpuledger_api::clock;
use gpuledger_frames::{AtPath, FolderLock, create_folder, sync_folder, write_whole};
use gpuledger_ledger::{
    ARCHIVE_FILE, FrameFile, HISTORY, LOGS, SEGMENTS, is_cache, write_cache_format, write_format,
};

use crate::error::{Error, Result};

const LABEL_FILE: &str = "SHARED";
/// While this file is there, the cache's other files are not to be trusted.
const UNSOUND_FILE: &str = "UNSOUND";
/// The parts of a ledger's folder that hold its records, or follow from them. The journal is first.
const CONTENTS: [&str; 7] = ["journal", LOGS, HISTORY, "index", "catalogs", SEGMENTS, ARCHIVE_FILE];
/// What a new file system, or a start that was killed, may leave in a folder that is no cache yet.
const HARMLESS: [&str; 5] = [FolderLock::FILE_NAME, "lost+found", LABEL_FILE, "SHARED.new", "FORMAT.new"];

/// Says which ledger a folder is a cache of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) ledger_id: String,
    /// The head's count of losses, when the cache was last found to fit the log.
    pub(crate) loss_count: i64,
}

/// A cache, or an empty folder that will be one. It is locked for as long as this is held.
pub(crate) struct Cache {
    pub(crate) root: PathBuf,
    _lock: FolderLock,
}

impl Label {
    /// `None` unless the folder is a cache.
    pub(crate) fn read(root: &Path) -> Result<Option<Self>> {
        if !is_cache(root) {
            return Ok(None);
        }
        let path = root.join(LABEL_FILE);
        let text = fs::read_to_string(&path).at_path(&path)?;
        let label = text.trim().split_once(' ').and_then(|(ledger_id, loss_count)| {
            Some(Self { ledger_id: ledger_id.to_owned(), loss_count: loss_count.parse().ok()? })
        });
        label
            .map(Some)
            .ok_or_else(|| Error::Refused(format!("{} is damaged; give an empty folder", path.display())))
    }

    /// This also makes the folder a cache.
    pub(crate) fn write(&self, root: &Path) -> Result<()> {
        write_whole(&root.join(LABEL_FILE), format!("{} {}\n", self.ledger_id, self.loss_count).as_bytes())?;
        Ok(write_cache_format(root)?)
    }
}

/// Fails unless `root` is a cache, or could become one. It touches nothing.
pub fn check_cache(root: &Path) -> Result<()> {
    let mut names = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.file_name());
    if is_cache(root) || names.all(|name| HARMLESS.iter().any(|harmless| name == *harmless)) {
        return Ok(());
    }
    let problem = if root.join("FORMAT").exists() {
        "it holds an embedded ledger; move that in with `gpuledger share`, or give an empty folder"
    } else {
        "the folder holds other files; give a new or empty folder"
    };
    Err(Error::Refused(format!("{}: {problem}", root.display())))
}

impl Cache {
    pub(crate) fn lock(root: &Path) -> Result<Self> {
        check_cache(root)?;
        create_folder(root)?;
        Ok(Self { root: root.to_owned(), _lock: FolderLock::take(root)? })
    }

    /// Has the next start fill the cache in `root` anew.
    pub(crate) fn mark_unsound(root: &Path) -> Result<()> {
        Ok(write_whole(&root.join(UNSOUND_FILE), b"")?)
    }

    pub(crate) fn mark_sound(&self) -> Result<()> {
        let path = self.root.join(UNSOUND_FILE);
        fs::remove_file(&path).at_path(&path)?;
        Ok(sync_folder(&self.root)?)
    }

    pub(crate) fn is_unsound(&self) -> bool {
        self.root.join(UNSOUND_FILE).exists()
    }

    pub(crate) fn path_of(&self, file: FrameFile) -> PathBuf {
        file.path(&self.root)
    }

    pub(crate) fn empty(&self) -> Result<()> {
        Self::mark_unsound(&self.root)?;
        for path in CONTENTS.map(|name| self.root.join(name)).iter().filter(|path| path.exists()) {
            (if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).at_path(path)?;
        }
        self.mark_sound()
    }

    /// Moves the cache's files to a subfolder, which is returned. It opens as an embedded ledger with no key.
    pub(crate) fn set_aside(&self) -> Result<PathBuf> {
        let aside = self.root.join(format!("lost-{}", clock::now().millis()));
        create_folder(&aside)?;
        write_format(&aside)?;
        Self::mark_unsound(&self.root)?;
        for name in CONTENTS.into_iter().filter(|name| self.root.join(name).exists()) {
            fs::rename(self.root.join(name), aside.join(name)).at_path(&aside)?;
        }
        sync_folder(&aside)?;
        self.mark_sound().map(|()| aside)
    }
}
