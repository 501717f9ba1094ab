//! The manifests of a target: one for each backup, written last and never changed.

use std::collections::HashSet;
use std::io::ErrorKind;

use gpuledger_api::fields::instant;
use gpuledger_api::store::{BackupPiece, Manifest};
use gpuledger_api::v1;
use gpuledger_bucket::Bucket;
use gpuledger_core::Instant;
use gpuledger_ledger::FORMAT_VERSION;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

const FOLDER: &str = "backups";
pub(crate) const PIECES: &str = "pieces";
const EXTENSION: &str = ".manifest";
const BYTES_MAX: u64 = 256 << 20;

/// One backup, as its manifest describes it.
#[derive(Debug, Clone, Default)]
pub struct Backup {
    pub number: i64,
    pub outline: v1::BackupOutline,
    /// The pieces of the files that are not segments. Some may have been written by earlier backups.
    pub(crate) pieces: Vec<BackupPiece>,
    /// The hash that ends the manifest, if this was read from one.
    pub sha256: Vec<u8>,
}

fn name(number: i64) -> String {
    format!("{FOLDER}/{number:010}{EXTENSION}")
}

/// The folder of the pieces that backup `number` wrote.
fn pieces_folder(number: i64) -> String {
    format!("{PIECES}/{number:010}")
}

pub(crate) fn piece_name(piece: &BackupPiece) -> String {
    format!("{}/{}", pieces_folder(piece.backup_number), hex::encode(&piece.sha256))
}

/// The numbers of a target's backups, oldest first.
pub fn list(bucket: &Bucket) -> Result<Vec<i64>> {
    let number = |name: &String| {
        let (_, file) = name.rsplit_once('/')?;
        file.strip_suffix(EXTENSION)?.parse::<u32>().ok().map(i64::from)
    };
    let mut numbers: Vec<i64> = bucket.list(FOLDER)?.keys().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

impl Backup {
    pub fn read(bucket: &Bucket, number: i64) -> Result<Self> {
        let name = name(number);
        let target = bucket.target();
        let length = bucket.length(&name).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                Error::Refused(format!("{target} has no backup {number}; --list shows those that it has"))
            }
            _ => error.into(),
        })?;
        let bytes = bucket.read(&name, 0..length.min(BYTES_MAX))?;
        let sound = bytes.split_last_chunk::<32>().filter(|(body, sha256)| *Sha256::digest(body) == **sha256);
        let Some((Manifest { outline: Some(outline), pieces }, sha256)) =
            sound.and_then(|(body, sha256)| Some((Manifest::decode(body).ok()?, sha256)))
        else {
            return Err(Error::Refused(format!(
                "{target}/{name} is damaged; move it away, and the backup before it serves"
            )));
        };
        if !(1..=FORMAT_VERSION).contains(&outline.format_version.cast_unsigned()) {
            let version = outline.format_version;
            return Err(Error::Refused(format!(
                "{target}/{name} has format {version}, and this gpuledger reads formats up to {FORMAT_VERSION}; \
                 use a newer gpuledger"
            )));
        }
        Ok(Self { number, outline, pieces, sha256: sha256.to_vec() })
    }

    pub fn newest(bucket: &Bucket) -> Result<Option<Self>> {
        list(bucket)?.pop().map(|number| Self::read(bucket, number)).transpose()
    }

    pub fn time(&self) -> Instant {
        instant("time", self.outline.time).unwrap_or_default()
    }

    pub(crate) fn pieces_of<'a>(&'a self, file: &'a str) -> impl Iterator<Item = &'a BackupPiece> {
        self.pieces.iter().filter(move |piece| piece.file == file)
    }

    /// Writes the manifest. The backup exists from then on.
    pub(crate) fn write(&self, bucket: &Bucket) -> Result<()> {
        let mut bytes =
            Manifest { outline: Some(self.outline.clone()), pieces: self.pieces.clone() }.encode_to_vec();
        bytes.extend(Sha256::digest(&bytes));
        match bucket.write_new(&name(self.number), bytes) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::Refused(format!(
                "another backup to {} finished first; take one at a time",
                bucket.target()
            ))),
            other => Ok(other?),
        }
    }

    /// Deletes what earlier tries at this backup left behind.
    pub(crate) fn sweep(&self, bucket: &Bucket) -> Result<()> {
        let used: HashSet<String> = self.pieces.iter().map(piece_name).collect();
        for name in bucket.list(&pieces_folder(self.number))?.into_keys() {
            if !used.contains(&name) {
                bucket.delete(&name)?;
            }
        }
        Ok(())
    }
}

/// Deletes the backups from before `time`, but never the last of `numbers`, nor any segment. A piece that
/// the next backup does without is in no later one either.
pub(crate) fn prune(bucket: &Bucket, numbers: &[i64], time: Instant) -> Result<()> {
    for pair in numbers.windows(2) {
        let old = Backup::read(bucket, pair[0])?;
        if old.time() >= time {
            break;
        }
        let kept: HashSet<String> = Backup::read(bucket, pair[1])?.pieces.iter().map(piece_name).collect();
        for piece in old.pieces.iter().map(piece_name) {
            if !kept.contains(&piece) {
                bucket.delete(&piece)?;
            }
        }
        bucket.delete(&name(old.number))?;
    }
    Ok(())
}
