//! The ledger's files at one moment, for a backup. The files only grow, so noting their lengths fixes the moment.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_frames::{AtPath, FIRST_OFFSET, Magic, Reader};
use gpuledger_samples::{LOG_MAGIC, SegmentExport};
use sha2::{Digest, Sha256};

use super::open::Ledger;
use crate::error::Result;
use crate::journal;

/// A file's mark is the hash of this many of its last bytes. Entries are salted and frames are timed, so
/// two histories never end in the same bytes.
const MARKED_BYTES: u64 = 64 << 10;

/// Where a file's bytes are read from.
enum Source {
    /// The journal or a sample log. It is opened at once, since a seal may delete a log.
    Growing(File, PathBuf),
    /// A segment, which is opened when it is first read.
    Segment(SegmentExport),
}

/// One of the ledger's files, with its length at the moment of the backup.
struct ListedFile {
    name: String,
    source: Source,
    length: u64,
}

/// The bytes that an outline announces, file after file. Writes and seals go on while they are read.
pub struct BackupContent {
    /// Each file that is not finished, with the range of it that is still to be read.
    unread: VecDeque<(Source, Range<u64>)>,
}

impl Source {
    fn bytes(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let Range { start, end } = range;
        match self {
            Self::Growing(file, path) => {
                let mut bytes = vec![0; (end - start) as usize];
                file.read_exact_at(&mut bytes, start).at_path(path)?;
                Ok(bytes)
            }
            Self::Segment(segment) => Ok(segment.bytes(start, (end - start) as usize)?),
        }
    }

    /// Checks the frames of a file that is sent from its start, and so may have lain on the disk for long.
    fn check_frames(&self, length: u64) -> Result<()> {
        let Self::Growing(file, path) = self else { return Ok(()) };
        let mut magic = Magic::default();
        file.read_exact_at(&mut magic, 0).at_path(path)?;
        let mut reader = match Reader::open(path, if magic == LOG_MAGIC { magic } else { journal::MAGIC }) {
            // A seal has deleted it.
            Err(_) if !path.exists() => return Ok(()),
            other => other?,
        };
        reader.seek(FIRST_OFFSET, length)?;
        while reader.next_frame()?.is_some() {}
        Ok(reader.expect_end()?)
    }

    /// The mark of the file's first `length` bytes. A segment's is empty, since its name is a hash of its content.
    fn mark(&mut self, length: u64) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Growing(..) => {
                Sha256::digest(self.bytes(length.saturating_sub(MARKED_BYTES)..length)?).to_vec()
            }
            Self::Segment(..) => Vec::new(),
        })
    }
}

impl Read for BackupContent {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.pop_front_if(|(_, rest)| rest.is_empty()).is_some() {}
        let Some((source, rest)) = self.unread.front_mut() else { return Ok(0) };
        let end = rest.end.min(rest.start + buffer.len() as u64);
        let bytes = source.bytes(rest.start..end).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        rest.start += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Ledger {
    /// Lists the ledger's files as they are now, and gives the bytes of them that the caller does not hold yet.
    pub fn export_backup(
        &self,
        request: &v1::ExportBackupRequest,
        now: Instant,
    ) -> Result<(v1::BackupOutline, BackupContent)> {
        let (mut outline, sources) = self.files_now(now)?;
        let held: HashMap<&str, &v1::BackupFile> =
            request.held_files.iter().map(|file| (file.name.as_str(), file)).collect();
        let mut content = VecDeque::new();
        for ListedFile { name, mut source, length } in sources {
            // If this file continues the caller's copy, it is sent from where the caller asks.
            let offset = match held.get(name.as_str()).filter(|file| file.length.cast_unsigned() <= length) {
                Some(held) if held.mark == source.mark(held.length.cast_unsigned())? => {
                    Some(held.offset.clamp(0, held.length))
                }
                _ => None,
            };
            let continued = offset.is_some();
            let offset = offset.unwrap_or(0);
            if offset == 0 {
                source.check_frames(length)?;
            }
            // A segment that a cache lacks is in the shared store, which a restore does without.
            let archived = self.storage.sharing.is_none()
                && matches!(&source, Source::Segment(segment) if segment.is_archived());
            outline.files.push(v1::BackupFile {
                name,
                length: length.cast_signed(),
                mark: source.mark(length)?,
                offset,
                archived,
                continued,
            });
            content.push_back((source, offset.cast_unsigned()..length));
        }
        Ok((outline, BackupContent { unread: content }))
    }

    /// An outline that lists no files yet, and the files for it, with the journal first.
    fn files_now(&self, now: Instant) -> Result<(v1::BackupOutline, Vec<ListedFile>)> {
        // A disk that takes no writes is when a backup is wanted most, so this asks for no turn to write.
        let (outline, mut sources, mut segments) = self.storage.while_paused(|journal_length, logs| {
            let growing = |name: String, path: PathBuf, length: Option<u64>| {
                let file = File::open(&path).at_path(&path)?;
                let length = length.unwrap_or(file.metadata().at_path(&path)?.len());
                Result::Ok(ListedFile { name, source: Source::Growing(file, path), length })
            };
            let mut sources =
                vec![growing("journal".to_owned(), self.storage.folder.journal(), Some(journal_length))?];
            for log in logs {
                sources.push(growing(log.name, log.path, log.length)?);
            }
            Result::Ok((self.outline(now), sources, self.storage.samples.export_segments()))
        })?;

        // The same samples can be imported under two names, and then share a file.
        segments.sort_by_cached_key(SegmentExport::name);
        segments.dedup_by_key(|segment| segment.name());
        for segment in segments {
            let name = segment.name();
            let length = segment.length();
            sources.push(ListedFile { name, source: Source::Segment(segment), length });
        }
        Ok((outline, sources))
    }

    fn outline(&self, now: Instant) -> v1::BackupOutline {
        // A follower's files can reach past a reservation that hides their last positions from readers.
        let position = self.storage.history.latest().position;
        let restored = self.admin_state(|admin| admin.restored.clone()).unwrap_or_default();
        v1::BackupOutline {
            format_version: self.storage.format_version().cast_signed(),
            time: stamp(now),
            position,
            last_statement_number: self.last_number_at(position).max(restored.last_statement_number),
            files: Vec::new(),
            superseded_manifest_sha256: restored.superseded_manifest_sha256,
            held: self.is_held(),
        }
    }
}
