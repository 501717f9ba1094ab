//! Sorts held time into down, unobserved, active and idle.

use std::collections::BTreeMap;

use super::account::{Account, Holding};
use super::readings::Readings;
use super::{Reconciler, Result};
use crate::facts::AllocationKind;
use crate::inventory::Trouble;
use crate::spans::{SpanSet, spread};
use crate::{GpuId, GpuTime, Model, Span};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Activity {
    pub(super) down: GpuTime,
    pub(super) unobserved: GpuTime,
    pub(super) active: GpuTime,
    pub(super) idle: GpuTime,
    pub(super) invalid_count: u64,
    pub(super) readings: Readings,
}

impl Activity {
    pub(super) fn observed(&self) -> GpuTime {
        self.active + self.idle
    }

    pub(super) fn held(&self) -> GpuTime {
        self.observed() + self.down + self.unobserved
    }
}

/// A constant share of one GPU, and which of the caller's totals it adds to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slice {
    pub(super) span: Span,
    pub(super) share_units: i64,
    pub(super) slot: usize,
}

impl Reconciler<'_> {
    /// Adds one GPU's sorted, disjoint `slices` to `totals`. Returns its count of invalid samples.
    /// An instance has activity of its own, and its share of the board's energy.
    pub(super) fn observe(
        &self,
        (gpu, instance): (&GpuId, Option<&GpuId>),
        troubles: &[Trouble],
        slices: &[Slice],
        totals: &mut [Activity],
    ) -> Result<u64> {
        let down: SpanSet = troubles.iter().filter(|it| it.cause.is_down()).map(|it| it.span).collect();
        let mut up: Vec<(Span, &Slice)> = Vec::new();
        for slice in slices {
            totals[slice.slot].down += GpuTime::new(slice.share_units, down.length_inside(slice.span));
            up.extend(down.outside(slice.span).map(|span| (span, slice)));
        }
        if up.is_empty() {
            return Ok(0);
        }
        let spans: Vec<Span> = up.iter().map(|(span, _)| *span).collect();
        let mut invalid_count = 0;
        let of_board = self.telemetry.totals(gpu, &spans)?;
        let own = instance.map(|instance| self.telemetry.totals(instance, &spans)).transpose()?;
        for (((span, slice), sampled), of_board) in
            up.into_iter().zip(own.as_ref().unwrap_or(&of_board)).zip(&of_board)
        {
            let total = &mut totals[slice.slot];
            total.readings.add_activity(slice.share_units, sampled);
            total.readings.add_energy(slice.share_units, of_board.energy);
            let active = GpuTime::active(slice.share_units, sampled.utilization.sum);
            total.active += active;
            total.idle += GpuTime::new(slice.share_units, sampled.utilization.covered) - active;
            total.unobserved += GpuTime::new(slice.share_units, span.length() - sampled.utilization.covered);
            total.invalid_count += sampled.invalid_count;
            invalid_count += sampled.invalid_count;
        }
        Ok(invalid_count)
    }

    /// Adds the contract's allocated time in the sorted, disjoint `buckets` to `totals`, at the
    /// slot chosen for each bucket and model. Returns the GPUs that had invalid samples.
    pub(super) fn observe_account<'g>(
        &self,
        account: &'g Account,
        buckets: &[Span],
        slot: impl Fn(usize, &Model) -> usize,
        totals: &mut [Activity],
    ) -> Result<Vec<&'g GpuId>> {
        let mut with_invalid = Vec::new();
        for (gpu, holdings) in &account.holdings {
            let slot = |bucket: usize, index: usize| slot(bucket, &holdings[index].model);
            if self.observe_holdings((gpu, holdings), buckets, slot, totals)? > 0 {
                with_invalid.push(gpu);
            }
        }
        Ok(with_invalid)
    }

    /// The same for one GPU, with a slot for each bucket and index among its holdings. Returns its
    /// count of invalid samples.
    pub(super) fn observe_holdings(
        &self,
        (gpu, holdings): (&GpuId, &[Holding]),
        buckets: &[Span],
        slot: impl Fn(usize, usize) -> usize,
        totals: &mut [Activity],
    ) -> Result<u64> {
        // Apart, since these may share the GPU at one time.
        let mut parts: BTreeMap<(AllocationKind, Option<&GpuId>), Vec<Slice>> = BTreeMap::new();
        for (index, holding) in holdings.iter().enumerate().filter(|(_, it)| it.kind != AllocationKind::Spare)
        {
            for (bucket, span) in spread(holding.span, buckets) {
                let slice = Slice { span, share_units: holding.share_units, slot: slot(bucket, index) };
                parts.entry((holding.kind, holding.instance.as_ref())).or_default().push(slice);
            }
        }
        let mut invalid_count = 0;
        for ((_, instance), slices) in parts {
            invalid_count +=
                self.observe((gpu, instance), &self.inventory.troubles(gpu)?, &slices, totals)?;
        }
        Ok(invalid_count)
    }
}
