//! Takes a backup: new segments whole, and what the journal and the sample logs have gained.

use std::io::{self, Read};

use gpuledger_api::store::BackupPiece;
use gpuledger_api::v1;
use gpuledger_bucket::{Bucket, PART_BYTES, read_part};
use gpuledger_core::Millis;
use gpuledger_ledger::FORMAT_VERSION;
use sha2::{Digest, Sha256};

use crate::manifests::{self, Backup, piece_name};
use crate::{Error, Result, is_segment};

/// A file may end in this many small pieces before any are joined.
const LOOSE_PIECES_MAX: usize = 4;

pub struct Taken {
    /// The one before, if the ledger has not changed since.
    pub backup: Backup,
    pub is_new: bool,
    pub copied_bytes: u64,
}

/// How many of a file's pieces stay as they are. The others are fetched again and joined to what is new,
/// so that a file has few pieces however often it is backed up, and no byte is copied often.
fn settled_count(pieces: &[&BackupPiece]) -> usize {
    let (mut count, mut joined) = (pieces.len(), 0);
    while let Some(length) = count.checked_sub(1).map(|last| pieces[last].length.cast_unsigned()) {
        if (joined > 0 && length > joined + joined / 2) || joined.saturating_add(length) > PART_BYTES / 2 {
            break;
        }
        (count, joined) = (count - 1, joined + length);
    }
    if pieces.len() - count < LOOSE_PIECES_MAX { pieces.len() } else { count }
}

fn held_files(last: &Backup) -> Vec<v1::BackupFile> {
    let held = |file: &v1::BackupFile| {
        let offset = if is_segment(&file.name) {
            file.length
        } else {
            let pieces: Vec<&BackupPiece> = last.pieces_of(&file.name).collect();
            pieces[..settled_count(&pieces)].iter().fold(0_i64, |sum, it| sum.saturating_add(it.length))
        };
        v1::BackupFile { offset, ..file.clone() }
    };
    last.outline.files.iter().map(held).collect()
}

/// `fetch` makes the ExportBackup call. Backups older than `keep` are deleted, but for the newest.
pub fn back_up<R: Read>(
    bucket: &Bucket,
    keep: Millis,
    fetch: impl FnOnce(v1::ExportBackupRequest) -> io::Result<(v1::BackupOutline, R)>,
) -> Result<Taken> {
    let mut numbers = manifests::list(bucket)?;
    let last = numbers.last().map(|number| Backup::read(bucket, *number)).transpose()?.unwrap_or_default();
    let held = held_files(&last);
    let (outline, mut content) = fetch(v1::ExportBackupRequest { held_files: held.clone() })?;
    if outline.format_version.cast_unsigned() != FORMAT_VERSION {
        return Err(Error::Refused(
            "the server has another format; back it up with its own gpuledger".to_owned(),
        ));
    }
    let state = |outline: &v1::BackupOutline| {
        Vec::from_iter(outline.files.iter().map(|it| (it.name.clone(), it.mark.clone(), it.archived)))
    };
    if state(&outline) == state(&last.outline) {
        return Ok(Taken { backup: last, is_new: false, copied_bytes: 0 });
    }
    let goes_on = |file: &v1::BackupFile| {
        file.continued || is_segment(&file.name) || held.iter().all(|it| it.name != file.name)
    };
    if !outline.files.iter().all(goes_on) && outline.superseded_manifest_sha256 != last.sha256 {
        return Err(Error::Refused(format!(
            "the ledger does not go on from backup {} in {}: it is another ledger, or an old copy, or a second server writes there; find out which, and give this one a target of its own",
            last.number,
            bucket.target()
        )));
    }
    let mut backup = Backup { number: last.number + 1, outline, ..Backup::default() };
    let mut copied_bytes = 0;
    for file in &backup.outline.files {
        let length = file.length.saturating_sub(file.offset).max(0).cast_unsigned();
        if !is_segment(&file.name) {
            backup.pieces.extend(add_pieces(bucket, (&last, file), &mut content)?);
        } else if length > 0 {
            bucket.copy(&file.name, &mut content, length)?;
        }
        copied_bytes += length;
    }
    backup.write(bucket)?;
    backup.sweep(bucket)?;
    numbers.push(backup.number);
    manifests::prune(bucket, &numbers, backup.time() + -keep)?;
    Ok(Taken { backup, is_new: true, copied_bytes })
}

/// Returns all the pieces of `file`.
fn add_pieces(
    bucket: &Bucket,
    (last, file): (&Backup, &v1::BackupFile),
    content: &mut dyn Read,
) -> Result<Vec<BackupPiece>> {
    let mut pieces: Vec<&BackupPiece> = last.pieces_of(&file.name).filter(|_| file.continued).collect();
    let mut resent = pieces.split_off(settled_count(&pieces));
    let mut pieces: Vec<BackupPiece> = pieces.into_iter().cloned().collect();
    for start in (file.offset..file.length).step_by(PART_BYTES as usize) {
        let bytes = read_part(content, PART_BYTES.min(file.length.abs_diff(start)))?;
        // Otherwise damage on the server's disk would in time replace every good copy.
        let mut rest = bytes.as_slice();
        if !resent.drain(..).all(|old| {
            rest.split_off(..old.length as usize).is_some_and(|it| *Sha256::digest(it) == *old.sha256)
        }) {
            return Err(Error::Refused(format!(
                "the ledger's {} is damaged: it differs from backup {}; restore that",
                file.name, last.number
            )));
        }
        let (length, sha256) = (bytes.len() as i64, Sha256::digest(&bytes).to_vec());
        let piece = BackupPiece { file: file.name.clone(), length, sha256, backup_number: last.number + 1 };
        bucket.write(&piece_name(&piece), bytes)?;
        pieces.push(piece);
    }
    Ok(pieces)
}
