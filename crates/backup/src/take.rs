//! Takes a backup: new segments whole, and what the journal and the sample logs have gained.

use std::collections::HashMap;
use std::io::{self, Read};

use gpuledger_api::store::BackupPiece;
use gpuledger_api::v1;
use gpuledger_bucket::{Bucket, PART_BYTES, read_part};
use gpuledger_core::Millis;
use gpuledger_ledger::{FORMAT_VERSION, SEGMENTS};
use sha2::{Digest, Sha256};

use crate::manifests::{self, Backup, PIECES, piece_name};
use crate::{Error, Result, is_segment};

/// A file may end in this many small pieces before any are joined.
const LOOSE_PIECES_MAX: usize = 4;

/// What a call of [`back_up`] did.
pub struct Taken {
    /// The new backup, or the one before it if the ledger has not changed since.
    pub backup: Backup,
    pub is_new: bool,
    pub copied_bytes: u64,
}

/// How many of a file's pieces stay as they are. The others are fetched again and joined to what is new,
/// so that a file has few pieces however often it is backed up, and no byte is copied often.
fn settled_count(pieces: &[&BackupPiece]) -> usize {
    let mut count = pieces.len();
    let mut joined = 0;
    while let Some(length) = count.checked_sub(1).map(|last| pieces[last].length.cast_unsigned()) {
        if (joined > 0 && length > joined + joined / 2) || joined.saturating_add(length) > PART_BYTES / 2 {
            break;
        }
        count -= 1;
        joined += length;
    }
    if pieces.len() - count < LOOSE_PIECES_MAX { pieces.len() } else { count }
}

/// The lengths of the objects that a target has, by name.
struct StoredObjects(HashMap<String, u64>);

impl StoredObjects {
    fn has(&self, name: &str, length: i64) -> bool {
        self.0.get(name) == Some(&length.cast_unsigned())
    }

    fn has_all_of(&self, backup: &Backup) -> bool {
        backup.pieces.iter().all(|piece| self.has(&piece_name(piece), piece.length))
            && backup
                .outline
                .files
                .iter()
                .all(|file| !is_segment(&file.name) || self.has(&file.name, file.length))
    }

    /// `file`, with its offset set to how much of it need not be sent. What the target has lost is sent
    /// again.
    fn held(&self, last: &Backup, file: &v1::BackupFile) -> v1::BackupFile {
        let offset = if is_segment(&file.name) {
            if self.has(&file.name, file.length) { file.length } else { 0 }
        } else {
            let pieces: Vec<&BackupPiece> = last.pieces_of(&file.name).collect();
            let kept = pieces[..settled_count(&pieces)]
                .iter()
                .take_while(|piece| self.has(&piece_name(piece), piece.length));
            kept.fold(0_i64, |sum, piece| sum.saturating_add(piece.length))
        };
        v1::BackupFile { offset, ..file.clone() }
    }
}

/// Refuses a ledger that is not the one whose backups the target holds.
fn check_succession(bucket: &Bucket, last: &Backup, outline: &v1::BackupOutline) -> Result<()> {
    let number = last.number;
    let target = bucket.target();
    let goes_on = |file: &v1::BackupFile| {
        file.continued
            || is_segment(&file.name)
            || last.outline.files.iter().all(|earlier| earlier.name != file.name)
    };
    if outline.held && number > 0 && !last.outline.held {
        Err(Error::Refused(format!(
            "a restored ledger does not take {target} over until `gpuledger resume`; if it is only a drill, \
             give it a target of its own"
        )))
    } else if outline.files.iter().all(goes_on) || outline.superseded_manifest_sha256 == last.sha256 {
        Ok(())
    } else {
        Err(Error::Refused(format!(
            "the ledger does not go on from backup {number} in {target}: it is another ledger, or an old \
             copy, or a second server writes there; find out which, and give this one a target of its own"
        )))
    }
}

/// `fetch` makes the ExportBackup call. Backups older than `keep` are deleted, but for the newest.
pub fn back_up<R: Read>(
    bucket: &Bucket,
    keep: Option<Millis>,
    fetch: impl FnOnce(v1::ExportBackupRequest) -> io::Result<(v1::BackupOutline, R)>,
) -> Result<Taken> {
    let last = Backup::newest(bucket)?.unwrap_or_default();
    let stored = StoredObjects(bucket.list(SEGMENTS)?.into_iter().chain(bucket.list(PIECES)?).collect());
    let held_files = last.outline.files.iter().map(|file| stored.held(&last, file)).collect();
    let (outline, mut content) = fetch(v1::ExportBackupRequest { held_files })?;
    if !(1..=FORMAT_VERSION).contains(&outline.format_version.cast_unsigned()) {
        return Err(Error::Refused(
            "the server has another format; back it up with its own gpuledger".to_owned(),
        ));
    }

    let state = |outline: &v1::BackupOutline| {
        Vec::from_iter(outline.files.iter().map(|file| (file.name.clone(), file.mark.clone(), file.archived)))
    };
    if state(&outline) == state(&last.outline) && stored.has_all_of(&last) {
        return Ok(Taken { backup: last, is_new: false, copied_bytes: 0 });
    }
    check_succession(bucket, &last, &outline)?;

    let mut backup = Backup { number: last.number + 1, outline, ..Backup::default() };
    let mut copied_bytes = 0;
    for file in &backup.outline.files {
        let length = file.length.saturating_sub(file.offset).max(0).cast_unsigned();
        if !is_segment(&file.name) {
            backup.pieces.extend(add_pieces(bucket, &last, file, &mut content)?);
        } else if length > 0 {
            bucket.copy(&file.name, &mut content, length)?;
        }
        copied_bytes += length;
    }
    backup.write(bucket)?;
    backup.sweep(bucket)?;
    if let Some(keep) = keep {
        manifests::prune(bucket, &manifests::list(bucket)?, backup.time() + -keep)?;
    }
    Ok(Taken { backup, is_new: true, copied_bytes })
}

/// Writes what the server sends of `file` as new pieces. Returns all the file's pieces, old and new.
fn add_pieces(
    bucket: &Bucket,
    last: &Backup,
    file: &v1::BackupFile,
    content: &mut dyn Read,
) -> Result<Vec<BackupPiece>> {
    let mut pieces = Vec::new();
    // The old pieces whose bytes the server sends again.
    let mut resent = Vec::new();
    let mut end = 0_i64;
    for piece in last.pieces_of(&file.name).filter(|_| file.continued) {
        end = end.saturating_add(piece.length);
        if end <= file.offset {
            pieces.push(piece.clone());
        } else if end.abs_diff(file.offset) <= PART_BYTES {
            resent.push(piece);
        }
    }

    for start in (file.offset..file.length).step_by(PART_BYTES as usize) {
        let bytes = read_part(content, PART_BYTES.min(file.length.abs_diff(start)))?;
        // Without this check, damage on the server's disk would in time replace every good copy.
        let mut rest = bytes.as_slice();
        let is_unchanged = resent.drain(..).all(|old| {
            rest.split_off(..old.length as usize).is_some_and(|sent| *Sha256::digest(sent) == *old.sha256)
        });
        if !is_unchanged {
            return Err(Error::Refused(format!(
                "the ledger's {} is damaged: it differs from backup {}; restore that",
                file.name, last.number
            )));
        }
        let length = bytes.len() as i64;
        let sha256 = Sha256::digest(&bytes).to_vec();
        let piece = BackupPiece { file: file.name.clone(), length, sha256, backup_number: last.number + 1 };
        bucket.write(&piece_name(&piece), bytes)?;
        pieces.push(piece);
    }
    Ok(pieces)
}
