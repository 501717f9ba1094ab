//! Writes a table from older tables and new pairs.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gpuledger_frames::AtPath;
use prost::Message;
use prost::encoding::encode_varint;

use super::filter::{filter_of, group_hash};
use super::table::{Block, Cursor, Extent, Index, Table, TableId};
use crate::error::Result;

/// A block ends with the pair that takes it past this size.
const BLOCK_BYTES: usize = 4096;
const BUFFER_BYTES: usize = 256 << 10;
/// A long file is synced as it is written. One sync at its end would hold up the journal's and the sample log's.
const UNSYNCED_BYTES_MAX: u64 = 8 << 20;

/// New pairs, in any order, packed together in memory.
#[derive(Default)]
pub(crate) struct Pairs {
    bytes: Vec<u8>,
    /// Each pair's key, and where its value ends.
    places: Vec<(Range<usize>, usize)>,
}

impl Pairs {
    /// Adds a pair whose key is the parts of `key`, joined.
    pub(crate) fn push(&mut self, key: &[&[u8]], value: &[u8]) {
        let start = self.bytes.len();
        key.iter().for_each(|part| self.bytes.extend_from_slice(part));
        let key = start..self.bytes.len();
        self.bytes.extend_from_slice(value);
        self.places.push((key, self.bytes.len()));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub(super) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The pairs in order of key and then of arrival.
    fn sorted(&mut self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let Self { bytes, places } = self;
        places.sort_by(|(one, _), (other, _)| bytes[one.clone()].cmp(&bytes[other.clone()]));
        places.iter().map(|(key, end)| (&bytes[key.clone()], &bytes[key.end..*end]))
    }
}

/// The first of `cursors` that is on the lowest key, if any has not ended.
pub(super) fn lowest(cursors: &[Cursor]) -> Option<usize> {
    let keys = cursors.iter().enumerate().filter_map(|(index, cursor)| Some((cursor.pair()?.0, index)));
    keys.min().map(|(_, index)| index)
}

/// Writes the pairs of `older` and of `new` whose keys `is_kept` takes. Of equal keys, the oldest stands.
/// The file is on disk when this returns, though its name may not be.
pub(crate) fn write_table(
    folder: &Path,
    older: &[Arc<Table>],
    mut new: Pairs,
    is_kept: impl Fn(&[u8]) -> bool,
) -> Result<Arc<Table>> {
    let mut table = Table::new(folder, TableId { number: rand::random(), ..TableId::default() });
    let path = table.path();
    let mut writer = TableWriter::new(File::create_new(path).at_path(path)?);
    let mut push =
        |key: &[u8], value: &[u8]| if is_kept(key) { writer.push(key, value).at_path(path) } else { Ok(()) };

    let mut cursors: Vec<Cursor> = older.iter().map(|table| table.seek(&[])).collect::<Result<_>>()?;
    let mut new = new.sorted().peekable();
    while let Some(index) = lowest(&cursors) {
        let Some((old_key, old_value)) = cursors[index].pair() else { break };
        while let Some((key, value)) = new.next_if(|(key, _)| *key < old_key) {
            push(key, value)?;
        }
        push(old_key, old_value)?;
        cursors[index].advance()?;
    }
    new.try_for_each(|(key, value)| push(key, value))?;

    table.id.index = writer.finish().at_path(path)?;
    Ok(Arc::new(table))
}

struct TableWriter {
    file: BufWriter<File>,
    length: u64,
    synced_length: u64,
    block: Vec<u8>,
    last_key: Vec<u8>,
    blocks: Vec<Block>,
    group_hashes: Vec<u64>,
}

impl TableWriter {
    fn new(file: File) -> Self {
        Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            length: 0,
            synced_length: 0,
            block: Vec::new(),
            last_key: Vec::new(),
            blocks: Vec::new(),
            group_hashes: Vec::new(),
        }
    }

    /// Keys must come in order, and none is empty. A repeat is left out.
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        if key == self.last_key {
            return Ok(());
        }
        let common_length = key.iter().zip(&self.last_key).take_while(|(own, last)| own == last).count();
        if !key[..common_length].contains(&0) {
            self.group_hashes.push(group_hash(key));
        }

        // A block's first key is whole, so that reading can begin there.
        let shared_length = if self.block.is_empty() { 0 } else { common_length };
        for length in [shared_length, key.len() - shared_length, value.len()] {
            encode_varint(length as u64, &mut self.block);
        }
        self.block.extend_from_slice(&key[shared_length..]);
        self.block.extend_from_slice(value);
        key.clone_into(&mut self.last_key);

        if self.block.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> io::Result<()> {
        let extent = self.put_block()?;
        self.blocks.push(Block { last_key: self.last_key.clone(), extent });
        if self.length - self.synced_length >= UNSYNCED_BYTES_MAX { self.sync() } else { Ok(()) }
    }

    fn put_block(&mut self) -> io::Result<Extent> {
        let extent = Extent {
            offset: self.length,
            length: self.block.len() as u64,
            crc: crc32fast::hash(&self.block),
        };
        self.file.write_all(&self.block)?;
        self.length += extent.length;
        self.block.clear();
        Ok(extent)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.synced_length = self.length;
        self.file.flush()?;
        self.file.get_ref().sync_data()
    }

    /// Returns where the index is.
    fn finish(mut self) -> io::Result<Extent> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        let index = Index { blocks: std::mem::take(&mut self.blocks), filter: filter_of(&self.group_hashes) };
        self.block = index.encode_to_vec();
        let extent = self.put_block()?;
        self.sync()?;
        Ok(extent)
    }
}
