//! Reads one table. Its file is blocks of pairs, and then an index with each block's last key and checksum.
//!
//! A pair is three varints and two runs of bytes: how much of the key before it this key shares, the lengths of the
//! rest of the key and of the value, and then those.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use prost::Message;
use prost::encoding::decode_varint;

use super::filter::{group_hash, may_hold};
use crate::error::{Error, Result};

/// Names a table's file, and vouches for all of its content.
#[derive(Clone, Copy, Message)]
pub(crate) struct TableId {
    /// Random, so that a name is never used twice.
    #[prost(fixed64, tag = "1")]
    pub(super) number: u64,
    #[prost(message, required, tag = "2")]
    pub(super) index: Extent,
}

#[derive(Clone, Copy, Message)]
pub(super) struct Extent {
    #[prost(uint64, tag = "1")]
    pub(super) offset: u64,
    #[prost(uint64, tag = "2")]
    pub(super) length: u64,
    #[prost(fixed32, tag = "3")]
    pub(super) crc: u32,
}

#[derive(Message)]
pub(super) struct Index {
    #[prost(message, repeated, tag = "1")]
    pub(super) blocks: Vec<Block>,
    #[prost(fixed64, repeated, tag = "2")]
    pub(super) filter: Vec<u64>,
}

#[derive(Message)]
pub(super) struct Block {
    #[prost(bytes, tag = "1")]
    pub(super) last_key: Vec<u8>,
    #[prost(message, required, tag = "2")]
    pub(super) extent: Extent,
}

/// A table, which is opened when it is first read. Unless it is kept, its file is deleted once nobody holds it.
#[derive(Debug)]
pub(crate) struct Table {
    pub(super) id: TableId,
    path: PathBuf,
    opened: OnceLock<(File, Index)>,
    is_kept: AtomicBool,
}

impl Drop for Table {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Table {
    pub(crate) fn new(folder: &Path, id: TableId) -> Self {
        let path = folder.join(format!("{:016x}.table", id.number));
        Self { id, path, opened: OnceLock::new(), is_kept: false.into() }
    }

    pub(crate) fn id(&self) -> TableId {
        self.id
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The size of its file, in bytes.
    pub(crate) fn size(&self) -> u64 {
        self.id.index.offset + self.id.index.length
    }

    pub(crate) fn set_kept(&self, is_kept: bool) {
        self.is_kept.store(is_kept, Ordering::Relaxed);
    }

    /// A cursor on the first key at or after `from`.
    pub(crate) fn seek(&self, from: &[u8]) -> Result<Cursor<'_>> {
        let (_, index) = self.opened()?;
        let next_block = index.blocks.partition_point(|block| block.last_key.as_slice() < from);
        let mut cursor =
            Cursor { table: self, next_block, block: Vec::new(), key: Vec::new(), value: Some(0..0) };
        cursor.advance()?;
        while cursor.pair().is_some_and(|(key, _)| key < from) {
            cursor.advance()?;
        }
        Ok(cursor)
    }

    /// Shows `see` the pairs that begin with `prefix`, from the key `from` on. `prefix` must hold a whole group.
    pub(crate) fn scan_group(
        &self,
        prefix: &[u8],
        from: &[u8],
        mut see: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        if !may_hold(&self.opened()?.1.filter, group_hash(prefix)) {
            return Ok(());
        }
        let mut cursor = self.seek(from)?;
        while let Some((key, value)) = cursor.pair().filter(|(key, _)| key.starts_with(prefix)) {
            see(key, value)?;
            cursor.advance()?;
        }
        Ok(())
    }

    fn opened(&self) -> Result<&(File, Index)> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let file = File::open(&self.path).map_err(|error| self.unreadable(error))?;
        let mut bytes = Vec::new();
        self.read(&file, self.id.index, &mut bytes)?;
        let index = Index::decode(bytes.as_slice()).map_err(|error| self.unreadable(error))?;
        Ok(self.opened.get_or_init(|| (file, index)))
    }

    fn read(&self, file: &File, extent: Extent, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(extent.length as usize, 0);
        file.read_exact_at(bytes, extent.offset).map_err(|error| self.unreadable(error))?;
        if crc32fast::hash(bytes) != extent.crc {
            return Err(self.unreadable("a checksum does not match"));
        }
        Ok(())
    }

    fn unreadable(&self, problem: impl std::fmt::Display) -> Error {
        Error::Index(format!("{}: {problem}", self.path.display()))
    }
}

/// A place in a table.
pub(crate) struct Cursor<'a> {
    table: &'a Table,
    next_block: usize,
    block: Vec<u8>,
    key: Vec<u8>,
    /// Where the value is in `block`. `None` after the last pair.
    value: Option<Range<usize>>,
}

impl Cursor<'_> {
    pub(crate) fn pair(&self) -> Option<(&[u8], &[u8])> {
        Some((&self.key, &self.block[self.value.clone()?]))
    }

    pub(crate) fn advance(&mut self) -> Result<()> {
        let Some(Range { end: mut start, .. }) = self.value.take() else { return Ok(()) };
        if start == self.block.len() {
            let (file, index) = self.table.opened()?;
            let Some(next) = index.blocks.get(self.next_block) else { return Ok(()) };
            self.table.read(file, next.extent, &mut self.block)?;
            self.next_block += 1;
            start = 0;
        }
        self.value = Some(self.take_key(start).ok_or_else(|| self.table.unreadable("a block is malformed"))?);
        Ok(())
    }

    /// Reads the key of the pair at `start`, and returns where its value is.
    fn take_key(&mut self, start: usize) -> Option<Range<usize>> {
        let mut rest = &self.block[start..];
        let shared_length = decode_varint(&mut rest).ok()? as usize;
        let own_length = decode_varint(&mut rest).ok()? as usize;
        let value_length = decode_varint(&mut rest).ok()? as usize;
        self.key.truncate(shared_length);
        self.key.extend_from_slice(rest.split_off(..own_length)?);

        let value_start = self.block.len() - rest.len();
        (value_length <= rest.len()).then(|| value_start..value_start + value_length)
    }
}
