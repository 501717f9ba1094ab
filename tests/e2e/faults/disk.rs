//! One machine's disk, as `disk.c` plays it. Beside the machine's files is a folder that holds:
//!
//! - `folder+a+b`: the names in `a/b` at its last sync, each after its inode, or 0 for a folder;
//! - `file-INODE`: the file at its last sync, and `pin-INODE`, a link that keeps the inode its own;
//! - `armed`: a count, a fault and a pattern. `fired` then points at the operation that set it off;
//! - `full`, `failing`, `stuck` or `hung`, while the disk is so.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::preloaded_library;
use gpuledger_testkit::worlds::{Dice, name};

const SECTOR_BYTES: usize = 512;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| preloaded_library("tests/e2e/faults/disk.c"));

#[derive(Clone)]
pub(super) struct Disk {
    pub(super) root: PathBuf,
    records: PathBuf,
}

impl Disk {
    pub(super) fn new(folder: &Path) -> Self {
        fs::create_dir_all(folder.join("files")).unwrap();
        let folder = folder.canonicalize().unwrap();
        let disk = Self { root: folder.join("files"), records: folder.join("disk") };
        disk.sync_all();
        disk
    }

    pub(super) fn under<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("LD_PRELOAD", &*LIBRARY).env("FAULT_ROOT", &self.root).env("FAULT_DISK", &self.records)
    }

    /// `fault` comes once `count` operations have matched `pattern`, before the next that does.
    pub(super) fn arm(&self, fault: &str, count: i64, pattern: &str) {
        fs::write(self.records.join("armed"), format!("{count} {fault} {pattern}\n")).unwrap();
    }

    pub(super) fn fired(&self) -> Option<String> {
        self.records.join("fired").read_link().ok().map(|event| event.display().to_string())
    }

    pub(super) fn make(&self, state: &str) {
        fs::write(self.records.join(state), "").unwrap();
    }

    pub(super) fn mend(&self) {
        ["armed", "fired", "kill", "full", "failing", "stuck", "hung"]
            .iter()
            .for_each(|it| _ = fs::remove_file(self.records.join(it)));
    }

    fn listing(&self, folder: &Path) -> PathBuf {
        let parts =
            folder.strip_prefix(&self.root).unwrap().iter().map(|part| format!("+{}", part.display()));
        self.records.join(format!("folder{}", parts.collect::<String>()))
    }

    /// Makes everything durable as it stands.
    pub(super) fn sync_all(&self) {
        let _ = fs::remove_dir_all(&self.records);
        fs::create_dir(&self.records).unwrap();
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            let names = self.pin_names(&folder);
            for (inode, name) in &names {
                match inode {
                    0 => folders.push(folder.join(name)),
                    _ => _ = fs::copy(folder.join(name), self.records.join(format!("file-{inode}"))).unwrap(),
                }
            }
            fs::write(
                self.listing(&folder),
                names.iter().map(|(inode, name)| format!("{inode} {name}\n")).collect::<String>(),
            )
            .unwrap();
        }
    }

    fn pin_names(&self, folder: &Path) -> Vec<(u64, String)> {
        let pinned = |entry: fs::DirEntry| {
            let inode = entry.metadata().map(|it| if it.is_dir() { 0 } else { it.ino() }).unwrap();
            let _ = fs::hard_link(entry.path(), self.records.join(format!("pin-{inode}")));
            (inode, entry.file_name().into_string().unwrap())
        };
        folder.read_dir().into_iter().flatten().map(Result::unwrap).map(pinned).collect()
    }

    /// Each folder has its names as of its last sync or, by luck, as they are now.
    pub(super) fn lose_power(&self, dice: &mut Dice) {
        let (mut folders, mut next, mut files) = (vec![self.root.clone()], 0, Vec::new());
        while let Some(folder) = folders.get(next).cloned() {
            let synced = fs::read_to_string(self.listing(&folder)).unwrap_or_default();
            let synced = synced
                .lines()
                .map(|line| line.split_once(' ').map(|(inode, it)| (name(inode), it.to_owned())).unwrap());
            for (inode, name) in if dice.one_in(3) { self.pin_names(&folder) } else { synced.collect() } {
                let [durable, written] = ["file", "pin"]
                    .map(|it| fs::read(self.records.join(format!("{it}-{inode}"))).unwrap_or_default());
                match inode {
                    0 => folders.push(folder.join(name)),
                    _ => files.push((folder.join(name), torn(durable, &written, dice))),
                }
            }
            next += 1;
        }
        fs::remove_dir_all(&self.root).unwrap();
        folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
        for (path, bytes) in files {
            fs::write(&path, bytes).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
        }
        self.sync_all();
    }
}

/// What was synced, with none of what was written since, or any of its sectors up to any length.
fn torn(mut durable: Vec<u8>, written: &[u8], dice: &mut Dice) -> Vec<u8> {
    if written.len() < durable.len() || dice.one_in(3) {
        return durable;
    }
    let grown = (written.len() - durable.len()) as i64;
    durable.resize(durable.len() + if dice.one_in(2) { grown } else { dice.below(grown + 1) } as usize, 0);
    let one_lost_in = dice.pick(&[2, 8, i64::MAX]);
    for (old, new) in durable
        .chunks_mut(SECTOR_BYTES)
        .zip(written.chunks(SECTOR_BYTES))
        .filter(|_| !dice.one_in(one_lost_in))
    {
        old.copy_from_slice(&new[..old.len()]);
    }
    durable
}
