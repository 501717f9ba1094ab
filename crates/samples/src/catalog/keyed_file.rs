//! A file of checksummed records, each found by its key with one read.
//!
//! It is the records, each followed by a CRC-32; then each key and the end of its record, in order of
//! key; then their count and CRC-32. It is never synced: what does not match is made again.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use gpuledger_frames::AtPath;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::error::Result;

pub(crate) type Key = u128;

const PLACE_BYTES: usize = 24;
const FOOTER_BYTES: u64 = 8;

pub(crate) fn key_of(name: &str) -> Key {
    Sha256::digest(name).first_chunk().map_or(0, |bytes| Key::from_le_bytes(*bytes))
}

/// Of the key too, so that a record of zeros or from elsewhere does not pass.
fn checksum(key: Key, record: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(key as u32 | 1);
    hasher.update(record);
    hasher.finalize().to_le_bytes()
}

#[derive(Debug)]
pub(crate) struct KeyedFile {
    file: File,
    keys: Vec<Key>,
    ends: Vec<u64>,
}

impl KeyedFile {
    /// `records` are in order of key.
    pub(crate) fn write(
        draft: NamedTempFile,
        path: &Path,
        records: impl Iterator<Item = Result<(Key, Vec<u8>)>>,
    ) -> Result<Self> {
        let (mut writer, mut keys, mut ends) = (BufWriter::new(draft), Vec::new(), Vec::new());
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
        table.extend([(keys.len() as u32).to_le_bytes(), checksum(0, &table)].as_flattened());
        writer.write_all(&table).at_path(path)?;
        let draft = writer.into_inner().map_err(|error| error.into_error()).at_path(path)?;
        Ok(Self { file: draft.persist(path).map_err(|error| error.error).at_path(path)?, keys, ends })
    }

    /// `None` if it is missing or garbled.
    pub(crate) fn open(path: &Path) -> Option<Self> {
        let (file, mut footer) = (File::open(path).ok()?, [[0; 4]; 2]);
        let end = file.metadata().ok()?.len().checked_sub(FOOTER_BYTES)?;
        file.read_exact_at(footer.as_flattened_mut(), end).ok()?;
        let length = u32::from_le_bytes(footer[0]) as usize * PLACE_BYTES;
        let start = end.checked_sub(length as u64)?;
        let mut table = vec![0; length];
        file.read_exact_at(&mut table, start).ok().filter(|()| checksum(0, &table) == footer[1])?;
        let place = |bytes: &[u8]| {
            Some((Key::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?)))
        };
        let (keys, ends): (Vec<Key>, Vec<u64>) =
            table.chunks(PLACE_BYTES).map(place).collect::<Option<_>>()?;
        (ends.is_sorted() && *ends.last().unwrap_or(&0) == start).then_some(Self { file, keys, ends })
    }

    pub(crate) fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// Empty if there is no such key, and `None` if the record is garbled.
    pub(crate) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let Ok(index) = self.keys.binary_search(&key) else { return Some(Vec::new()) };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        let mut record = vec![0; (self.ends[index] - start) as usize];
        self.file.read_exact_at(&mut record, start).ok()?;
        let (body, stored) = record.split_last_chunk()?;
        let length = (checksum(key, body) == *stored).then_some(body.len())?;
        record.truncate(length);
        Some(record)
    }
}
