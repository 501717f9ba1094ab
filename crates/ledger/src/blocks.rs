//! Samples as rows of integers, and their totals as stored.

use gpuledger_api::store;
use gpuledger_core::{Instant, Mean, Method, Sample, Span, Totals, Utilization};

use prost::Message;

use crate::{Position, columns};

pub(crate) const COLUMN_COUNT: usize = 9;
/// A boundary that cuts a block makes the reader decode this many samples.
pub(crate) const BLOCK_SAMPLES_MAX: usize = 2048;
pub(crate) type Row = [i64; COLUMN_COUNT];

/// In a column that may be absent: 0 for none, and otherwise the value + 1.
fn shifted(value: Option<impl Into<i64>>) -> i64 {
    value.map_or(0, |value| value.into() + 1)
}

/// Whole percents are stored as multiples of 100 even with gaps, so that the column's step finds them.
fn percent_column(reading: Option<Utilization>) -> i64 {
    reading.map_or(0, |reading| i64::from(reading.basis_points()) + 100)
}

/// `batch` is the index of the sample's batch among its stream's receipts; 0 for an import.
pub(crate) fn to_row(sample: &Sample, batch: i64) -> Row {
    [
        sample.span.start.millis(),
        sample.span.length(),
        batch,
        percent_column(sample.utilization),
        percent_column(sample.sm_activity),
        percent_column(sample.tensor_activity),
        shifted(sample.memory_used_mib),
        shifted(sample.energy_joules),
        sample.method as i64,
    ]
}

pub(crate) fn from_row(row: Row) -> (Sample, i64) {
    let [start, length, batch, utilization, sm, tensor, memory, energy, method] = row;
    let start = Instant::EPOCH + start;
    let sample = Sample {
        span: Span::new(start, start + length),
        utilization: Utilization::from_basis_points(utilization - 100),
        sm_activity: Utilization::from_basis_points(sm - 100),
        tensor_activity: Utilization::from_basis_points(tensor - 100),
        memory_used_mib: (memory - 1).try_into().ok(),
        energy_joules: (energy - 1).try_into().ok(),
        method: Method::from_number(method).unwrap_or_default(),
    };
    (sample, batch)
}

/// For bytes that someone else may have made. `None` if they are not a block of samples.
pub(crate) fn checked_rows(bytes: &[u8]) -> Option<Vec<Row>> {
    let is_sound = |row: &Row| {
        row.iter().all(|value| *value >= 0)
            && row[1] > 0
            && Instant::from_millis(row[0].saturating_add(row[1])).is_ok()
    };
    store::Columns::decode(bytes).ok().filter(|columns| columns.row_count as usize <= BLOCK_SAMPLES_MAX)?;
    columns::unpack(bytes).filter(|rows| rows.iter().all(is_sound))
}

pub(crate) fn hull<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Option<Span> {
    samples.into_iter().map(|sample| sample.span).reduce(Span::hull)
}

/// What a run or a block adds up to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) span: Span,
    pub(crate) first_position: Position,
    pub(crate) last_position: Position,
    pub(crate) totals: Totals,
}

impl From<Summary> for store::Summary {
    fn from(Summary { span, first_position, last_position, totals }: Summary) -> Self {
        let mean = |Mean { covered, sum }: Mean| {
            (covered > 0).then_some(store::Mean {
                covered_ms: covered,
                sum_low: sum as u64,
                sum_high: (sum >> 64) as u64,
            })
        };
        Self {
            start_time_ms: span.start.millis(),
            duration_ms: span.length(),
            first_position,
            last_position,
            utilization: mean(totals.utilization),
            sm_activity: mean(totals.sm_activity),
            tensor_activity: mean(totals.tensor_activity),
            memory_used_mib: mean(totals.memory_used_mib),
            memory_peak_mib: totals.memory_peak_mib,
            energy: mean(totals.energy),
            invalid_count: totals.invalid_count,
            disputed_ms: totals.disputed,
        }
    }
}

impl From<Option<store::Summary>> for Summary {
    fn from(stored: Option<store::Summary>) -> Self {
        let stored = stored.unwrap_or_default();
        let mean = |mean: Option<store::Mean>| {
            let store::Mean { covered_ms, sum_low, sum_high } = mean.unwrap_or_default();
            Mean { covered: covered_ms, sum: i128::from(sum_high) << 64 | i128::from(sum_low) }
        };
        let start = Instant::EPOCH + stored.start_time_ms;
        Self {
            span: Span::new(start, start + stored.duration_ms),
            first_position: stored.first_position,
            last_position: stored.last_position,
            totals: Totals {
                utilization: mean(stored.utilization),
                sm_activity: mean(stored.sm_activity),
                tensor_activity: mean(stored.tensor_activity),
                memory_used_mib: mean(stored.memory_used_mib),
                memory_peak_mib: stored.memory_peak_mib,
                energy: mean(stored.energy),
                invalid_count: stored.invalid_count,
                disputed: stored.disputed_ms,
            },
        }
    }
}
