//! Segment files: immutable blocks of samples, each found and checked through a hash.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gpuledger_api::store::{Block, BlockTable, Directory, Extent, Receipts, Run};
use gpuledger_core::{GpuId, Sample, Span, StreamId, Totals};
use gpuledger_frames::{AtPath, sync_folder};
use prost::Message;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::blocks::{BLOCK_SAMPLES_MAX, Summary, hull, to_row};
use crate::folder::Folder;
use crate::head::{Receipt, StreamReceipts};
use crate::{Position, Result, columns};

pub(crate) const MAGIC: &[u8] = b"GLSEGM01";

/// Writes a segment in the staging folder.
pub(crate) struct SegmentWriter {
    file: BufWriter<NamedTempFile>,
    length: i64,
    directory: Directory,
}

/// A synced segment that is not yet part of the ledger. Dropping it deletes it.
#[derive(Debug)]
pub(crate) struct StagedSegment {
    path: TempPath,
    directory: Extent,
}

impl SegmentWriter {
    pub(crate) fn new(folder: &Folder) -> Result<Self> {
        let file = tempfile::Builder::new().make_in(folder.staging(), |path| File::create_new(path));
        let file = BufWriter::new(file.at_path(&folder.staging())?);
        let mut writer = Self { file, length: 0, directory: Directory::default() };
        writer.put(MAGIC)?;
        Ok(writer)
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) -> Result<Extent> {
        self.file.write_all(bytes).at_path(self.file.get_ref().path())?;
        let extent = Extent {
            offset: self.length,
            length: bytes.len() as i64,
            sha256: Sha256::digest(bytes).to_vec(),
        };
        self.length += extent.length;
        Ok(extent)
    }

    /// `origin` gives the batch and the position of the sample with an index.
    pub(crate) fn add_run(
        &mut self,
        gpu: &GpuId,
        stream: Option<&StreamId>,
        samples: &[Sample],
        origin: impl Fn(usize) -> (i64, Position),
    ) -> Result<()> {
        let mut table = BlockTable::default();
        let mut run: Option<Summary> = None;
        let mut is_orderly = true;
        for (first, chunk) in (0..).step_by(BLOCK_SAMPLES_MAX).zip(samples.chunks(BLOCK_SAMPLES_MAX)) {
            let block = Summary {
                span: hull(chunk).unwrap_or_default(),
                first_position: origin(first).1,
                last_position: origin(first + chunk.len() - 1).1,
                totals: Totals::of(chunk),
            };
            let rows =
                chunk.iter().enumerate().map(|(index, sample)| to_row(sample, origin(first + index).0));
            table
                .blocks
                .push(Block { summary: Some(block.into()), columns: Some(self.put(&columns::pack(rows))?) });
            let run = run.get_or_insert(Summary {
                span: Span::new(block.span.start, block.span.start),
                totals: Totals::default(),
                ..block
            });
            is_orderly &= run.span.end <= block.span.start;
            (run.span, run.last_position) = (run.span.hull(block.span), block.last_position);
            run.totals += block.totals;
        }
        let Some(mut summary) = run else { return Ok(()) };
        if !is_orderly {
            summary.totals = Totals::of(samples);
        }
        let blocks = Some(self.put(&table.encode_to_vec())?);
        let stream_id = stream.map(ToString::to_string).unwrap_or_default();
        self.directory.runs.push(Run {
            gpu: gpu.to_string(),
            stream_id,
            summary: Some(summary.into()),
            blocks,
        });
        Ok(())
    }

    pub(crate) fn add_receipts(
        &mut self,
        stream: &StreamId,
        StreamReceipts { receipts, actors, .. }: &StreamReceipts,
    ) -> Result<()> {
        let columns =
            self.put(&columns::pack(receipts.iter().map(|it| [it.sequence, it.position, it.digest])))?;
        let sequences = || receipts.iter().map(|receipt| receipt.sequence);
        self.directory.receipts.push(Receipts {
            stream_id: stream.to_string(),
            lowest_sequence: sequences().min().unwrap_or_default(),
            highest_sequence: sequences().max().unwrap_or_default(),
            columns: Some(columns),
            actors: actors.iter().map(ToString::to_string).collect(),
        });
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<StagedSegment> {
        let directory = self.put(&self.directory.encode_to_vec())?;
        let path = self.file.get_ref().path().to_owned();
        let file = self.file.into_inner().map_err(|error| error.into_error()).at_path(&path)?;
        file.as_file().sync_all().at_path(&path)?;
        Ok(StagedSegment { path: file.into_temp_path(), directory })
    }
}

impl StagedSegment {
    /// Moves it among the ledger's segments, for the journal to name next.
    pub(crate) fn place(self, folder: &Folder) -> Result<Extent> {
        let path = folder.segment(&self.directory.sha256);
        self.path.persist(&path).map_err(|error| error.error).at_path(&path)?;
        sync_folder(&folder.segments())?;
        Ok(self.directory)
    }
}

/// Reads parts of a segment. Whatever it returns has matched its hash.
#[derive(Debug)]
pub(crate) struct SegmentFile(pub(crate) PathBuf);

impl SegmentFile {
    fn read<T>(&self, extent: Option<&Extent>, decode: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let (path, extent): (&Path, Extent) = (&self.0, extent.cloned().unwrap_or_default());
        let offset = extent.offset.cast_unsigned();
        let damaged = |problem: &str| gpuledger_frames::Error::damaged(path, offset, problem);
        let file = File::open(path).at_path(path)?;
        if offset.saturating_add(extent.length.cast_unsigned()) > file.metadata().at_path(path)?.len() {
            return Err(damaged("the file is cut short").into());
        }
        let mut bytes = vec![0; extent.length as usize];
        file.read_exact_at(&mut bytes, offset).at_path(path)?;
        if Sha256::digest(&bytes).as_slice() != extent.sha256 {
            return Err(damaged("a hash does not match").into());
        }
        Ok(decode(&bytes).ok_or_else(|| damaged("a record cannot be decoded"))?)
    }

    pub(crate) fn bytes(&self, extent: Option<&Extent>) -> Result<Vec<u8>> {
        self.read(extent, |bytes| Some(bytes.to_vec()))
    }

    pub(crate) fn message<M: Message + Default>(&self, extent: Option<&Extent>) -> Result<M> {
        self.read(extent, |bytes| M::decode(bytes).ok())
    }

    pub(crate) fn rows<const N: usize>(&self, extent: Option<&Extent>) -> Result<Vec<[i64; N]>> {
        self.read(extent, columns::unpack)
    }

    pub(crate) fn receipts(&self, receipts: &Receipts) -> Result<Vec<Receipt>> {
        let rows = self.rows(receipts.columns.as_ref())?.into_iter();
        Ok(rows.map(|[sequence, position, digest]| Receipt { sequence, position, digest }).collect())
    }
}
