//! The sled index: versions by name, runs by GPU, receipts by stream, and requests by id. It holds
//! nothing that the journal and the segments do not, and is rebuilt whenever it is in doubt.

use std::fs::{self, File};
use std::ops::Bound;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use gpuledger_api::store::{Directory, Receipts, Run};
use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, Instant, StreamId};
use gpuledger_frames::AtPath;
use prost::Message;

use crate::blocks::Summary;
use crate::journal::Location;
use crate::{Error, Position, Result};

const CACHE_BYTES: u64 = 64 << 20;
/// Holds the last frame that is indexed. Change it with the layout, and old indexes are rebuilt.
const APPLIED_KEY: &[u8] = b"applied 1";

#[derive(Clone, Copy)]
#[repr(u8)]
enum Table {
    /// name, position, offset → location
    Versions = b'V',
    /// GPU, end of its last sample, segment, place → the run with its stream's receipts
    Runs = b'R',
    /// stream, highest sequence, segment → receipts
    Receipts = b'B',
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

/// A run, with what is needed to read it.
pub(crate) struct IndexedRun {
    pub(crate) segment: usize,
    pub(crate) run: Run,
    /// `None` for an import.
    pub(crate) receipts: Option<Receipts>,
}

pub(crate) struct Index {
    db: sled::Db,
    folder: PathBuf,
}

impl Index {
    /// Call only under the ledger's lock. Returns the last frame that the index claims to hold.
    pub(crate) fn open(folder: &Path) -> Result<(Self, Option<Location>)> {
        // sled would take a snapshot that a kill left unfinished for a whole one.
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(entry.path()).at_path(&entry.path())?;
            }
        }
        // sled is known to panic on files that a power cut has damaged.
        let opened = catch_unwind(|| {
            let index = Self::start(folder)?;
            let applied = index.db.get(APPLIED_KEY)?.map(|bytes| Location::from_bytes(&bytes)).transpose()?;
            Ok::<_, Error>((index, applied))
        });
        match opened {
            Ok(Ok((index, applied))) if applied.is_some() || index.db.is_empty() => Ok((index, applied)),
            other => {
                drop(other);
                tracing::warn!("the index cannot be used; rebuilding it");
                Ok((Self::afresh(folder)?, None))
            }
        }
    }

    /// Any index that was open on `folder` must have been dropped.
    pub(crate) fn afresh(folder: &Path) -> Result<Self> {
        if folder.exists() {
            fs::remove_dir_all(folder).at_path(folder)?;
        }
        Self::start(folder)
    }

    fn start(folder: &Path) -> Result<Self> {
        let db = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        Ok(Self { db, folder: folder.to_owned() })
    }

    /// sled recovers a prefix of its writes, so all that was added before this survives with it.
    pub(crate) fn mark_applied(&self, frame: Location) -> Result<()> {
        self.db.insert(APPLIED_KEY, frame.to_bytes())?;
        self.db.flush()?;
        // sled's own flush does not reach the disk on Linux.
        let file = self.folder.join("db");
        Ok(File::open(&file).and_then(|file| file.sync_data()).at_path(&file)?)
    }

    pub(crate) fn add_version(&self, name: &FactName, position: Position, location: Location) -> Result<()> {
        let key = key(Table::Versions, name.as_str(), &[position, location.offset.cast_signed()]);
        self.db.insert(key, location.to_bytes())?;
        Ok(())
    }

    pub(crate) fn add_request(&self, id: &str, location: Location) -> Result<()> {
        self.db.insert(key(Table::Requests, id, &[]), location.to_bytes())?;
        Ok(())
    }

    pub(crate) fn add_segment(&self, number: usize, Directory { runs, receipts }: Directory) -> Result<()> {
        for (place, run) in (0..).zip(runs) {
            let end = Summary::from(run.summary).span.end.millis();
            let key = key(Table::Runs, &run.gpu, &[end, number as i64, place]);
            let own = receipts.binary_search_by(|it| it.stream_id.cmp(&run.stream_id)).ok();
            let value = Directory {
                receipts: own.map(|at| receipts[at].clone()).into_iter().collect(),
                runs: vec![run],
            };
            self.db.insert(key, value.encode_to_vec())?;
        }
        for receipts in receipts {
            let key = key(Table::Receipts, &receipts.stream_id, &[receipts.highest_sequence, number as i64]);
            self.db.insert(key, receipts.encode_to_vec())?;
        }
        Ok(())
    }

    pub(crate) fn request(&self, id: &str) -> Result<Option<Location>> {
        self.db.get(key(Table::Requests, id, &[]))?.map(|bytes| Location::from_bytes(&bytes)).transpose()
    }

    /// The entries of `name` whose first number is at least `from`.
    fn from(&self, table: Table, name: &str, from: i64) -> sled::Iter {
        self.db.range(key(table, name, &[from])..key(table, name, &[i64::MIN]))
    }

    /// Oldest first, up to `position`.
    pub(crate) fn versions(&self, name: &FactName, position: Position) -> Result<Vec<Location>> {
        let range =
            key(Table::Versions, name.as_str(), &[0])..key(Table::Versions, name.as_str(), &[position + 1]);
        self.db.range(range).values().map(|value| Location::from_bytes(&value?)).collect()
    }

    /// The version in force at `position` of each name that begins with `prefix` and follows `after`.
    pub(crate) fn current_versions(
        &self,
        prefix: &FactName,
        after: Option<&FactName>,
        position: Position,
    ) -> impl Iterator<Item = Result<Location>> + use<> {
        let mut first = key(Table::Versions, prefix.as_str(), &[]);
        first.pop();
        let last = [first.as_slice(), &[u8::MAX]].concat();
        let first = after
            .map(|after| key(Table::Versions, after.as_str(), &[i64::MIN]))
            .unwrap_or_default()
            .clamp(first, last.clone());
        let mut known = (self.db.range::<Vec<u8>, _>((Bound::Included(first), Bound::Excluded(last))))
            .map(|entry| {
                let (key, value) = entry?;
                let (name, [recorded, _]) = split_key(&key)?;
                Ok((name.to_vec(), recorded, Location::from_bytes(&value)?))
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

    /// The runs of `gpu` that end after `instant`.
    pub(crate) fn runs(&self, gpu: &GpuId, instant: Instant) -> Result<Vec<IndexedRun>> {
        let decode = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, value) = entry?;
            let (_, [_, segment, _]) = split_key(&key)?;
            let Directory { mut runs, mut receipts } =
                Directory::decode(value.as_ref()).map_err(|_| garbled())?;
            Ok(IndexedRun {
                segment: segment as usize,
                run: runs.pop().ok_or_else(garbled)?,
                receipts: receipts.pop(),
            })
        };
        self.from(Table::Runs, gpu.as_str(), instant.millis() + 1).map(decode).collect()
    }

    /// The sealed receipts of `stream` that may include `sequence`, each with its segment.
    pub(crate) fn receipts(&self, stream: &StreamId, sequence: i64) -> Result<Vec<(usize, Receipts)>> {
        let mut found = Vec::new();
        for entry in self.from(Table::Receipts, stream.as_str(), sequence) {
            let (key, value) = entry?;
            let (_, [_, segment]) = split_key(&key)?;
            let receipts = Receipts::decode(value.as_ref()).map_err(|_| garbled())?;
            if receipts.lowest_sequence <= sequence {
                found.push((segment as usize, receipts));
            }
        }
        Ok(found)
    }
}
