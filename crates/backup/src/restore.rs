//! Restores a backup. The folder becomes a ledger only once its hashes and signatures are verified
//! and it is held. A statement that cannot be recomputed is reported, and does not stop the restore.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path};

use gpuledger_api::store::Restored;
use gpuledger_api::v1;
use gpuledger_bucket::{Bucket, PART_BYTES};
use gpuledger_bundle::{VerifiedLedger, check_ledger};
use gpuledger_core::Instant;
use gpuledger_frames::{AtPath, create_folder, sync_folder};
use gpuledger_ledger::{Ledger, Note, Options, write_format, write_format_version};
use gpuledger_proof::VerifierKey;
use sha2::{Digest, Sha256};

use crate::manifests::{Backup, piece_name};
use crate::{Error, Result, is_segment};

/// The folder, within the new ledger's, that holds the files until they are verified.
const DRAFT: &str = "restoring";

/// What to restore, and where.
pub struct Restore<'a> {
    pub bucket: &'a Bucket,
    /// The backup to restore, or `None` for the newest.
    pub number: Option<i64>,
    /// A new or empty folder for the ledger.
    pub root: &'a Path,
    /// A copy of the ledger's folder of private keys.
    pub keys: Option<&'a Path>,
    pub trusted: &'a [VerifierKey],
}

/// What a restore did.
pub struct Restoration {
    pub backup: Backup,
    pub verified: VerifiedLedger,
    /// The highest statement number that any of the target's backups knows of.
    pub last_statement_number: i64,
    /// The ledger has a key, and no copy of the private half was given.
    pub lacks_key: bool,
}

impl Restore<'_> {
    pub fn run(&self, author: (&str, Instant)) -> Result<Restoration> {
        let target = self.bucket.target();
        let root = self.root;
        let newest = Backup::newest(self.bucket)?
            .ok_or_else(|| Error::Refused(format!("{target} holds no backup; check the path")))?;
        let backup = Backup::read(self.bucket, self.number.unwrap_or(newest.number))?;

        let was_there = root.exists();
        create_folder(root)?;
        let is_in_the_way =
            |entry: fs::DirEntry| entry.file_name() != DRAFT && entry.file_name() != "lost+found";
        if root.read_dir().at_path(root)?.flatten().any(is_in_the_way) {
            return Err(Error::Refused(format!(
                "{} is not empty; give a new or empty folder",
                root.display()
            )));
        }

        let draft = root.join(DRAFT);
        let _ = fs::remove_dir_all(&draft);
        let restored = self.fill(&draft, backup, newest, author).inspect_err(|_| {
            let _ = fs::remove_dir_all(if was_there { &draft } else { root });
        })?;

        // FORMAT is written last, since it is what makes the folder a ledger.
        for entry in draft.read_dir().at_path(&draft)?.flatten() {
            let name = entry.file_name();
            if name != "FORMAT" {
                fs::rename(draft.join(&name), root.join(&name)).at_path(root)?;
            }
        }
        fs::remove_dir_all(&draft).at_path(&draft)?;
        sync_folder(root)?;
        write_format(root)?;
        Ok(restored)
    }

    /// Makes a verified and held ledger in `draft`.
    fn fill(
        &self,
        draft: &Path,
        backup: Backup,
        newest: Backup,
        author: (&str, Instant),
    ) -> Result<Restoration> {
        create_folder(draft)?;
        for file in &backup.outline.files {
            if file.archived {
                Ledger::adopt_archive(draft, self.bucket)?;
            } else {
                self.fetch(&backup, file, draft)?;
            }
        }
        write_format_version(draft, backup.outline.format_version.cast_unsigned())?;

        let unsound = |problem: String| {
            Error::Refused(format!("backup {} does not verify: {problem}; try an earlier one", backup.number))
        };
        let ledger = Ledger::open(draft, Options { create: false, ..Options::default() })
            .map_err(|error| unsound(error.to_string()))?;
        if ledger.position() != backup.outline.position {
            return Err(unsound(format!(
                "it ends at position {}, and not {}",
                ledger.position(),
                backup.outline.position
            )));
        }
        if let Some(copy) = self.keys {
            ledger.adopt_key(copy)?;
        }
        let has_key = self.keys.is_some() || ledger.keys().is_empty();
        let verified = check_ledger(&ledger, self.trusted).map_err(|error| unsound(error.to_string()))?;

        let last_statement_number =
            newest.outline.last_statement_number.max(backup.outline.last_statement_number);
        let restored = Restored {
            backup_number: backup.number,
            superseded_manifest_sha256: newest.sha256,
            last_statement_number,
        };
        ledger.note(author, |_| Result::Ok(Some(Note::Restored(restored))))?;
        Ok(Restoration { backup, verified, last_statement_number, lacks_key: !has_key })
    }

    /// Copies one of the backup's files into `draft`, durably.
    fn fetch(&self, backup: &Backup, file: &v1::BackupFile, draft: &Path) -> Result<()> {
        let name = Path::new(&file.name);
        let path = draft.join(&file.name);
        // Whoever can write to the target does not choose where to write here.
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
        let is_known = file.name == "journal"
            || name.extension().is_some_and(|extension| extension == "log" || extension == "seg");
        let Some(folder) = path.parent().filter(|_| is_plain && is_known) else {
            return Err(Error::Refused(format!(
                "backup {} has a file that is no part of a ledger; try an earlier one",
                backup.number
            )));
        };

        create_folder(folder)?;
        let mut copy = File::create_new(&path).at_path(&path)?;
        if is_segment(&file.name) {
            self.bucket.download(&file.name, file.length.cast_unsigned(), &mut copy)?;
        }
        for piece in backup.pieces_of(&file.name) {
            let bytes =
                self.bucket.read(&piece_name(piece), 0..piece.length.cast_unsigned().min(PART_BYTES))?;
            if *Sha256::digest(&bytes) != *piece.sha256 {
                return Err(Error::Refused(format!(
                    "{}/{} is damaged; try an earlier backup",
                    self.bucket.target(),
                    piece_name(piece)
                )));
            }
            copy.write_all(&bytes).at_path(&path)?;
        }
        copy.sync_all().at_path(&path)?;
        Ok(sync_folder(folder)?)
    }
}
