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
        samples: &RunBuffer,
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
            let pointer = self.put(&pack_receipts(page))?;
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
    /// Moves the file among the store's segments, and syncs the move.
    pub(crate) fn persist(self, folder: &Folder, origin: Origin) -> Result<Segment> {
        let segment = Segment { origin: Some(origin), ..self.segment };
        let path = SegmentInfo::new(folder, &segment, 0).path;
        self.path.persist(&path).map_err(|error| error.error).at_path(&path)?;
        sync_folder(&folder.segments())?;
        Ok(segment)
    }
}
