//! One catalog: the directories of some consecutive segments, sorted by GPU and by stream.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use gpuledger_core::Span;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use super::keyed_file::{Key, KeyedFile, key_of};
use crate::codec::{Listing, listings};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::position::Position;
use crate::segment::SegmentInfo;

/// So many catalogs of one size are merged into one.
pub(crate) const MERGED_COUNT: usize = 8;
/// Larger ones would make a month's statement read through other months.
pub(crate) const MERGED_SIZES: [usize; 2] = [MERGED_COUNT, MERGED_COUNT * MERGED_COUNT];
/// Goes into every file's name. Change it with the layout, and old catalogs are made again.
const LAYOUT: &str = "catalog 1";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Subject {
    Runs,
    Receipts,
}

const SUBJECTS: [Subject; 2] = [Subject::Runs, Subject::Receipts];

#[derive(Debug)]
pub(crate) struct Catalog {
    /// The number of its first segment. Its listings count theirs from there.
    pub(crate) first: usize,
    pub(crate) segments: Vec<Arc<SegmentInfo>>,
    pub(crate) span: Span,
    /// Of its streamed samples.
    pub(crate) last_position: Position,
    name: String,
    files: [RwLock<Option<Arc<KeyedFile>>>; 2],
}

impl Catalog {
    /// Its files are opened, or made, when they are first needed.
    pub(crate) fn new(first: usize, segments: Vec<Arc<SegmentInfo>>) -> Self {
        let hash = segments
            .iter()
            .fold(Sha256::new_with_prefix(LAYOUT), |hasher, it| hasher.chain_update(it.directory.sha256));
        let span = segments
            .iter()
            .map(|it| it.span)
            .filter(|it| !it.is_empty())
            .reduce(Span::hull)
            .unwrap_or_default();
        let last_position =
            segments.iter().filter_map(|it| Some(it.log.as_ref()?.last_position)).max().unwrap_or(0);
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

    pub(crate) fn prepare(&self, folder: &Folder) -> Result<()> {
        SUBJECTS.into_iter().try_for_each(|subject| self.file(folder, subject).map(drop))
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
        opened.map_or_else(|| self.replace(folder, subject, None), Ok)
    }

    fn replace(
        &self,
        folder: &Folder,
        subject: Subject,
        garbled: Option<&Arc<KeyedFile>>,
    ) -> Result<Arc<KeyedFile>> {
        let (mut place, path) = (self.files[subject as usize].write(), &self.paths(folder)[subject as usize]);
        if let Some(mended) =
            place.as_ref().filter(|it| garbled.is_none_or(|garbled| !Arc::ptr_eq(it, garbled)))
        {
            return Ok(mended.clone());
        }
        let file = match (KeyedFile::open(path).filter(|_| garbled.is_none()), self.segments.as_slice()) {
            (Some(file), _) => file,
            (None, segments) => {
                if path.exists() {
                    tracing::warn!(file = ?path, "a catalog is garbled; making it again from the segments");
                }
                match segments {
                    [only] => {
                        KeyedFile::write(folder.stage("catalog-")?, path, records(only, subject)?.map(Ok))?
                    }
                    _ => self.merge(folder, subject)?,
                }
            }
        };
        Ok(place.insert(Arc::new(file)).clone())
    }

    /// Holds one key's listings at a time, however large the catalogs are.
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
                part.visit(folder, subject, key, |it| all.push(it.owned_by(part.first + it.owner())))?;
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

fn records(segment: &SegmentInfo, subject: Subject) -> Result<impl Iterator<Item = (Key, Vec<u8>)>> {
    let (directory, runs, receipts) = segment.contents(&segment.open()?)?;
    let streams: Vec<Key> = directory.streams.iter().map(|it| key_of(&it.id)).collect();
    let (owners, listings) = match subject {
        Subject::Runs => (directory.gpus.iter().map(|gpu| key_of(gpu)).collect(), runs),
        Subject::Receipts => (streams.clone(), receipts),
    };
    let mut by_key: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    listings
        .iter()
        .enumerate()
        .for_each(|(index, it)| by_key.entry(owners[it.owner()]).or_default().push(index));
    let own = move |index: usize| {
        let stream = (listings[index].stream() as usize).checked_sub(1).map_or(0, |it| streams[it]);
        listings[index].owned_by(0).sent_by(stream)
    };
    Ok(by_key.into_iter().map(move |(key, indexes)| {
        (key, listings::encode(&indexes.into_iter().map(&own).collect::<Vec<_>>()))
    }))
}
