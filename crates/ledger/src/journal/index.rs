//! The index: versions by name, and requests by id. It holds nothing that the journal does not, and
//! is rebuilt whenever it is in doubt. If sled fails, a copy in memory serves until the next start.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::{Bound, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use gpuledger_core::facts::FactName;
use gpuledger_frames::{AtPath, Reader};
use parking_lot::RwLock;

use super::encoding::{MAGIC, decode};
use super::records::{JournalWrite, Location, Record};
use crate::Position;
use crate::error::{Error, Result};

const CACHE_BYTES: u64 = 16 << 20;
/// Holds the last frame that is indexed. Change it with the layout, and old indexes are rebuilt.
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

fn split_key<const N: usize>(key: &[u8]) -> Result<(&[u8], [i64; N])> {
    let (name, numbers) = key.len().checked_sub(N * 8).map(|at| key.split_at(at)).ok_or_else(garbled)?;
    let name = name.get(1..name.len().saturating_sub(1)).ok_or_else(garbled)?;
    Ok((name, std::array::from_fn(|index| i64::from_be_bytes(numbers.as_chunks().0[index]))))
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

type Pair = (Vec<u8>, Location);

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

/// sled is known to panic on files that a power cut has damaged.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::Index("sled panicked".to_owned())))
}

enum Tables {
    OnDisk(sled::Db),
    /// `None` until it is first read, which makes it from the journal.
    InMemory(Option<BTreeMap<Vec<u8>, Location>>),
}

pub(crate) struct Index {
    /// With the end of the last frame that was added.
    tables: RwLock<(Tables, u64)>,
    folder: PathBuf,
    journal: PathBuf,
}

impl Index {
    /// Call only under the ledger's lock. Returns the last frame that the index claims to hold.
    pub(crate) fn open(folder: &Path, journal: &Path) -> (Self, Option<Location>) {
        let (tables, folder, journal) =
            (RwLock::new((Tables::InMemory(None), 0)), folder.to_owned(), journal.to_owned());
        let mut index = Self { tables, folder, journal };
        // sled would take a snapshot that a kill left unfinished for a whole one.
        for path in fs::read_dir(&index.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "generating") {
                let _ = fs::remove_file(path);
            }
        }
        let opened = guarded(|| {
            let db = index.start()?;
            let applied = db.get(APPLIED_KEY)?.map(|bytes| Location::from_bytes(&bytes)).transpose()?;
            if applied.is_some() || db.is_empty() { Ok((db, applied)) } else { Err(garbled()) }
        });
        match opened {
            Ok((db, applied)) => {
                index.tables.get_mut().0 = Tables::OnDisk(db);
                (index, applied)
            }
            Err(_) => {
                tracing::warn!("the index cannot be used; rebuilding it");
                index.clear();
                (index, None)
            }
        }
    }

    pub(crate) fn clear(&mut self) {
        self.abandon(&mut self.tables.write().0);
        match guarded(|| self.start()) {
            Ok(db) => self.tables.get_mut().0 = Tables::OnDisk(db),
            Err(error) => self.fail(&mut self.tables.write().0, &error),
        }
    }

    fn start(&self) -> Result<sled::Db> {
        Ok(sled::Config::new().path(&self.folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?)
    }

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

    /// Without saving it. With no `write`, the index holds the frame already.
    pub(crate) fn replay(&self, write: Option<&JournalWrite>, frame: Location) {
        let pairs = || write.into_iter().flat_map(pairs);
        // Readers go on meanwhile, since they ask only for what was there before.
        let inserted = match &self.tables.read().0 {
            Tables::OnDisk(db) => {
                guarded(|| Ok(pairs().try_for_each(|(key, it)| db.insert(key, it.to_bytes()).map(drop))?))
            }
            Tables::InMemory(_) => Ok(()),
        };
        let (tables, end) = &mut *self.tables.write();
        *end = frame.offset + u64::from(frame.length) + 1;
        match (inserted, &mut *tables) {
            (Err(error), _) => self.fail(tables, &error),
            (Ok(()), Tables::InMemory(Some(map))) => map.extend(pairs()),
            (Ok(()), _) => {}
        }
    }

    /// sled recovers a prefix of its writes, so all that was added up to `frame` survives with its mark.
    pub(crate) fn save(&self, frame: Location) {
        let saved = match &self.tables.read().0 {
            Tables::OnDisk(db) => guarded(|| {
                db.insert(APPLIED_KEY, frame.to_bytes())?;
                db.flush()?;
                // sled's own flush does not reach the disk on Linux.
                let file = self.folder.join("db");
                Ok(File::open(&file).and_then(|file| file.sync_data()).at_path(&file)?)
            }),
            Tables::InMemory(_) => Ok(()),
        };
        saved.unwrap_or_else(|error| self.fail(&mut self.tables.write().0, &error));
    }

    /// The first `count_max` entries with these keys.
    fn page(&self, keys: Range<Vec<u8>>, count_max: usize) -> Result<Vec<Pair>> {
        let read = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, value) = entry?;
            Ok((key.to_vec(), Location::from_bytes(&value)?))
        };
        let bounds = (Bound::Included(&keys.start), Bound::Excluded(&keys.end));
        let failure = match &self.tables.read().0 {
            Tables::InMemory(Some(map)) => {
                return Ok(map
                    .range::<Vec<u8>, _>(bounds)
                    .take(count_max)
                    .map(|(key, it)| (key.clone(), *it))
                    .collect());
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

    fn fall_back(&self, failure: Option<Error>) -> Result<()> {
        let (tables, end) = &mut *self.tables.write();
        failure.inspect(|error| self.fail(tables, error));
        if let Tables::InMemory(place @ None) = tables {
            let (mut reader, mut map) = (Reader::open(&self.journal, MAGIC)?, BTreeMap::new());
            reader.seek(reader.offset(), *end)?;
            while let Some(frame) = reader.next_frame()? {
                map.extend(pairs(&decode(&self.journal, &frame)?));
            }
            reader.expect_end()?;
            *place = Some(map);
        }
        Ok(())
    }

    pub(crate) fn request(&self, id: &str) -> Result<Option<Location>> {
        let page = self.page(key(Table::Requests, id, &[])..key(Table::Requests, id, &[0]), 1)?;
        Ok(page.first().map(|(_, location)| *location))
    }

    /// Oldest first, up to `position`.
    pub(crate) fn versions(&self, name: &FactName, position: Position) -> Result<Vec<Location>> {
        let keys =
            key(Table::Versions, name.as_str(), &[0])..key(Table::Versions, name.as_str(), &[position + 1]);
        Ok(self.page(keys, usize::MAX)?.into_iter().map(|(_, location)| location).collect())
    }

    fn entries(&self, mut keys: Range<Vec<u8>>) -> impl Iterator<Item = Result<Pair>> + use<'_> {
        let pages = std::iter::from_fn(move || {
            let page = (!keys.is_empty()).then(|| self.page(keys.clone(), PAGE_LENGTH))?;
            let last = page.as_ref().ok().and_then(|page| page.get(PAGE_LENGTH - 1));
            keys.start = last.map_or_else(|| keys.end.clone(), |(last, _)| [last, &[0][..]].concat());
            Some(page.map_or_else(|error| vec![Err(error)], |page| page.into_iter().map(Ok).collect()))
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
        let mut first = key(Table::Versions, prefix.as_str(), &[]);
        first.pop();
        let last = [first.as_slice(), &[u8::MAX]].concat();
        let first = after
            .map(|after| key(Table::Versions, after.as_str(), &[i64::MIN]))
            .unwrap_or_default()
            .clamp(first, last.clone());
        let mut known = (self.entries(first..last))
            .map(|entry| {
                let (key, location) = entry?;
                let (name, [recorded, _]) = split_key(&key)?;
                Ok((name.to_vec(), recorded, location))
            })
            .filter(move |entry: &Result<_>| !matches!(entry, Ok((_, recorded, _)) if *recorded > position))
            .peekable();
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
