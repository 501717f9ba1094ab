//! Writes a segment in the staging folder, and moves it into place.

use std::io::{BufWriter, Write};

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{Directory, Segment, Stream};
use gpuledger_core::{GpuId, Span};
use gpuledger_frames::{AtPath, sync_folder};
use prost::Message;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use super::file::{MAGIC, SegmentInfo};
use crate::codec::{HeldBlock, Listing, Pointer, RECEIPTS_PER_PAGE, RunBuffer, listings, pack_receipts};
use crate::error::Result;
use crate::folder::Folder;
use crate::head::HeadStream;

/// A boundary that cuts a run makes the reader decode this many listings.
const RUN_BLOCKS_MAX: usize = 16;

const BUFFER_BYTES: usize = 1 << 20;

/// A sync of the sample log can wait behind this much of a segment.
const UNSYNCED_BYTES_MAX: i64 = 8 << 20;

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
    pub(crate) path: TempPath,
    pub(crate) segment: Segment,
}

impl SegmentWriter {
    pub(crate) fn new(folder: &Folder) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, folder.stage("segment-")?);
        let mut writer =
            Self { file, length: 0, directory: Directory::default(), runs: Vec::new(), receipts: Vec::new() };
        writer.put(MAGIC)?;
        Ok(writer)
    }

    /// Appends one piece, and returns where it is.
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
        samples: &RunBuffer,
    ) -> Result<()> {
        let tail = samples.tail_as_block();
        let blocks: Vec<&HeldBlock> = samples.blocks.iter().chain(&tail).collect();
        let orderly = blocks.chunk_by(|earlier, later| earlier.summary.span.end <= later.summary.span.start);
        for run in orderly.flat_map(|blocks| blocks.chunks(RUN_BLOCKS_MAX)) {
            let listing = self.put_run(run)?;
            let stream_number = stream.map_or(0, |index| index as u128 + 1);
            self.runs.push(listing.owned_by(self.directory.gpus.len()).sent_by(stream_number));
        }
        if !blocks.is_empty() {
            self.directory.gpus.push(gpu.to_string());
        }
        Ok(())
    }

    /// Appends the blocks and, if there are several, their table. Returns the run's listing.
    fn put_run(&mut self, blocks: &[&HeldBlock]) -> Result<Listing> {
        let mut table = Vec::new();
        for block in blocks {
            table.push(Listing::of_samples(self.put(&block.bytes)?, &block.summary, false));
        }
        if let [only] = table.as_slice() {
            return Ok(*only);
        }
        let summary = blocks[1..].iter().fold(blocks[0].summary, |sum, block| sum.followed_by(block.summary));
        Ok(Listing::of_samples(self.put(&listings::encode(&table))?, &summary, true))
    }

    /// Appends the stream's pages of receipts, and names the stream in the directory.
    pub(crate) fn add_stream(&mut self, stream: &HeadStream) -> Result<()> {
        let HeadStream { id, receipts, actors, .. } = stream;
        for page in receipts.chunks(RECEIPTS_PER_PAGE) {
            let pointer = self.put(&pack_receipts(page))?;
            let sequences = page.iter().map(|receipt| receipt.sequence);
            let lowest = sequences.clone().fold(i64::MAX, i64::min);
            let highest = sequences.fold(0, i64::max);
            let listing = Listing::of_receipts(pointer, lowest, highest);
            self.receipts.push(listing.owned_by(self.directory.streams.len()));
        }
        self.directory
            .streams
            .push(Stream { id: id.to_string(), actors: actors.iter().map(ToString::to_string).collect() });
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<StagedSegment> {
        self.directory.runs = listings::encode(&self.runs);
        self.directory.receipts = listings::encode(&self.receipts);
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
    /// Moves the file among the store's segments, and syncs the move.
    pub(crate) fn persist(self, folder: &Folder, origin: Origin) -> Result<Segment> {
        let segment = Segment { origin: Some(origin), ..self.segment };
        let path = SegmentInfo::new(folder, &segment, 0).path;
        self.path.persist(&path).map_err(|error| error.error).at_path(&path)?;
        sync_folder(&folder.segments())?;
        Ok(segment)
    }
}
