//! Reads the journal, a record or a frame at a time. Every read is checked.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gpuledger_frames::{AtPath, Frame, HEADER_BYTES, Reader};
use gpuledger_proof::leaf_hash;

use super::encoding::{MAGIC, records_in};
use super::records::{ClosedStatement, Leaf, Location, Record, Stored, Version};
use crate::error::{Error, Result};

#[derive(Debug)]
pub(crate) struct JournalFile {
    path: PathBuf,
    file: File,
}

impl JournalFile {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        Ok(Self { file: File::open(&path).at_path(&path)?, path })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The file's length, which may take in a write that is not finished.
    pub(crate) fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().at_path(&self.path)?.len())
    }

    /// A reader of the frames in `range`, which starts where a frame does.
    pub(crate) fn frames(&self, range: Range<u64>) -> Result<Reader> {
        let mut reader = Reader::open(&self.path, MAGIC)?;
        reader.seek(range.start, range.end)?;
        Ok(reader)
    }

    pub(crate) fn records<'a>(&'a self, frame: &'a Frame) -> impl Iterator<Item = Result<Stored>> + use<'a> {
        records_in(&self.path, frame.offset, &frame.payload).map(|stored| Ok(stored?))
    }

    /// Whether this very frame is in the journal. Entries are salted, so no other history has one like it.
    pub(crate) fn has_frame(&self, frame: Location) -> bool {
        let reader = self.frames(frame.offset.saturating_sub(HEADER_BYTES as u64)..u64::MAX);
        reader.ok().and_then(Reader::announced) == Some((frame.length as usize, frame.crc))
    }

    /// The one record at `location`.
    pub(crate) fn record(&self, location: Location) -> Result<Stored> {
        let bytes = self.bytes(location.offset, location.length)?;
        let is_intact = crc32fast::hash(&bytes) == location.crc;
        let stored = records_in(&self.path, location.offset, &bytes).next().filter(|_| is_intact);
        Ok(stored.ok_or_else(|| self.damaged(location.offset, "a checksum does not match"))??)
    }

    pub(crate) fn version(&self, location: Location) -> Result<Version> {
        let Stored { tick, actor, record: Record::Change(change), .. } = self.record(location)? else {
            return Err(Error::Index("it points at an entry that is no fact".to_owned()));
        };
        Ok(Version { change: *change, position: tick.position, recorded: tick.recorded, actor })
    }

    pub(crate) fn statement(&self, location: Location) -> Result<ClosedStatement> {
        match self.record(location)?.record {
            Record::Statement(closed) => Ok(*closed),
            _ => Err(Error::Index("it points at an entry that is no statement".to_owned())),
        }
    }

    /// The bytes of the leaf's entry.
    pub(crate) fn entry(&self, leaf: &Leaf) -> Result<Vec<u8>> {
        let bytes = self.bytes(leaf.offset, leaf.length)?;
        if leaf_hash(&bytes) != leaf.hash {
            return Err(self.damaged(leaf.offset, "a hash does not match"));
        }
        Ok(bytes)
    }

    pub(crate) fn damaged(&self, offset: u64, problem: impl ToString) -> Error {
        gpuledger_frames::Error::damaged(&self.path, offset, problem).into()
    }

    fn bytes(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset).at_path(&self.path)?;
        Ok(bytes)
    }
}
