//! Reads a whole segment, to check that it holds what the journal says and nothing else.

use gpuledger_core::{Span, Totals};
use sha2::{Digest, Sha256};

use super::file::{Contents, MAGIC, SegmentFile, SegmentInfo};
use crate::codec::{Listing, Pointer, Receipt, Rows, Summary, hull, listings, read_receipts};
use crate::error::Result;
use crate::position::Position;

const WRONG_TOTALS: &str = "stored totals are not those of their samples";

/// Checks the block against its listing, and returns its count of samples.
fn check_block(file: &SegmentFile, block: &Listing, receipts: &[Receipt]) -> Result<u64> {
    let rows = file.read(block.pointer(), Rows::unpack_checked)?;
    let position = |batch: Option<&i64>| {
        batch.and_then(|index| receipts.get(*index as usize)).map_or(0, |receipt| receipt.position)
    };
    let samples = rows.samples();
    let summary = Summary {
        span: hull(&samples).unwrap_or_default(),
        first_position: position(rows.batches().first()),
        last_position: position(rows.batches().last()),
        totals: Totals::of(&samples),
    };
    if summary != block.summary() || block.is_table() || !rows.batches().is_sorted() {
        return Err(file.damaged(block.pointer().offset, WRONG_TOTALS));
    }
    Ok(samples.len() as u64)
}

/// Checks the run and its blocks, and returns its count of samples and its count of bytes.
fn check_run(file: &SegmentFile, run: &Listing, receipts: &[Receipt]) -> Result<(u64, i64)> {
    if !run.is_table() {
        return Ok((check_block(file, run, receipts)?, run.pointer().length));
    }
    let blocks = file.read(run.pointer(), listings::decode)?;
    let mut count = 0;
    for block in &blocks {
        count += check_block(file, block, receipts)?;
    }
    let is_orderly = blocks.is_sorted_by(|earlier, later| earlier.span().end <= later.span().start);
    if !is_orderly || blocks.iter().map(Listing::summary).reduce(Summary::followed_by) != Some(run.summary())
    {
        return Err(file.damaged(run.pointer().offset, WRONG_TOTALS));
    }
    Ok((count, blocks.iter().chain([run]).map(|listing| listing.pointer().length).sum()))
}

/// Checks the whole segment, and returns its count of samples and the positions of its batches.
pub(crate) fn check_segment(segment: &SegmentInfo, file: &SegmentFile) -> Result<(u64, Vec<Position>)> {
    let Contents { directory, runs, receipts: pages } = segment.contents(file)?;
    let magic = Pointer { offset: 0, length: MAGIC.len() as i64, sha256: Sha256::digest(MAGIC).into() };
    let clock = segment.log.as_ref().map(|log| Pointer::from(log.clock.as_ref()));

    // The lengths of all pieces are added up, to show that the file holds nothing else.
    let mut length = segment.directory.length;
    for pointer in clock.into_iter().chain([magic]) {
        length += file.read(pointer, |_| Some(pointer.length))?;
    }

    // A run names its stream as 1 + its index. The list at 0 stays empty, for the runs of an import.
    let mut by_stream: Vec<Vec<Receipt>> = vec![Vec::new(); directory.streams.len() + 1];
    for page in &pages {
        by_stream[page.owner() + 1].extend(file.read(page.pointer(), read_receipts)?);
        length += page.pointer().length;
    }

    let mut count = 0;
    for run in &runs {
        let (samples, bytes) = check_run(file, run, &by_stream[run.stream() as usize])?;
        count += samples;
        length += bytes;
    }

    if runs.iter().map(Listing::span).reduce(Span::hull).unwrap_or_default() != segment.span {
        return Err(
            file.damaged(segment.directory.offset, "its samples are not of the time that the journal says")
        );
    } else if file.length != length.cast_unsigned() {
        return Err(file.damaged(0, "it holds bytes that the journal does not account for"));
    }
    Ok((count, by_stream.iter().flatten().map(|receipt| receipt.position).collect()))
}
