//! A file of checksummed records, each found by its key with one read.
//!
//! The file has three parts: the records, each followed by a CRC-32; a table of each key and the end of its
//! record, in order of key; and a footer with the count of keys and the table's CRC-32. It is never synced,
//! because a file that does not match is made again.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use gpuledger_frames::AtPath;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::error::Result;

pub(crate) type Key = u128;

/// The length of a row of the table: a key and an offset.
const TABLE_ROW_BYTES: usize = 24;
const FOOTER_BYTES: u64 = 8;

pub(crate) fn key_of(name: &str) -> Key {
    Sha256::digest(name).first_chunk().map_or(0, |bytes| Key::from_le_bytes(*bytes))
}

/// The checksum covers the key too, so that a record of zeros or from elsewhere does not pass.
fn checksum(key: Key, record: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(key as u32 | 1);
    hasher.update(record);
    hasher.finalize().to_le_bytes()
}

#[derive(Debug)]
pub(super) struct KeyedFile {
    file: File,
    keys: Vec<Key>,
    /// The offset at which each key's record ends.
    ends: Vec<u64>,
}

impl KeyedFile {
    /// `records` are in order of key.
    pub(super) fn write(
        draft: NamedTempFile,
        path: &Path,
        records: impl Iterator<Item = Result<(Key, Vec<u8>)>>,
    ) -> Result<Self> {
        let mut writer = BufWriter::new(draft);
        let mut keys = Vec::new();
        let mut ends = Vec::new();
        let mut table = Vec::new();
        for record in records {
            let (key, mut record) = record?;
            record.extend(checksum(key, &record));
            writer.write_all(&record).at_path(path)?;
            let end = ends.last().unwrap_or(&0) + record.len() as u64;
            table.extend(key.to_le_bytes().into_iter().chain(end.to_le_bytes()));
            keys.push(key);
            ends.push(end);
        }
        let footer = [(keys.len() as u32).to_le_bytes(), checksum(0, &table)];
        table.extend(footer.as_flattened());
        writer.write_all(&table).at_path(path)?;

        let draft = writer.into_inner().map_err(|error| error.into_error()).at_path(path)?;
        let file = draft.persist(path).map_err(|error| error.error).at_path(path)?;
        Ok(Self { file, keys, ends })
    }

    /// `None` if the file is missing or garbled.
    pub(super) fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let table_end = file.metadata().ok()?.len().checked_sub(FOOTER_BYTES)?;
        let mut footer = [[0; 4]; 2];
        file.read_exact_at(footer.as_flattened_mut(), table_end).ok()?;
        let [key_count, table_checksum] = footer;

        let table_length = u32::from_le_bytes(key_count) as usize * TABLE_ROW_BYTES;
        let table_start = table_end.checked_sub(table_length as u64)?;
        let mut table = vec![0; table_length];
        file.read_exact_at(&mut table, table_start).ok()?;
        if checksum(0, &table) != table_checksum {
            return None;
        }

        let read_row = |bytes: &[u8]| {
            Some((Key::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?)))
        };
        let (keys, ends): (Vec<Key>, Vec<u64>) =
            table.chunks(TABLE_ROW_BYTES).map(read_row).collect::<Option<_>>()?;
        let is_sound = ends.is_sorted() && *ends.last().unwrap_or(&0) == table_start;
        is_sound.then_some(Self { file, keys, ends })
    }

    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// The key's record, which is empty if there is no such key. `None` if the record is garbled.
    pub(super) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let Ok(index) = self.keys.binary_search(&key) else { return Some(Vec::new()) };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        let mut record = vec![0; (self.ends[index] - start) as usize];
        self.file.read_exact_at(&mut record, start).ok()?;
        let (body, stored) = record.split_last_chunk()?;
        if checksum(key, body) != *stored {
            return None;
        }
        record.truncate(body.len());
        Some(record)
    }
}
