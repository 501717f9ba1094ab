//! The index: versions by name, and requests by id. It holds nothing that the journal does not, and
//! is rebuilt whenever it is in doubt. If sled fails, a copy in memory serves until the next start.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::{Bound, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use gpuledger_core::facts::FactName;
use gpuledger_frames::{AtPath, Reader};
use gpuledger_samples::Position;
use parking_lot::RwLock;

use super::encoding::{MAGIC, decode};
use super::records::{JournalWrite, Location, Record};
use crate::error::{Error, Result};

const CACHE_BYTES: u64 = 16 << 20;
/// The key of the last frame that is indexed. Change it with the layout, so that old indexes are rebuilt.
const APPLIED_KEY: &[u8] = b"applied 2";
const PAGE_LENGTH: usize = 256;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Table {
    /// name, position, offset → location
    Versions = b'V',
    /// request id → location
    Requests = b'Q',
}

/// Names hold no zero byte, so a name's keys are together and sort as their numbers do.
fn key(table: Table, name: &str, numbers: &[i64]) -> Vec<u8> {
    let numbers = numbers.iter().flat_map(|number| number.to_be_bytes());
    [table as u8].into_iter().chain(name.bytes()).chain([0]).chain(numbers).collect()
}

/// The keys of the versions whose names begin with `prefix` and follow `after`.
fn version_keys(prefix: &FactName, after: Option<&FactName>) -> Range<Vec<u8>> {
    let mut first = key(Table::Versions, prefix.as_str(), &[]);
    // Without the zero that ends a name, this key is a prefix of all those that are wanted.
    first.pop();
    let end = [first.as_slice(), &[u8::MAX]].concat();

    // As bytes, `i64::MIN` sorts after every position.
    let past_after = after.map(|after| key(Table::Versions, after.as_str(), &[i64::MIN]));
    past_after.unwrap_or_default().clamp(first, end.clone())..end
}

/// The name and the numbers that [`key`] joined.
fn split_key<const N: usize>(key: &[u8]) -> Result<(&[u8], [i64; N])> {
    let (name, numbers) = key.len().checked_sub(N * 8).map(|at| key.split_at(at)).ok_or_else(garbled)?;
    let name = name.get(1..name.len().saturating_sub(1)).ok_or_else(garbled)?;
    let (numbers, _) = numbers.as_chunks();
    Ok((name, std::array::from_fn(|index| i64::from_be_bytes(numbers[index]))))
}

fn garbled() -> Error {
    Error::Index("a record is garbled".to_owned())
}

impl Location {
    fn to_bytes(self) -> Vec<u8> {
        [&self.offset.to_be_bytes()[..], &self.length.to_be_bytes(), &self.crc.to_be_bytes()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let packed = u128::from_be_bytes(bytes.try_into().map_err(|_| garbled())?);
        Ok(Self { offset: (packed >> 64) as u64, length: (packed >> 32) as u32, crc: packed as u32 })
    }
}

/// A key of the index, and the record that it finds.
type Pair = (Vec<u8>, Location);

/// What `write` adds to the index.
fn pairs(write: &JournalWrite) -> impl Iterator<Item = Pair> {
    write.records.iter().filter_map(|(record, location)| match record {
        Record::Change(change) => Some((
            key(Table::Versions, change.name.as_str(), &[write.position, location.offset.cast_signed()]),
            *location,
        )),
        Record::Request(request) => Some((key(Table::Requests, &request.request_id, &[]), *location)),
        _ => None,
    })
}

/// Turns a panic into an error, since sled is known to panic on files that a power cut has damaged.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::Index("sled panicked".to_owned())))
}

enum Tables {
    OnDisk(sled::Db),
    /// `None` until it is first read, which makes it from the journal.
    InMemory(Option<BTreeMap<Vec<u8>, Location>>),
}

struct Contents {
    tables: Tables,
    /// Where the last frame that was added ends in the journal.
    journal_end: u64,
}

pub(crate) struct Index {
    contents: RwLock<Contents>,
    folder: PathBuf,
    journal: PathBuf,
}

impl Index {
    /// Call only under the ledger's lock. Returns the last frame that the index claims to hold.
    pub(crate) fn open(folder: &Path, journal: &Path) -> (Self, Option<Location>) {
        let contents = RwLock::new(Contents { tables: Tables::InMemory(None), journal_end: 0 });
        let mut index = Self { contents, folder: folder.to_owned(), journal: journal.to_owned() };

        // sled would take a snapshot that a kill left unfinished for a whole one.
        for path in fs::read_dir(&index.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "generating") {
                let _ = fs::remove_file(path);
            }
        }

        let opened = guarded(|| {
            let db = index.open_sled()?;
            let applied = match db.get(APPLIED_KEY)? {
                Some(bytes) => Some(Location::from_bytes(&bytes)?),
                None => None,
            };
            if applied.is_some() || db.is_empty() { Ok((db, applied)) } else { Err(garbled()) }
        });
        match opened {
            Ok((db, applied)) => {
                index.contents.get_mut().tables = Tables::OnDisk(db);
                (index, applied)
            }
            Err(_) => {
                tracing::warn!("the index cannot be used; rebuilding it");
                index.clear();
                (index, None)
            }
        }
    }

    /// Deletes the index, and starts an empty one.
    pub(crate) fn clear(&mut self) {
        self.abandon(&mut self.contents.write().tables);
        match guarded(|| self.open_sled()) {
            Ok(db) => self.contents.get_mut().tables = Tables::OnDisk(db),
            Err(error) => self.fail(&mut self.contents.write().tables, &error),
        }
    }

    fn open_sled(&self) -> Result<sled::Db> {
        Ok(sled::Config::new().path(&self.folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?)
    }

    /// Closes and deletes the index on disk. The next read makes a copy in memory.
    fn abandon(&self, tables: &mut Tables) {
        let old = std::mem::replace(tables, Tables::InMemory(None));
        let _ = catch_unwind(AssertUnwindSafe(|| drop(old)));
        let _ = fs::remove_dir_all(&self.folder);
    }

    fn fail(&self, tables: &mut Tables, error: &Error) {
        if matches!(tables, Tables::OnDisk(_)) {
            tracing::warn!(cause = ?error, "the index failed; it is kept in memory until the next start rebuilds it");
        }
        self.abandon(tables);
    }

    /// `frame` is the next in the journal, and on disk. Adding it twice is harmless.
    pub(crate) fn add(&self, write: &JournalWrite, frame: Location) {
        self.replay(Some(write), frame);
        if pairs(write).next().is_some() {
            self.save(frame);
        }
    }

    /// Adds a frame without saving it. If `write` is `None`, the index holds the frame already.
    pub(crate) fn replay(&self, write: Option<&JournalWrite>, frame: Location) {
        let pairs = || write.into_iter().flat_map(pairs);
        // Readers go on meanwhile, since they ask only for what was there before.
        let inserted = match &self.contents.read().tables {
            Tables::OnDisk(db) => guarded(|| {
                for (key, location) in pairs() {
                    db.insert(key, location.to_bytes())?;
                }
                Ok(())
            }),
            Tables::InMemory(_) => Ok(()),
        };

        let Contents { tables, journal_end } = &mut *self.contents.write();
        // The frame's end mark takes one byte.
        *journal_end = frame.offset + u64::from(frame.length) + 1;
        if let Err(error) = inserted {
            self.fail(tables, &error);
        } else if let Tables::InMemory(Some(map)) = tables {
            map.extend(pairs());
        }
    }

    /// Marks `frame` as the last that is indexed, and syncs. sled recovers a prefix of its writes, so if
    /// the mark survives a crash, so does all that was added before it.
    pub(crate) fn save(&self, frame: Location) {
        let saved = match &self.contents.read().tables {
            Tables::OnDisk(db) => guarded(|| {
                db.insert(APPLIED_KEY, frame.to_bytes())?;
                db.flush()?;
                // sled's own flush does not reach the disk on Linux.
                let file = self.folder.join("db");
                Ok(File::open(&file).and_then(|file| file.sync_data()).at_path(&file)?)
            }),
            Tables::InMemory(_) => Ok(()),
        };
        if let Err(error) = saved {
            self.fail(&mut self.contents.write().tables, &error);
        }
    }

    /// The first `count_max` entries in this range of keys.
    fn page(&self, keys: Range<Vec<u8>>, count_max: usize) -> Result<Vec<Pair>> {
        let read = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, value) = entry?;
            Ok((key.to_vec(), Location::from_bytes(&value)?))
        };
        let bounds = (Bound::Included(&keys.start), Bound::Excluded(&keys.end));
        let failure = match &self.contents.read().tables {
            Tables::InMemory(Some(map)) => {
                let entries = map.range::<Vec<u8>, _>(bounds).take(count_max);
                return Ok(entries.map(|(key, location)| (key.clone(), *location)).collect());
            }
            Tables::InMemory(None) => None,
            Tables::OnDisk(db) => {
                match guarded(|| db.range::<&Vec<u8>, _>(bounds).take(count_max).map(read).collect()) {
                    Ok(page) => return Ok(page),
                    Err(error) => Some(error),
                }
            }
        };
        self.fall_back(failure)?;
        self.page(keys, count_max)
    }

    /// Gives up the index on disk after a `failure`, and makes the copy in memory if there is none yet.
    fn fall_back(&self, failure: Option<Error>) -> Result<()> {
        let Contents { tables, journal_end } = &mut *self.contents.write();
        if let Some(error) = &failure {
            self.fail(tables, error);
        }
        if let Tables::InMemory(slot @ None) = tables {
            let mut reader = Reader::open(&self.journal, MAGIC)?;
            reader.seek(reader.offset(), *journal_end)?;
            let mut map = BTreeMap::new();
            while let Some(frame) = reader.next_frame()? {
                map.extend(pairs(&decode(&self.journal, &frame)?));
            }
            reader.expect_end()?;
            *slot = Some(map);
        }
        Ok(())
    }

    pub(crate) fn request(&self, id: &str) -> Result<Option<Location>> {
        let page = self.page(key(Table::Requests, id, &[])..key(Table::Requests, id, &[0]), 1)?;
        Ok(page.first().map(|(_, location)| *location))
    }

    /// Where the versions of `name` are, oldest first, up to `position`.
    pub(crate) fn versions(&self, name: &FactName, position: Position) -> Result<Vec<Location>> {
        let keys =
            key(Table::Versions, name.as_str(), &[0])..key(Table::Versions, name.as_str(), &[position + 1]);
        Ok(self.page(keys, usize::MAX)?.into_iter().map(|(_, location)| location).collect())
    }

    /// The entries in this range of keys. They are read a page at a time, so that no lock is held between pages.
    fn entries(&self, mut keys: Range<Vec<u8>>) -> impl Iterator<Item = Result<Pair>> + use<'_> {
        let pages = std::iter::from_fn(move || {
            if keys.is_empty() {
                return None;
            }
            let page = self.page(keys.clone(), PAGE_LENGTH);
            // After a full page, go on from the next possible key. After a short one or an error, stop.
            keys.start = match page.as_ref().ok().and_then(|page| page.get(PAGE_LENGTH - 1)) {
                Some((last, _)) => [last, &[0][..]].concat(),
                None => keys.end.clone(),
            };
            Some(match page {
                Ok(page) => page.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    /// The version in force at `position` of each name that begins with `prefix` and follows `after`.
    pub(crate) fn current_versions(
        &self,
        prefix: &FactName,
        after: Option<&FactName>,
        position: Position,
    ) -> impl Iterator<Item = Result<Location>> + use<'_> {
        let mut known = self
            .entries(version_keys(prefix, after))
            .map(|entry| {
                let (key, location) = entry?;
                let (name, [recorded, _]) = split_key(&key)?;
                Ok((name.to_vec(), recorded, location))
            })
            .filter(move |entry: &Result<_>| !matches!(entry, Ok((_, recorded, _)) if *recorded > position))
            .peekable();

        // A name's versions are together and in order, so the last of them is the one in force.
        std::iter::from_fn(move || {
            let (name, _, mut location) = match known.next()? {
                Ok(entry) => entry,
                Err(error) => return Some(Err(error)),
            };
            while let Some(Ok((_, _, later))) =
                known.next_if(|next| matches!(next, Ok((same, ..)) if *same == name))
            {
                location = later;
            }
            Some(Ok(location))
        })
    }
}
