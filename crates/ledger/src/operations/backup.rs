//! The ledger's files at one moment, for a backup. They only grow, so it is their lengths that are noted.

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

/// Entries are salted and frames are timed, so two histories never end in the same bytes.
const MARKED_BYTES: u64 = 64 << 10;

enum Source {
    /// Opened at once, since a seal may delete it.
    Growing(File, PathBuf),
    /// Opened when its turn comes.
    Segment(SegmentExport),
}

/// With its name and its length.
type Listed = (String, Source, u64);

/// What an outline announces, file after file. Writes and seals go on while it is read.
pub struct BackupContent(VecDeque<(Source, Range<u64>)>);

impl Source {
    fn bytes(&mut self, Range { start, end }: Range<u64>) -> Result<Vec<u8>> {
        match self {
            Self::Growing(file, path) => {
                let mut bytes = vec![0; (end - start) as usize];
                file.read_exact_at(&mut bytes, start).at_path(path)?;
                Ok(bytes)
            }
            Self::Segment(segment) => Ok(segment.bytes(start, (end - start) as usize)?),
        }
    }

    /// For a file that is sent from its start, and so may have lain on the disk for long.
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

    /// Of its first `length` bytes. A segment's name is its mark.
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
        while self.0.pop_front_if(|(_, rest)| rest.is_empty()).is_some() {}
        let Some((source, rest)) = self.0.front_mut() else { return Ok(0) };
        let bytes = source
            .bytes(rest.start..rest.end.min(rest.start + buffer.len() as u64))
            .map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        rest.start += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Ledger {
    pub fn export_backup(
        &self,
        request: &v1::ExportBackupRequest,
        now: Instant,
    ) -> Result<(v1::BackupOutline, BackupContent)> {
        let (mut outline, sources) = self.files_now(now)?;
        let held: HashMap<&str, &v1::BackupFile> =
            request.held_files.iter().map(|it| (it.name.as_str(), it)).collect();
        let mut content = VecDeque::new();
        for (name, mut source, length) in sources {
            let offset = match held.get(name.as_str()).filter(|it| it.length.cast_unsigned() <= length) {
                Some(held) if held.mark == source.mark(held.length.cast_unsigned())? => {
                    Some(held.offset.clamp(0, held.length))
                }
                _ => None,
            };
            let (continued, offset) = (offset.is_some(), offset.unwrap_or(0));
            if offset == 0 {
                source.check_frames(length)?;
            }
            let archived = matches!(&source, Source::Segment(segment) if segment.is_archived());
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
        Ok((outline, BackupContent(content)))
    }

    /// The journal comes first.
    fn files_now(&self, now: Instant) -> Result<(v1::BackupOutline, Vec<Listed>)> {
        // A disk that takes no writes is when a backup is wanted most, so this asks for no turn to write.
        let paused = self.storage.pause_writes();
        let segments = self.storage.samples.export_segments();
        let growing = |name: String, path: PathBuf, length: Option<u64>| {
            let file = File::open(&path).at_path(&path)?;
            let length = length.unwrap_or(file.metadata().at_path(&path)?.len());
            Result::Ok((name, Source::Growing(file, path), length))
        };
        let journal = self.storage.folder.journal();
        let mut sources = vec![growing("journal".to_owned(), journal, Some(paused.journal_length()))?];
        for log in paused.log_files() {
            sources.push(growing(log.name, log.path, log.length)?);
        }
        let (position, restored) =
            (self.position(), self.admin_state(|it| it.restored.clone()).unwrap_or_default());
        let last_statement_number = self.last_number_at(position).max(restored.last_statement_number);
        let held = self.is_held();
        let format_version = self.storage.format_version().cast_signed();
        drop(paused);

        for segment in segments {
            let (name, length) = (segment.name(), segment.length());
            sources.push((name, Source::Segment(segment), length));
        }
        let outline = v1::BackupOutline {
            format_version,
            time: stamp(now),
            position,
            last_statement_number,
            files: Vec::new(),
            superseded_manifest_sha256: restored.superseded_manifest_sha256,
            held,
        };
        Ok((outline, sources))
    }
}
