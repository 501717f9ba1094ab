//! Fits any number of GPUs into the few rows of a heat map.

use super::heat::{Heat, HeatCell, Seat};
use crate::reconcile::context::Result;
use crate::values::{GpuTime, Share, Span};

const ROWS_MAX: usize = 64;
/// A band's size is a multiple of this, so that in the usual fleet it holds whole nodes.
const NODE_GPU_COUNT: usize = 8;

/// Some neighbouring GPUs, shown as one row.
pub struct HeatBand<'a> {
    /// The index of its first GPU among all that are shown.
    pub offset: usize,
    pub seats: &'a [Seat],
    hours: &'a [Span],
    /// One for each of `hours`.
    cells: Vec<HeatCell>,
}

impl<'r> Heat<'r, '_> {
    /// One row for each of `seats` if there are few, and otherwise one for each band of them.
    pub fn bands<'s>(&self, seats: &'s [Seat]) -> Result<Vec<HeatBand<'s>>>
    where
        'r: 's,
    {
        let size = match seats.len() {
            ..=ROWS_MAX => 1,
            count => count.div_ceil(ROWS_MAX).next_multiple_of(NODE_GPU_COUNT),
        };
        let band = |(index, seats): (usize, &'s [Seat])| {
            Ok(HeatBand { offset: index * size, seats, hours: self.hours, cells: self.cells(seats)? })
        };
        seats.chunks(size).enumerate().map(band).collect()
    }
}

impl HeatBand<'_> {
    /// For each hour, `part` as a percentage of all of the band's GPU time.
    pub fn percents(&self, part: fn(&HeatCell) -> GpuTime) -> Vec<u8> {
        let capacity =
            |hour: &Span| GpuTime::new(self.seats.len() as i64 * Share::WHOLE.units(), hour.length());
        self.cells.iter().zip(self.hours).map(|(cell, hour)| part(cell).percent_of(capacity(hour))).collect()
    }

    /// For each hour, active time as a percentage of observed time.
    pub fn utilizations(&self) -> Vec<u8> {
        self.cells.iter().map(|cell| cell.active.percent_of(cell.active + cell.idle)).collect()
    }

    pub fn total(&self, part: fn(&HeatCell) -> GpuTime) -> GpuTime {
        self.cells.iter().map(part).sum()
    }
}
