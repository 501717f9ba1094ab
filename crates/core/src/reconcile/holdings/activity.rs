//! Sorts held time into down, unobserved, active and idle.

use std::collections::BTreeMap;

use super::contract::Holdings;
use super::holding::Holding;
use crate::derive::{GpuIncident, Stay};
use crate::facts::{AllocationKind, Cause};
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::telemetry::Totals;
use crate::values::{GpuId, GpuTime, Model, Span, SpanSet, spread};

/// Bounds the totals that are in memory while several GPUs are read together.
const SPANS_AT_ONCE: usize = 4096;

/// A constant share of one GPU, and which of the caller's totals it adds to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slice {
    pub(crate) span: Span,
    pub(crate) share_units: i64,
    pub(crate) slot: usize,
}

/// The time that is not down, of one GPU or of an instance in it, whose samples are yet to be read.
struct Unread<'g> {
    gpu: &'g GpuId,
    instance: Option<&'g GpuId>,
    spans: Vec<Span>,
    /// Each span's share units and slot.
    places: Vec<(i64, usize)>,
}

impl<'g> Unread<'g> {
    /// Adds the time that is down to `totals`. `None` if that is all.
    fn new(
        (gpu, instance): (&'g GpuId, Option<&'g GpuId>),
        incidents: &[GpuIncident],
        slices: &[Slice],
        totals: &mut [Activity],
    ) -> Option<Self> {
        let down: SpanSet = incidents.iter().filter(|it| it.cause.is_down()).map(|it| it.span).collect();
        let mut up = (Vec::new(), Vec::new());
        for slice in slices {
            totals[slice.slot].down += GpuTime::new(slice.share_units, down.length_inside(slice.span));
            up.extend(down.outside(slice.span).map(|span| (span, (slice.share_units, slice.slot))));
        }
        let (spans, places) = up;
        (!spans.is_empty()).then_some(Self { gpu, instance, spans, places })
    }

    /// An instance has activity of its own, and its share of the board's energy. Returns the count of
    /// invalid samples.
    fn add(&self, own: &[Totals], of_board: &[Totals], totals: &mut [Activity]) -> u64 {
        for (((span, (share_units, slot)), sampled), of_board) in
            self.spans.iter().zip(self.places.iter().copied()).zip(own).zip(of_board)
        {
            let total = &mut totals[slot];
            total.readings.add_activity(share_units, sampled);
            total.readings.add_energy(share_units, of_board.energy);
            let active = GpuTime::active(share_units, sampled.utilization.sum);
            total.active += active;
            total.idle += GpuTime::new(share_units, sampled.utilization.covered) - active;
            total.unobserved += GpuTime::new(share_units, span.length() - sampled.utilization.covered);
            total.invalid_count += sampled.invalid_count;
        }
        own.iter().map(|it| it.invalid_count).sum()
    }
}

/// Returns each one's count of invalid samples.
fn read_into(context: &Context, unread: &[Unread], totals: &mut [Activity]) -> Result<Vec<u64>> {
    let boards = Vec::from_iter(unread.iter().map(|it| (it.gpu, it.spans.as_slice())));
    let add = |(it, of_board): (&Unread, Vec<Totals>)| {
        let own = it.instance.map(|instance| context.telemetry.totals(instance, &it.spans)).transpose()?;
        Ok(it.add(own.as_ref().unwrap_or(&of_board), &of_board, totals))
    };
    unread.iter().zip(context.telemetry.totals_of_each(&boards)?).map(add).collect()
}

/// Adds one GPU's sorted, disjoint `slices` to `totals`. Returns its count of invalid samples.
pub(crate) fn observe_slices(
    context: &Context,
    device: (&GpuId, Option<&GpuId>),
    incidents: &[GpuIncident],
    slices: &[Slice],
    totals: &mut [Activity],
) -> Result<u64> {
    let unread = Unread::new(device, incidents, slices, totals);
    Ok(read_into(context, unread.as_slice(), totals)?.into_iter().sum())
}

/// Adds the contract's allocated time in the sorted, disjoint `buckets` to `totals`, at the
/// slot chosen for each bucket and model. Returns the GPUs that had invalid samples.
pub(crate) fn observe_contract<'g>(
    context: &Context,
    holdings: &'g Holdings,
    buckets: &[Span],
    slot: impl Fn(usize, &Model) -> usize,
    totals: &mut [Activity],
) -> Result<Vec<&'g GpuId>> {
    let (mut with_invalid, mut unread, mut span_count) = (Vec::new(), Vec::new(), 0);
    let mut rest = holdings.by_gpu.iter().peekable();
    while let Some((gpu, gpu_holdings)) = rest.next() {
        let slot = |bucket: usize, index: usize| slot(bucket, &gpu_holdings[index].model);
        for part in unread_holdings(context, (gpu, gpu_holdings), buckets, slot, totals)? {
            span_count += part.spans.len();
            unread.push(part);
        }
        if span_count >= SPANS_AT_ONCE || rest.peek().is_none() {
            let counts = read_into(context, &unread, totals)?;
            with_invalid.extend(unread.drain(..).zip(counts).filter(|it| it.1 > 0).map(|it| it.0.gpu));
            span_count = 0;
        }
    }
    with_invalid.dedup();
    Ok(with_invalid)
}

/// The same for one GPU, with a slot for each bucket and index among its holdings. Returns its
/// count of invalid samples.
pub(crate) fn observe_gpu(
    context: &Context,
    held: (&GpuId, &[Holding]),
    buckets: &[Span],
    slot: impl Fn(usize, usize) -> usize,
    totals: &mut [Activity],
) -> Result<u64> {
    let unread = unread_holdings(context, held, buckets, slot, totals)?;
    Ok(read_into(context, &unread, totals)?.into_iter().sum())
}

fn unread_holdings<'g>(
    context: &Context,
    (gpu, gpu_holdings): (&'g GpuId, &'g [Holding]),
    buckets: &[Span],
    slot: impl Fn(usize, usize) -> usize,
    totals: &mut [Activity],
) -> Result<Vec<Unread<'g>>> {
    // Apart, since these may share the GPU at one time.
    let mut parts: BTreeMap<(AllocationKind, Option<&GpuId>), Vec<Slice>> = BTreeMap::new();
    for (index, holding) in gpu_holdings.iter().enumerate().filter(|(_, it)| it.kind != AllocationKind::Spare)
    {
        for (bucket, span) in spread(holding.span, buckets) {
            let slice = Slice { span, share_units: holding.share_units, slot: slot(bucket, index) };
            parts.entry((holding.kind, holding.instance.as_ref())).or_default().push(slice);
        }
    }
    let mut unread = Vec::new();
    for ((_, instance), slices) in parts {
        unread.extend(Unread::new((gpu, instance), &context.inventory.incidents(gpu)?, &slices, totals));
    }
    Ok(unread)
}

/// Time in service, less time under a `capacity` incident.
pub(crate) fn available_spans(stay: &Stay, incidents: &[GpuIncident], window: Span) -> Vec<Span> {
    let limited: SpanSet =
        incidents.iter().filter(|it| it.cause == Cause::Capacity).map(|it| it.span).collect();
    limited.outside(stay.service.clip(window)).collect()
}
