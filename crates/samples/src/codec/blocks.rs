//! Samples as rows of integers, and as the columns of a block.

use std::ops::Range;

use gpuledger_core::{Instant, Mean, Method, Sample, Span, Totals, Utilization};

use super::{columns, deltas};

pub(super) const COLUMN_COUNT: usize = 9;
const START: usize = 0;
const LENGTH: usize = 1;
/// The column that holds the index of the sample's batch among its stream's receipts.
pub(crate) const BATCH: usize = 2;
/// A boundary that cuts a block makes the reader decode this many samples.
pub(crate) const BLOCK_SAMPLES_MAX: usize = 512;

/// One sample as integers. `docs/internals/storage.md` numbers the columns.
pub(crate) type Row = [i64; COLUMN_COUNT];

/// Stores a value that may be absent: as 0 for none, and otherwise as the value + 1.
fn shifted(value: Option<impl Into<i64>>) -> i64 {
    value.map_or(0, |value| value.into() + 1)
}

/// Whole percents are stored as multiples of 100 even with gaps, so that the column's step finds them.
fn percent_column(reading: Option<Utilization>) -> i64 {
    reading.map_or(0, |reading| i64::from(reading.basis_points()) + 100)
}

/// The row's [`BATCH`] column is left at 0.
pub(crate) fn to_row(sample: &Sample) -> Row {
    [
        sample.span.start.millis(),
        sample.span.length(),
        0,
        percent_column(sample.utilization),
        shifted(sample.energy_joules),
        shifted(sample.memory_used_mib),
        percent_column(sample.sm_activity),
        percent_column(sample.tensor_activity),
        sample.method as i64,
    ]
}

pub(crate) fn span_of(row: &Row) -> Span {
    let start = Instant::EPOCH + row[START];
    Span::new(start, start + row[LENGTH])
}

pub(crate) fn from_row(row: Row) -> Sample {
    let [_, _, _, utilization, energy, memory, sm, tensor, method] = row;
    Sample {
        span: span_of(&row),
        utilization: Utilization::from_basis_points(utilization - 100),
        sm_activity: Utilization::from_basis_points(sm - 100),
        tensor_activity: Utilization::from_basis_points(tensor - 100),
        memory_used_mib: (memory - 1).try_into().ok(),
        energy_joules: (energy - 1).try_into().ok(),
        method: Method::from_number(method).unwrap_or_default(),
    }
}

/// Whether [`to_row`] could have made the row, whatever its batch and method.
pub(crate) fn is_sound(row: &Row) -> bool {
    let [start, length, batch, utilization, energy, memory, sm, tensor, _] = *row;
    start >= 0
        && batch >= 0
        && length > 0
        && start.saturating_add(length) < Instant::NEVER.millis()
        && [utilization, sm, tensor].iter().all(|percent| matches!(percent, 0 | 100..=10_100))
        && [energy, memory].iter().all(|amount| (0..=1 << 32).contains(amount))
}

/// The span from the earliest start of `samples` to their latest end.
pub(crate) fn hull<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Option<Span> {
    samples.into_iter().map(|sample| sample.span).reduce(Span::hull)
}

/// Writes or reads samples one by one, each expected to start where the one before it ended.
#[derive(Debug, Default)]
pub(crate) struct RowCoder {
    /// The last row, with its start moved to its end. The next row is stored as its differences from this.
    expected: Row,
}

impl RowCoder {
    pub(crate) fn put(&mut self, bytes: &mut Vec<u8>, row: &Row) {
        deltas::put_row(bytes, &mut self.expected, row);
        self.expected[START] = row[START].wrapping_add(row[LENGTH]);
    }

    pub(crate) fn take(&mut self, bytes: &mut &[u8]) -> Option<Row> {
        deltas::take_row(bytes, &mut self.expected)?;
        let row = self.expected;
        self.expected[START] = row[START].wrapping_add(row[LENGTH]);
        Some(row)
    }
}

/// One GPU's samples in the order recorded, by column.
#[derive(Debug, Clone, Default)]
pub(crate) struct Rows {
    columns: [Vec<i64>; COLUMN_COUNT],
}

impl FromIterator<Row> for Rows {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let rows: Vec<Row> = rows.into_iter().collect();
        Self { columns: std::array::from_fn(|column| rows.iter().map(|row| row[column]).collect()) }
    }
}

impl Rows {
    /// Reads what a [`RowCoder`] wrote.
    pub(crate) fn decode(mut bytes: &[u8]) -> Self {
        let mut coder = RowCoder::default();
        let mut rows = Vec::with_capacity(BLOCK_SAMPLES_MAX);
        rows.extend(std::iter::from_fn(|| coder.take(&mut bytes)));
        rows.into_iter().collect()
    }

    /// The inverse of [`Self::pack`].
    pub(crate) fn unpack(block: &[u8]) -> Option<Self> {
        let mut rows = Self { columns: columns::unpack(block, BLOCK_SAMPLES_MAX)? };
        let [starts, lengths, ..] = &mut rows.columns;
        let mut elapsed = 0_i64;
        for (start, length) in starts.iter_mut().zip(lengths) {
            *start = start.wrapping_add(elapsed);
            elapsed = elapsed.wrapping_add(*length);
        }
        Some(rows)
    }

    /// Unpacks a block that someone else may have made, and checks that every row is sound.
    pub(crate) fn unpack_checked(block: &[u8]) -> Option<Self> {
        Self::unpack(block).filter(|rows| rows.iter().all(|row| is_sound(&row)))
    }

    /// Makes a block. Each start is stored less the lengths before it, so that without gaps all starts are equal.
    pub(crate) fn pack(&self, range: Range<usize>) -> Vec<u8> {
        let mut columns = self.columns.each_ref().map(|column| &column[range.clone()]);
        let mut elapsed = 0_i64;
        let start = |(start, length): (&i64, &i64)| {
            let before = elapsed;
            elapsed = elapsed.wrapping_add(*length);
            start.wrapping_sub(before)
        };
        let starts: Vec<i64> = columns[START].iter().zip(columns[LENGTH]).map(start).collect();
        columns[START] = &starts;
        columns::pack(&columns)
    }

    pub(crate) fn len(&self) -> usize {
        self.columns[START].len()
    }

    pub(crate) fn batches(&self) -> &[i64] {
        &self.columns[BATCH]
    }

    pub(super) fn methods(&self) -> &[i64] {
        let [.., methods] = &self.columns;
        methods
    }

    /// The row that starts first, and the row that ends last. The rows must be sound.
    pub(super) fn extremes(&self) -> Option<[Row; 2]> {
        let [starts, lengths, ..] = &self.columns;
        let earliest = (0..self.len()).min_by_key(|index| starts[*index])?;
        let latest = (0..self.len()).max_by_key(|index| starts[*index].wrapping_add(lengths[*index]))?;
        Some([self.row(earliest), self.row(latest)])
    }

    pub(crate) fn forget_batches(&mut self) {
        self.columns[BATCH].fill(0);
    }

    fn row(&self, index: usize) -> Row {
        self.columns.each_ref().map(|column| column[index])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Row> + '_ {
        (0..self.len()).map(|index| self.row(index))
    }

    pub(crate) fn samples(&self) -> Vec<Sample> {
        self.iter().map(from_row).collect()
    }

    /// Whether the rows are in order of time, and none overlaps another.
    pub(crate) fn is_orderly(&self) -> bool {
        let [starts, lengths, ..] = &self.columns;
        let pairs = starts.iter().zip(lengths).zip(starts.iter().skip(1));
        let gaps = pairs.map(|((start, length), next)| next.wrapping_sub(start.wrapping_add(*length)));
        // The gaps are ORed together, which needs no branch. The sign bit is set if any is negative.
        gaps.fold(0, |signs, gap| signs | gap) >= 0
    }

    /// The range of the rows that overlap `span`. The rows must be orderly.
    pub(crate) fn reached(&self, span: Span) -> Range<usize> {
        let [starts, lengths, ..] = &self.columns;
        let begun = starts.partition_point(|start| *start < span.start.millis());
        let runs_on = begun > 0 && starts[begun - 1] + lengths[begun - 1] > span.start.millis();
        let first = begun - usize::from(runs_on);
        let end = starts.partition_point(|start| *start < span.end.millis());
        first..end
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = [Totals::default()];
        self.accumulate(&[Span::ALWAYS], &mut totals);
        totals[0]
    }

    /// As [`Totals::accumulate`], but column by column wherever samples lie whole within a span.
    pub(crate) fn accumulate(&self, spans: &[Span], totals: &mut [Totals]) {
        if self.len() == 0 || !self.is_orderly() {
            return Totals::accumulate(&self.samples(), spans, totals);
        }
        let extent = span_of(&self.row(0)).hull(span_of(&self.row(self.len() - 1)));
        let first = spans.partition_point(|span| span.end <= extent.start);
        for (span, total) in spans.iter().zip(totals).skip(first) {
            if span.start >= extent.end {
                break;
            }
            // The span may cut only the first and the last row that it reaches.
            let mut whole = self.reached(*span);
            if !whole.is_empty() && self.add_if_cut(whole.start, *span, total) {
                whole.start += 1;
            }
            if !whole.is_empty() && self.add_if_cut(whole.end - 1, *span, total) {
                whole.end -= 1;
            }
            if !whole.is_empty() {
                *total += self.sum(whole);
            }
        }
    }

    /// If `span` cuts the row at `index`, adds the part within it to `total`. Returns whether it does.
    fn add_if_cut(&self, index: usize, span: Span, total: &mut Totals) -> bool {
        let row = self.row(index);
        let is_cut = !span.encloses(span_of(&row));
        if is_cut {
            total.add_part(&from_row(row), span_of(&row).clip(span));
        }
        is_cut
    }

    /// The totals of whole rows, which must be orderly.
    fn sum(&self, range: Range<usize>) -> Totals {
        let [_, lengths, _, utilization, energy, memory, sm, tensor, method] =
            self.columns.each_ref().map(|column| &column[range.clone()]);

        // Sound rows are too small and too few to wrap.
        let mean = |values: &[i64], shift: i64| {
            if values.iter().fold(0, |bits, value| bits | value) == 0 {
                return Mean::default();
            }
            let mut covered = 0_i64;
            let mut sum = 0_i128;
            for (value, length) in values.iter().zip(lengths) {
                covered = covered.wrapping_add(if *value == 0 { 0 } else { *length });
                sum = sum.wrapping_add(i128::from(*value).wrapping_mul((*length).into()));
            }
            Mean { covered, sum: sum - i128::from(covered) * i128::from(shift) }
        };

        let mut covered = 0_i64;
        let mut joules = 0_i64;
        for (value, length) in energy.iter().zip(lengths).filter(|(value, _)| **value != 0) {
            covered = covered.wrapping_add(*length);
            joules = joules.wrapping_add(value.wrapping_sub(1));
        }

        let is_invalid =
            |(value, method): &(&i64, &i64)| **value == 0 && **method != Method::Unavailable as i64;
        Totals {
            utilization: mean(utilization, 100),
            sm_activity: mean(sm, 100),
            tensor_activity: mean(tensor, 100),
            memory_used_mib: mean(memory, 1),
            memory_peak_mib: (memory.iter().copied().max().unwrap_or(0) - 1).try_into().unwrap_or(0),
            energy: Mean { covered, sum: joules.into() },
            invalid_count: utilization.iter().zip(method).filter(is_invalid).count() as u64,
            disputed: 0,
        }
    }
}
