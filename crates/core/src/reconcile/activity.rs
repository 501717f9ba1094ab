//! Sorts held time into down, unobserved, active and idle.

use super::account::Account;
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
    pub(super) fn observe(
        &self,
        gpu: &GpuId,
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
        for ((span, slice), sampled) in up.into_iter().zip(self.telemetry.totals(gpu, &spans)?) {
            let total = &mut totals[slice.slot];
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
        // Each kind apart, since a GPU may be shared between the two.
        let kinds = [AllocationKind::Use, AllocationKind::Spot];
        for ((gpu, holdings), kind) in account.holdings.iter().flat_map(|held| kinds.map(|kind| (held, kind)))
        {
            let mut slices = Vec::new();
            for holding in holdings.iter().filter(|holding| holding.kind == kind) {
                slices.extend(spread(holding.span, buckets).map(|(bucket, span)| Slice {
                    span,
                    share_units: holding.share_units,
                    slot: slot(bucket, &holding.model),
                }));
            }
            if !slices.is_empty() && self.observe(gpu, &self.inventory.troubles(gpu)?, &slices, totals)? > 0 {
                with_invalid.push(gpu);
            }
        }
        Ok(with_invalid)
    }
}
