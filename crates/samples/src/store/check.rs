//! Reads every stored sample, and checks that no position is missing or taken twice.

use std::cmp::Ordering;

use super::sample_store::SampleStore;
use crate::error::{Error, Result};
use crate::position::Position;
use crate::segment::check_segment;

/// How many samples there are.
#[derive(Debug, Clone, Copy, Default)]
pub struct SampleCounts {
    pub in_segments: u64,
    /// The journal does not commit to these yet.
    pub in_logs: u64,
}

impl SampleStore {
    /// The journal's writes took `journal_positions`, and batches must have taken all the others.
    /// No write may go on meanwhile.
    pub fn check(&self, mut journal_positions: Vec<Position>) -> Result<SampleCounts> {
        // All the entries of a write have its position, and so has the one that reserved it.
        journal_positions.dedup();
        let layout = self.layout();
        let mut counts = SampleCounts::default();
        let mut taken = stretches(journal_positions);
        for head in layout.heads() {
            let head = head.read();
            let receipts = head.streams.iter().flat_map(|stream| &stream.receipts);
            taken.extend(stretches(receipts.map(|receipt| receipt.position).collect()));
            counts.in_logs += head.sample_count as u64;
        }
        for segment in &layout.segments {
            let (sample_count, positions) = check_segment(segment, &segment.open()?)?;
            counts.in_segments += sample_count;
            taken.extend(stretches(positions));
        }
        check_each_taken_once(taken)?;
        Ok(counts)
    }
}

fn check_each_taken_once(mut stretches: Vec<(Position, Position)>) -> Result<()> {
    stretches.sort_unstable();
    let mut next = 1;
    for (first, last) in stretches {
        let problem = match first.cmp(&next) {
            Ordering::Equal => {
                next = last.saturating_add(1);
                continue;
            }
            Ordering::Less => format!("two writes have the position {first}"),
            Ordering::Greater => {
                format!("the write at position {next} is missing from the journal and the samples")
            }
        };
        return Err(Error::Check(format!("{problem}; restore the ledger from a backup")));
    }
    Ok(())
}

/// The first and last of each stretch of consecutive `positions`.
fn stretches(mut positions: Vec<Position>) -> Vec<(Position, Position)> {
    positions.sort_unstable();
    let consecutive = positions.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    consecutive.map(|stretch| (stretch[0], stretch[stretch.len() - 1])).collect()
}
