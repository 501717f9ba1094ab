//! Reads every stored sample, to check that the files hold what the journal says and nothing is missing.

use gpuledger_api::store::{BlockTable, Directory, Run};
use gpuledger_core::{Sample, Totals};
use gpuledger_frames::AtPath;

use crate::blocks::{Summary, checked_rows, from_row, hull};
use crate::head::Receipt;
use crate::segment::{MAGIC, SegmentFile};
use crate::state::SegmentInfo;
use crate::{Error, Ledger, Position, Result};

/// How many samples there are.
#[derive(Debug, Clone, Copy, Default)]
pub struct SampleCounts {
    pub in_segments: u64,
    /// The journal does not commit to these yet.
    pub in_logs: u64,
}

fn damaged(file: &SegmentFile, offset: i64, problem: &str) -> Error {
    gpuledger_frames::Error::damaged(&file.0, offset.cast_unsigned(), problem).into()
}

/// `samples` come each with its position.
fn summarise(samples: &[(Sample, Position)]) -> Summary {
    let (plain, positions): (Vec<Sample>, Vec<Position>) = samples.iter().copied().unzip();
    Summary {
        span: hull(&plain).unwrap_or_default(),
        first_position: positions.first().copied().unwrap_or(0),
        last_position: positions.last().copied().unwrap_or(0),
        totals: Totals::of(&plain),
    }
}

/// Returns its count of samples, and of bytes.
fn check_run(file: &SegmentFile, run: &Run, receipts: &[Receipt]) -> Result<(u64, i64)> {
    const WRONG_TOTALS: &str = "stored totals are not those of their samples";
    let (BlockTable { blocks }, table) =
        (file.message(run.blocks.as_ref())?, run.blocks.clone().unwrap_or_default());
    let (mut all, mut length) = (Vec::new(), table.length);
    for block in blocks {
        let extent = block.columns.unwrap_or_default();
        let rows = checked_rows(&file.bytes(Some(&extent))?)
            .ok_or_else(|| damaged(file, extent.offset, "a block cannot be decoded"))?;
        let placed = |(sample, batch): (Sample, i64)| {
            (sample, receipts.get(batch as usize).map_or(0, |it| it.position))
        };
        let samples: Vec<(Sample, Position)> = rows.into_iter().map(from_row).map(placed).collect();
        if summarise(&samples) != block.summary.into() {
            return Err(damaged(file, extent.offset, WRONG_TOTALS));
        }
        all.extend(samples);
        length += extent.length;
    }
    if summarise(&all) != run.summary.into() {
        return Err(damaged(file, table.offset, WRONG_TOTALS));
    }
    Ok((all.len() as u64, length))
}

/// Returns its count of samples, and shows `on_position` the position of each of its batches.
fn check_segment(
    SegmentInfo { file, directory, log, .. }: &SegmentInfo,
    on_position: &mut impl FnMut(Position),
) -> Result<u64> {
    let Directory { runs, receipts } = file.message(directory.as_ref())?;
    let clock = log.as_ref().and_then(|log| log.clock.as_ref());
    clock.map(|clock| file.bytes(Some(clock))).transpose()?;
    let others = receipts.iter().flat_map(|it| &it.columns).chain(clock).chain(directory);
    let (mut count, mut length) = (0, MAGIC.len() as i64 + others.map(|it| it.length).sum::<i64>());
    let by_stream: Vec<Vec<Receipt>> = receipts.iter().map(|it| file.receipts(it)).collect::<Result<_>>()?;
    by_stream.iter().flatten().for_each(|receipt| on_position(receipt.position));
    for run in &runs {
        let own = receipts
            .binary_search_by(|it| it.stream_id.cmp(&run.stream_id))
            .map_or(&[][..], |at| &by_stream[at]);
        let (samples, bytes) = check_run(file, run, own)?;
        (count, length) = (count + samples, length + bytes);
    }
    let (mut opened, mut magic) = (std::fs::File::open(&file.0).at_path(&file.0)?, [0; MAGIC.len()]);
    std::io::Read::read_exact(&mut opened, &mut magic).at_path(&file.0)?;
    if magic != MAGIC || opened.metadata().at_path(&file.0)?.len() != length.cast_unsigned() {
        return Err(damaged(file, 0, "it holds bytes that the journal does not account for"));
    }
    Ok(count)
}

impl Ledger {
    /// No write may go on meanwhile.
    pub fn check_samples(&self) -> Result<SampleCounts> {
        let (state, mut counts) = (self.state.read(), SampleCounts::default());
        let mut taken: Vec<(Position, Position)> = Vec::new();
        let mut on_position = |position: Position| match taken.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(position) => *last = position,
            _ => taken.push((position, position)),
        };
        state.clock.iter().for_each(|(position, _)| on_position(*position));
        for head in state.heads() {
            head.streams.values().flat_map(|it| &it.receipts).for_each(|it| on_position(it.position));
            counts.in_logs += head.runs.values().flatten().map(|run| run.samples.len() as u64).sum::<u64>();
        }
        for segment in &state.segments {
            counts.in_segments += check_segment(segment, &mut on_position)?;
        }
        taken.sort_unstable();
        taken.into_iter().try_fold(1, |next, (first, last)| match first.cmp(&next) {
            std::cmp::Ordering::Equal => Ok(last.saturating_add(1)),
            std::cmp::Ordering::Less => Err(Error::Check(format!("two writes have the position {first}; restore the ledger from a backup"))),
            std::cmp::Ordering::Greater => Err(Error::Check(format!("the write at position {next} is missing from the journal and the samples; restore the ledger from a backup"))),
        })?;
        Ok(counts)
    }
}
