//! Snapshots: copies of a saved history, which spare a new cache the replay of the whole journal.
//! One that cannot be fetched costs only that time.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use gpuledger_frames::{AtPath, create_folder, sync_folder};
use gpuledger_ledger::{HISTORY, Ledger};
use sha2::{Digest, Sha256};

use super::{Store, store_failure};
use crate::database::{Connection, SnapshotFile};
use crate::error::{Error, Result};

const FOLDER: &str = "snapshots";

fn object_of(file: &SnapshotFile) -> String {
    format!("{FOLDER}/{}", file.sha256)
}

/// Reads the file, and goes back to its start.
fn sha256_of(file: &mut File) -> std::io::Result<String> {
    file.rewind()?;
    let mut hasher = Sha256::new();
    let mut reader = BufReader::with_capacity(1 << 20, &mut *file);
    while !reader.fill_buf()?.is_empty() {
        hasher.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    file.rewind()?;
    Ok(hex::encode(hasher.finalize()))
}

/// An open file can still be read after a later save has deleted it.
fn open_all(folder: &Path) -> Vec<(String, File)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, File::open(entry.path()).ok()?)))
        .collect()
}

impl Store {
    /// Makes the ledger's saved history the snapshot, if it holds at least `growth_min` more bytes of the journal.
    pub(crate) fn take_snapshot(
        &self,
        ledger: &Ledger,
        (database, leader_id): (&mut Connection, &str),
        growth_min: u64,
    ) -> Result<()> {
        let (earlier_length, earlier_files) = database.snapshot()?;
        let (journal_length, opened) = ledger.with_saved_history(|length, folder| {
            (
                length,
                if length >= earlier_length.saturating_add(growth_min) {
                    open_all(folder)
                } else {
                    Vec::new()
                },
            )
        });
        if opened.is_empty() {
            return Ok(());
        }

        let stored = self.bucket.list(FOLDER).map_err(store_failure)?;
        let mut files = Vec::new();
        for (name, mut content) in opened {
            // A table never changes, and its name is never used again.
            let is_same = |file: &&SnapshotFile| {
                name.ends_with(".table") && file.name == name && stored.contains_key(&object_of(file))
            };
            if let Some(file) = earlier_files.iter().find(is_same) {
                files.push(file.clone());
                continue;
            }
            let length = content.metadata().at_path(ledger.root())?.len();
            let file = SnapshotFile { name, length, sha256: sha256_of(&mut content).at_path(ledger.root())? };
            self.bucket.copy(&object_of(&file), &mut content, length).map_err(store_failure)?;
            files.push(file);
        }

        if !database.set_snapshot(leader_id, journal_length, &files)? {
            return Ok(());
        }
        // A server that is starting may still be fetching the snapshot before this one.
        let is_used = |name: &String| files.iter().chain(&earlier_files).any(|file| object_of(file) == *name);
        stored
            .keys()
            .filter(|name| !is_used(name))
            .try_for_each(|name| self.bucket.delete(name))
            .map_err(store_failure)
    }

    /// Makes `files` the saved history of the cache in `root`. After an error, that keeps the one that it had.
    pub(crate) fn fetch_snapshot(&self, files: &[SnapshotFile], root: &Path) -> Result<()> {
        let draft = root.join("history.new");
        let _ = fs::remove_dir_all(&draft);
        create_folder(&draft)?;
        for file in files {
            let path = draft.join(Path::new(&file.name).file_name().unwrap_or_default());
            let mut copy = File::create_new(&path).at_path(&path)?;
            self.bucket.download(&object_of(file), file.length, &mut copy).map_err(store_failure)?;
            if sha256_of(&mut copy).at_path(&path)? != file.sha256 {
                return Err(Error::Away(format!("{}/{} is damaged", self.bucket.target(), object_of(file))));
            }
            copy.sync_all().at_path(&path)?;
        }
        sync_folder(&draft)?;

        let history = root.join(HISTORY);
        let _ = fs::remove_dir_all(&history);
        Ok(fs::rename(&draft, &history).at_path(&history)?)
    }
}
