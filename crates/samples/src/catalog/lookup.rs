//! One catalog: the directories of some consecutive segments, sorted by GPU and by stream.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuledger_core::Span;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use super::keyed_file::{Key, KeyedFile, key_of};
use crate::codec::{Listing, listings};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::position::Position;
use crate::segment::{Contents, SegmentInfo};

/// This many catalogs of one size are merged into one.
pub(crate) const MERGED_COUNT: usize = 8;
/// The sizes of merged catalogs, in segments. Larger ones would make a month's statement read other months.
pub(crate) const MERGED_SIZES: [usize; 2] = [MERGED_COUNT, MERGED_COUNT * MERGED_COUNT];
/// Part of the hash that names a catalog. Change it with the layout, so that old catalogs are made again.
const LAYOUT: &str = "catalog 1";

/// Which of a catalog's two files is meant: the runs by GPU, or the pages of receipts by stream.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Subject {
    Runs,
    Receipts,
}

const SUBJECTS: [Subject; 2] = [Subject::Runs, Subject::Receipts];

#[derive(Debug)]
pub(crate) struct Catalog {
    /// The number of the first segment. A listing's owner counts from there.
    pub(crate) first: usize,
    pub(crate) segments: Vec<Arc<SegmentInfo>>,
    pub(crate) span: Span,
    /// The position of the last streamed batch in its segments, or 0 if they are all imports.
    pub(crate) last_position: Position,
    name: String,
    /// The file of each [`Subject`], once it has been opened.
    files: [RwLock<Option<Arc<KeyedFile>>>; 2],
}

impl Catalog {
    /// The catalog's files are opened, or made, when they are first needed.
    pub(crate) fn new(first: usize, segments: Vec<Arc<SegmentInfo>>) -> Self {
        let mut hash = Sha256::new_with_prefix(LAYOUT);
        for segment in &segments {
            hash.update(segment.directory.sha256);
        }
        let spans = segments.iter().map(|segment| segment.span).filter(|span| !span.is_empty());
        let span = spans.reduce(Span::hull).unwrap_or_default();
        let logs = segments.iter().filter_map(|segment| segment.log.as_ref());
        let last_position = logs.map(|log| log.last_position).max().unwrap_or(0);
        Self {
            first,
            segments,
            span,
            last_position,
            name: hex::encode(&hash.finalize()[..16]),
            files: Default::default(),
        }
    }

    pub(crate) fn paths(&self, folder: &Folder) -> [PathBuf; 2] {
        ["runs", "receipts"].map(|extension| folder.catalogs().join(format!("{}.{extension}", self.name)))
    }

    /// Opens both files, and makes any that is missing.
    pub(crate) fn prepare(&self, folder: &Folder) -> Result<()> {
        for subject in SUBJECTS {
            self.file(folder, subject)?;
        }
        Ok(())
    }

    /// Shows `see` the listings under `key`, in the order recorded.
    pub(crate) fn visit(
        &self,
        folder: &Folder,
        subject: Subject,
        key: Key,
        see: impl FnMut(&Listing),
    ) -> Result<()> {
        let garbled =
            || Error::Derived(format!("the catalog {} is garbled as soon as it is made", self.name));
        let file = self.file(folder, subject)?;
        let record = match file.get(key) {
            Some(record) => record,
            None => self.replace(folder, subject, Some(&file))?.get(key).ok_or_else(garbled)?,
        };
        listings::visit(&record, see).ok_or_else(garbled)
    }

    fn file(&self, folder: &Folder, subject: Subject) -> Result<Arc<KeyedFile>> {
        let opened = self.files[subject as usize].read().clone();
        match opened {
            Some(file) => Ok(file),
            None => self.replace(folder, subject, None),
        }
    }

    /// Opens the file, or makes it. If a read found the open one `garbled`, it is made again.
    fn replace(
        &self,
        folder: &Folder,
        subject: Subject,
        garbled: Option<&Arc<KeyedFile>>,
    ) -> Result<Arc<KeyedFile>> {
        let mut slot = self.files[subject as usize].write();
        let path = &self.paths(folder)[subject as usize];
        // Another thread may have opened or mended the file while this one waited for the lock.
        if let Some(current) = slot.as_ref()
            && garbled.is_none_or(|garbled| !Arc::ptr_eq(current, garbled))
        {
            return Ok(current.clone());
        }
        let file = match KeyedFile::open(path) {
            Some(file) if garbled.is_none() => file,
            _ => self.make(folder, subject, path)?,
        };
        Ok(slot.insert(Arc::new(file)).clone())
    }

    fn make(&self, folder: &Folder, subject: Subject, path: &Path) -> Result<KeyedFile> {
        if path.exists() {
            tracing::warn!(file = ?path, "a catalog is garbled; making it again from the segments");
        }
        match self.segments.as_slice() {
            [only] => KeyedFile::write(folder.stage("catalog-")?, path, records(only, subject)?.map(Ok)),
            _ => self.merge(folder, subject),
        }
    }

    /// Makes the file from smaller catalogs. Only one key's listings are in memory at a time.
    fn merge(&self, folder: &Folder, subject: Subject) -> Result<KeyedFile> {
        let size = self.segments.len() / MERGED_COUNT;
        let part =
            |(index, segments): (usize, &[Arc<SegmentInfo>])| Self::new(index * size, segments.to_vec());
        let parts: Vec<Self> = self.segments.chunks(size).enumerate().map(part).collect();
        let mut keys = BTreeSet::<Key>::new();
        for part in &parts {
            keys.extend(part.file(folder, subject)?.keys());
        }
        let record = |key: Key| {
            let mut all = Vec::new();
            for part in &parts {
                part.visit(folder, subject, key, |listing| {
                    all.push(listing.owned_by(part.first + listing.owner()))
                })?;
            }
            Ok((key, listings::encode(&all)))
        };
        KeyedFile::write(
            folder.stage("merge-")?,
            &self.paths(folder)[subject as usize],
            keys.into_iter().map(record),
        )
    }
}

/// The records of a catalog of one segment, in order of key.
fn records(segment: &SegmentInfo, subject: Subject) -> Result<impl Iterator<Item = (Key, Vec<u8>)>> {
    let Contents { directory, runs, receipts } = segment.contents(&segment.open()?)?;
    let streams: Vec<Key> = directory.streams.iter().map(|stream| key_of(&stream.id)).collect();
    let (owners, listings) = match subject {
        Subject::Runs => (directory.gpus.iter().map(|gpu| key_of(gpu)).collect(), runs),
        Subject::Receipts => (streams.clone(), receipts),
    };
    let mut by_key: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    for (index, listing) in listings.iter().enumerate() {
        by_key.entry(owners[listing.owner()]).or_default().push(index);
    }

    // In a catalog, a listing's owner is its segment, and its stream is a key.
    let for_catalog = move |index: usize| {
        let listing = listings[index];
        let stream_index = (listing.stream() as usize).checked_sub(1);
        listing.owned_by(0).sent_by(stream_index.map_or(0, |stream| streams[stream]))
    };
    Ok(by_key.into_iter().map(move |(key, indexes)| {
        let of_key: Vec<Listing> = indexes.into_iter().map(&for_catalog).collect();
        (key, listings::encode(&of_key))
    }))
}
