//! Opens a segment, on disk or in the archive, and reads its parts.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{Directory, SealedLog, Segment};
use gpuledger_core::facts::{FactName, Kind};
use gpuledger_core::{Instant, Span};
use gpuledger_frames::AtPath;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::archive::{Archive, Archived};
use crate::codec::{Listing, Pointer, listings};
use crate::error::{Error, Result};
use crate::folder::{Folder, SEGMENTS};
use crate::position::Position;

pub(super) const MAGIC: &[u8] = b"GLBLKS01";

/// What the journal says of a segment.
#[derive(Debug)]
pub(crate) struct SegmentInfo {
    pub(crate) path: PathBuf,
    pub(crate) directory: Pointer,
    /// The span from its first sample to its last.
    pub(crate) span: Span,
    /// The position of the journal entry that added it.
    pub(crate) position: Position,
    /// The fact that must stand for its samples to count.
    pub(crate) import: Option<FactName>,
    /// The logs that were sealed into it, unless it is an import.
    pub(crate) log: Option<SealedLog>,
    archive: Arc<Archive>,
}

/// A directory, with its runs and its pages of receipts.
pub(crate) struct Contents {
    pub(crate) directory: Directory,
    pub(crate) runs: Vec<Listing>,
    pub(crate) receipts: Vec<Listing>,
}

impl SegmentInfo {
    pub(crate) fn new(folder: &Folder, segment: &Segment, position: Position) -> Self {
        let (import, log) = match &segment.origin {
            Some(Origin::ImportId(id)) => {
                (id.parse().ok().map(|id| FactName::with_id(Kind::SampleImport, &id)), None)
            }
            Some(Origin::Log(log)) => (None, Some(log.clone())),
            None => (None, None),
        };
        let directory = Pointer::from(segment.directory.as_ref());
        let span = Span::new(Instant::EPOCH + segment.start_time_ms, Instant::EPOCH + segment.end_time_ms);
        Self {
            path: folder.segment(&directory.sha256),
            directory,
            span,
            position,
            import,
            log,
            archive: folder.archive.clone(),
        }
    }

    /// The file's path within the ledger's folder, and within a backup's target.
    pub(crate) fn name(&self) -> String {
        format!("{SEGMENTS}/{}", self.path.file_name().unwrap_or_default().display())
    }

    /// Opens the file on the disk or, if it has left the disk, in the archive.
    pub(crate) fn open(&self) -> Result<SegmentFile> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => match self.archive.bucket()? {
                Some(bucket) => return Archived::open(bucket, self.name()).map(SegmentFile::archived),
                None => Err(error),
            },
            other => other,
        };
        SegmentFile::on_disk(file.at_path(&self.path)?, self.path.clone())
    }

    pub(crate) fn length(&self) -> u64 {
        // The directory is the last part of a segment.
        self.directory.offset.saturating_add(self.directory.length).cast_unsigned()
    }

    pub(crate) fn contents(&self, file: &SegmentFile) -> Result<Contents> {
        file.read(self.directory, |bytes| {
            let directory = Directory::decode(bytes).ok()?;
            let runs = listings::decode(&directory.runs)?;
            let receipts = listings::decode(&directory.receipts)?;
            let gpu_count = directory.gpus.len();
            let stream_count = directory.streams.len();
            let is_sound =
                runs.iter().all(|run| run.owner() < gpu_count && run.stream() <= stream_count as u128)
                    && receipts.iter().all(|page| page.owner() < stream_count);
            is_sound.then_some(Contents { directory, runs, receipts })
        })
    }
}

/// Reads parts of a segment, each of which must match its hash.
#[derive(Debug)]
pub(crate) struct SegmentFile {
    path: PathBuf,
    source: Source,
    pub(crate) length: u64,
}

#[derive(Debug)]
enum Source {
    Disk(File),
    Archive(Archived),
}

impl SegmentFile {
    /// Messages name the file as `path`.
    pub(crate) fn on_disk(file: File, path: PathBuf) -> Result<Self> {
        Ok(Self { length: file.metadata().at_path(&path)?.len(), source: Source::Disk(file), path })
    }

    pub(crate) fn archived(archived: Archived) -> Self {
        Self { path: archived.place(), length: archived.length, source: Source::Archive(archived) }
    }

    /// Reads bytes as they are, without checking a hash.
    pub(crate) fn bytes(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        match &self.source {
            _ if offset.saturating_add(length as u64) > self.length => {
                Err(self.damaged(offset.cast_signed(), "the file is cut short"))
            }
            Source::Archive(archived) => archived.read(offset, length).map_err(Error::Archive),
            Source::Disk(file) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset).at_path(&self.path)?;
                Ok(bytes)
            }
        }
    }

    pub(crate) fn damaged(&self, offset: i64, problem: &str) -> Error {
        gpuledger_frames::Error::damaged(&self.path, offset.cast_unsigned(), problem).into()
    }

    pub(crate) fn read<T>(&self, pointer: Pointer, decode: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let Pointer { offset, length, sha256 } = pointer;
        let bytes = self.bytes(offset.cast_unsigned(), length as usize)?;
        if *Sha256::digest(&bytes) != sha256 {
            return Err(self.damaged(offset, "a hash does not match"));
        }
        decode(&bytes).ok_or_else(|| self.damaged(offset, "a record cannot be decoded"))
    }
}
