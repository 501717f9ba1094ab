//! The table of samples: one interval of one GPU to a row.

use std::collections::BTreeMap;

use gpuledger_core::{Device, GpuId, Invalid, Sample, Series, Span, Utilization};

use super::rows::{Row, Table};
use crate::outcome::{Diagnostic, Diagnostics, Item};

/// At most this many samples go in one series.
pub(crate) const SERIES_SAMPLES_MAX: usize = 8192;
/// Readers pass on what they have gathered after about this many rows or points, to bound their memory.
pub(crate) const WAITING_MAX: usize = 1 << 20;

/// One GPU's samples that have not been emitted yet.
struct Gathered {
    series: Series,
    /// The span of the GPU's latest row.
    previous: Span,
}

impl Gathered {
    fn flush(&mut self, diagnostics: &mut Diagnostics) {
        let samples = std::mem::take(&mut self.series.samples);
        if !samples.is_empty() {
            diagnostics.emit(Item::Series(Series { samples, ..self.series.clone() }));
        }
    }
}

/// Notices a column that runs from 0 to 1, which would read as a GPU that is nearly always idle.
#[derive(Default)]
pub(crate) struct Scale {
    highest: u16,
    has_fractions: bool,
}

impl Scale {
    pub(crate) fn see(&mut self, utilization: Option<Utilization>) {
        let basis_points = utilization.map_or(0, Utilization::basis_points);
        self.highest = self.highest.max(basis_points);
        self.has_fractions |= !basis_points.is_multiple_of(100);
    }

    pub(crate) fn warn(&self, diagnostics: &mut Diagnostics) {
        if self.has_fractions && self.highest <= 100 {
            diagnostics.note("utilization is read as a percentage but never passes 1; if it is a fraction, multiply it by 100");
        }
    }
}

pub(crate) fn read_samples(table: &mut Table, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
    let mut gpus: BTreeMap<GpuId, Gathered> = BTreeMap::new();
    let mut scale = Scale::default();
    let mut row_count = 0;
    table.each_row(diagnostics, |row, diagnostics| {
        let gpu: GpuId = row.required("gpu")?;
        let node = row.optional("node")?;
        let device = Device { product_name: row.optional("model")?, ..Device::default() };
        let fresh = Series { gpu: gpu.clone(), node, device, samples: Vec::new() };
        let gathered =
            gpus.entry(gpu).or_insert_with(|| Gathered { series: fresh.clone(), previous: Span::default() });
        let sample = sample(row, gathered.previous)?;

        let is_described_anew =
            (&fresh.node, &fresh.device) != (&gathered.series.node, &gathered.series.device);
        if is_described_anew || gathered.series.samples.len() == SERIES_SAMPLES_MAX {
            gathered.flush(diagnostics);
            gathered.series = fresh;
        }
        gathered.previous = sample.span;
        if sample.span.is_empty() {
            diagnostics.tally.leave_out("covering no time");
        } else {
            gathered.series.samples.push(sample);
        }
        scale.see(sample.utilization);

        row_count += 1;
        if row_count % WAITING_MAX == 0 {
            for gathered in gpus.values_mut() {
                gathered.flush(diagnostics);
            }
        }
        Ok(())
    })?;
    for gathered in gpus.values_mut() {
        gathered.flush(diagnostics);
    }
    scale.warn(diagnostics);
    Ok(())
}

/// Local times keep running forward from the GPU's `previous` row through a repeated hour.
fn sample(row: &Row, previous: Span) -> Result<Sample, Invalid> {
    let [early_start, late_start] = row.instants("start")?;
    let [early_end, late_end] = row.instants("end")?;
    let start =
        if early_start < previous.start || late_start == previous.end { late_start } else { early_start };
    let span = Span::new(start, if early_end > start { early_end } else { late_end });
    span.check_order()?;
    Ok(Sample {
        sm_activity: row.percentage("sm_activity")?,
        tensor_activity: row.percentage("tensor_activity")?,
        memory_used_mib: row.quantity("memory_used_mib", "MiB")?,
        energy_joules: row.quantity("energy_joules", "J")?,
        ..Sample::new(span, row.percentage("utilization")?)
    })
}
