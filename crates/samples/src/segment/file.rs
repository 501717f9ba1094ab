//! Segment files: immutable blocks of samples, each found and checked through a hash.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{Directory, SealedLog, Segment, Stream};
use gpuledger_core::facts::{FactName, Kind};
use gpuledger_core::{GpuId, Instant, Span};
use gpuledger_frames::{AtPath, sync_folder};
use parking_lot::RwLock;
use prost::Message;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::archive::{Archive, Archived};
use crate::catalog::Catalog;
use crate::folder::{Folder, SEGMENTS};
use crate::head::{HeadStream, Receipt};
use crate::listings::{self, Listing, Pointer};
use crate::open_run::{HeldBlock, OpenRun};
use crate::{Error, Position, Result, columns};

pub(crate) const MAGIC: &[u8] = b"GLBLKS01";
/// A boundary that cuts a run makes the reader decode this many listings.
const RUN_BLOCKS_MAX: usize = 16;
pub(crate) const RECEIPTS_PER_PAGE: usize = 1024;
const BUFFER_BYTES: usize = 1 << 20;
/// A sync of the sample log can wait behind this much of a segment.
const UNSYNCED_BYTES_MAX: i64 = 8 << 20;
const OPEN_FILES_MAX: usize = 128;

/// Writes a segment in the staging folder.
pub(crate) struct SegmentWriter {
    file: BufWriter<NamedTempFile>,
    length: i64,
    directory: Directory,
    runs: Vec<Listing>,
    receipts: Vec<Listing>,
}

/// A synced segment that is not yet part of the ledger. Dropping it deletes it.
#[derive(Debug)]
pub(crate) struct StagedSegment {
    path: TempPath,
    segment: Segment,
}

impl SegmentWriter {
    pub(crate) fn new(folder: &Folder) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, folder.stage("segment-")?);
        let (directory, runs, receipts) = Default::default();
        let mut writer = Self { file, length: 0, directory, runs, receipts };
        writer.put(MAGIC)?;
        Ok(writer)
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<Pointer> {
        self.file.write_all(bytes).at_path(self.file.get_ref().path())?;
        let pointer =
            Pointer { offset: self.length, length: bytes.len() as i64, sha256: Sha256::digest(bytes).into() };
        self.length += pointer.length;
        if self.length / UNSYNCED_BYTES_MAX > pointer.offset / UNSYNCED_BYTES_MAX {
            self.file.get_ref().as_file().sync_data().at_path(self.file.get_ref().path())?;
        }
        Ok(pointer)
    }

    /// `stream` is an index among those that are added, and `None` for an import.
    pub(crate) fn add_samples(
        &mut self,
        gpu: &GpuId,
        stream: Option<usize>,
        samples: &OpenRun,
    ) -> Result<()> {
        let tail = samples.tail_as_block();
        let blocks: Vec<&HeldBlock> = samples.blocks.iter().chain(&tail).collect();
        let orderly = blocks.chunk_by(|earlier, later| earlier.summary.span.end <= later.summary.span.start);
        for run in orderly.flat_map(|blocks| blocks.chunks(RUN_BLOCKS_MAX)) {
            let put = |it: &&HeldBlock| Ok(Listing::of_samples(self.put(&it.bytes)?, &it.summary, false));
            let table: Vec<Listing> = run.iter().map(put).collect::<Result<_>>()?;
            let listing = if let [only] = table.as_slice() {
                *only
            } else {
                let summary = run[1..].iter().fold(run[0].summary, |sum, it| sum.followed_by(it.summary));
                Listing::of_samples(self.put(&listings::encode(&table))?, &summary, true)
            };
            self.runs.push(
                listing.owned_by(self.directory.gpus.len()).sent_by(stream.map_or(0, |it| it as u128 + 1)),
            );
        }
        self.directory.gpus.extend((!blocks.is_empty()).then(|| gpu.to_string()));
        Ok(())
    }

    pub(crate) fn add_stream(&mut self, HeadStream { id, receipts, actors, .. }: &HeadStream) -> Result<()> {
        for page in receipts.chunks(RECEIPTS_PER_PAGE) {
            let pointer = self.put(&columns::pack_rows(
                page.iter().map(|it| [it.sequence, it.position, it.shape.into()]),
            ))?;
            let (lowest, highest) =
                page.iter().fold((i64::MAX, 0), |(a, b), it| (a.min(it.sequence), b.max(it.sequence)));
            self.receipts
                .push(Listing::of_receipts(pointer, lowest, highest).owned_by(self.directory.streams.len()));
        }
        self.directory
            .streams
            .push(Stream { id: id.to_string(), actors: actors.iter().map(ToString::to_string).collect() });
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<StagedSegment> {
        (self.directory.runs, self.directory.receipts) =
            (listings::encode(&self.runs), listings::encode(&self.receipts));
        let directory = Some(self.put(&self.directory.encode_to_vec())?.into());
        let path = self.file.get_ref().path().to_owned();
        let file = self.file.into_inner().map_err(|error| error.into_error()).at_path(&path)?;
        file.as_file().sync_all().at_path(&path)?;
        let span = self.runs.iter().map(Listing::span).reduce(Span::hull).unwrap_or_default();
        let segment = Segment {
            directory,
            start_time_ms: span.start.millis(),
            end_time_ms: span.end.millis(),
            origin: None,
        };
        Ok(StagedSegment { path: file.into_temp_path(), segment })
    }
}

impl StagedSegment {
    /// Moves it among the ledger's segments, for the journal to name next. Its catalog is made
    /// now, so that a disk that fills later cannot keep it from being read.
    pub(crate) fn place(self, folder: &Folder, origin: Origin) -> Result<Segment> {
        let segment = Segment { origin: Some(origin), ..self.segment };
        let info = Arc::new(SegmentInfo::new(folder, &segment, 0));
        self.path.persist(&info.path).map_err(|error| error.error).at_path(&info.path)?;
        sync_folder(&folder.segments())?;
        Catalog::new(0, vec![info]).prepare(folder)?;
        Ok(segment)
    }
}

#[derive(Debug)]
pub(crate) struct SegmentInfo {
    pub(crate) path: PathBuf,
    pub(crate) directory: Pointer,
    /// From its first sample to its last.
    pub(crate) span: Span,
    /// Of the journal entry that added it.
    pub(crate) position: Position,
    /// The fact that must stand for its samples to count.
    pub(crate) import: Option<FactName>,
    pub(crate) log: Option<SealedLog>,
    archive: Arc<Archive>,
}

/// A directory, with its runs and its pages of receipts.
pub(crate) type Contents = (Directory, Vec<Listing>, Vec<Listing>);

impl SegmentInfo {
    pub(crate) fn new(folder: &Folder, segment: &Segment, position: Position) -> Self {
        let (import, log) = match &segment.origin {
            Some(Origin::ImportId(id)) => {
                (id.parse().ok().map(|id| FactName::with_id(Kind::SampleImport, &id)), None)
            }
            Some(Origin::Log(log)) => (None, Some(log.clone())),
            None => (None, None),
        };
        let directory = Pointer::from(segment.directory.as_ref());
        let span = Span::new(Instant::EPOCH + segment.start_time_ms, Instant::EPOCH + segment.end_time_ms);
        Self {
            path: folder.segment(&directory.sha256),
            directory,
            span,
            position,
            import,
            log,
            archive: folder.archive.clone(),
        }
    }

    /// Within the ledger's folder, and within a backup's target.
    pub(crate) fn name(&self) -> String {
        format!("{SEGMENTS}/{}", self.path.file_name().unwrap_or_default().display())
    }

    /// From the disk or, if it has left that, from the archive.
    pub(crate) fn open(&self) -> Result<SegmentFile> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => match self.archive.bucket()? {
                Some(bucket) => return Archived::open(bucket, self.name()).map(SegmentFile::archived),
                None => Err(error),
            },
            other => other,
        };
        let file = file.at_path(&self.path)?;
        Ok(SegmentFile {
            length: file.metadata().at_path(&self.path)?.len(),
            source: Source::Disk(file),
            path: self.path.clone(),
        })
    }

    pub(crate) fn contents(&self, file: &SegmentFile) -> Result<Contents> {
        file.read(self.directory, |bytes| {
            let directory = Directory::decode(bytes).ok()?;
            let (runs, receipts) =
                (listings::decode(&directory.runs)?, listings::decode(&directory.receipts)?);
            let (gpu_count, stream_count) = (directory.gpus.len(), directory.streams.len());
            let is_sound =
                runs.iter().all(|it| it.owner() < gpu_count && it.stream() <= stream_count as u128)
                    && receipts.iter().all(|it| it.owner() < stream_count);
            is_sound.then_some((directory, runs, receipts))
        })
    }
}

/// Reads parts of a segment, each of which must match its hash.
#[derive(Debug)]
pub(crate) struct SegmentFile {
    path: PathBuf,
    source: Source,
    pub(crate) length: u64,
}

#[derive(Debug)]
enum Source {
    Disk(File),
    Archive(Archived),
}

impl SegmentFile {
    pub(crate) fn archived(archived: Archived) -> Self {
        Self { path: archived.place(), length: archived.length, source: Source::Archive(archived) }
    }

    /// As they are, with no hash to match.
    pub(crate) fn bytes(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        match &self.source {
            _ if offset.saturating_add(length as u64) > self.length => {
                Err(self.damaged(offset.cast_signed(), "the file is cut short"))
            }
            Source::Archive(archived) => archived.read(offset, length).map_err(Error::Archive),
            Source::Disk(file) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset).at_path(&self.path)?;
                Ok(bytes)
            }
        }
    }

    pub(crate) fn damaged(&self, offset: i64, problem: &str) -> Error {
        gpuledger_frames::Error::damaged(&self.path, offset.cast_unsigned(), problem).into()
    }

    pub(crate) fn read<T>(&self, pointer: Pointer, decode: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let Pointer { offset, length, sha256 } = pointer;
        let bytes = self.bytes(offset.cast_unsigned(), length as usize)?;
        if *Sha256::digest(&bytes) != sha256 {
            return Err(self.damaged(offset, "a hash does not match"));
        }
        decode(&bytes).ok_or_else(|| self.damaged(offset, "a record cannot be decoded"))
    }
}

pub(crate) fn read_receipts(page: &[u8]) -> Option<Vec<Receipt>> {
    let [sequences, positions, shapes] = columns::unpack(page, RECEIPTS_PER_PAGE)?;
    let receipt = |((sequence, position), shape)| Receipt { sequence, position, shape: shape as u32 };
    Some(sequences.into_iter().zip(positions).zip(shapes).map(receipt).collect())
}

/// Opening a file costs as much as reading a block. Each segment has one place here, which it shares.
pub(crate) struct OpenFiles([RwLock<Option<(usize, SegmentFile)>>; OPEN_FILES_MAX]);

impl Default for OpenFiles {
    fn default() -> Self {
        Self(std::array::from_fn(|_| RwLock::default()))
    }
}

impl OpenFiles {
    pub(crate) fn close_all(&self) {
        self.0.iter().for_each(|place| *place.write() = None);
    }

    /// A read that fails is tried on the file opened afresh, which may have been restored meanwhile.
    pub(crate) fn read<T>(
        &self,
        (number, segment): (usize, &SegmentInfo),
        pointer: Pointer,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let place = &self.0[number % OPEN_FILES_MAX];
        if let Some((_, file)) = place.read().as_ref().filter(|(held, _)| *held == number)
            && let Ok(found) = file.read(pointer, &decode)
        {
            return Ok(found);
        }
        let file = segment.open()?;
        let found = file.read(pointer, decode)?;
        *place.write() = Some((number, file));
        Ok(found)
    }
}
