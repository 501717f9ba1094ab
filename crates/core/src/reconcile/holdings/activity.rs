//! Sorts held time into down, unobserved, active and idle.

use std::collections::BTreeMap;

use super::contract::Holdings;
use super::holding::{Holding, Tag};
use crate::derive::{GpuIncident, Stay};
use crate::facts::{AllocationKind, Cause};
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::telemetry::Totals;
use crate::values::{GpuId, GpuTime, Model, Span, SpanSet, spread};

/// Bounds the totals that are in memory while several GPUs are read together.
const SPANS_AT_ONCE: usize = 4096;

/// A constant share of one GPU over a span, whose activity is wanted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slice {
    pub(crate) span: Span,
    pub(crate) share_units: i64,
    /// The index of the caller's total that the activity is added to.
    pub(crate) slot: usize,
}

/// The time for which one GPU, or an instance in it, was not down. Its samples are yet to be read.
struct Unread<'g> {
    gpu: &'g GpuId,
    instance: Option<&'g GpuId>,
    spans: Vec<Span>,
    /// The share units and the slot of each of `spans`.
    shares_and_slots: Vec<(i64, usize)>,
}

impl<'g> Unread<'g> {
    /// Adds the time in `slices` that is down to `totals`. Returns the rest, or `None` if there is none.
    fn new(
        gpu: &'g GpuId,
        instance: Option<&'g GpuId>,
        incidents: &[GpuIncident],
        slices: &[Slice],
        totals: &mut [Activity],
    ) -> Option<Self> {
        let down: SpanSet = incidents
            .iter()
            .filter(|incident| incident.cause.is_down())
            .map(|incident| incident.span)
            .collect();

        let mut spans = Vec::new();
        let mut shares_and_slots = Vec::new();
        for slice in slices {
            totals[slice.slot].down += GpuTime::new(slice.share_units, down.length_inside(slice.span));
            for span in down.outside(slice.span) {
                spans.push(span);
                shares_and_slots.push((slice.share_units, slice.slot));
            }
        }
        (!spans.is_empty()).then_some(Self { gpu, instance, spans, shares_and_slots })
    }

    /// Adds what was sampled in each span to `totals`, and returns the count of invalid samples.
    ///
    /// Activity comes from `own` and energy from `of_board`. The two differ only for an instance.
    fn add_sampled(&self, own: &[Totals], of_board: &[Totals], totals: &mut [Activity]) -> u64 {
        let held = self.spans.iter().zip(&self.shares_and_slots);
        let samples = own.iter().zip(of_board);
        for ((span, &(share_units, slot)), (sampled, of_board)) in held.zip(samples) {
            let total = &mut totals[slot];
            total.readings.add_activity(share_units, sampled);
            total.readings.add_energy(share_units, of_board.energy);

            let active = GpuTime::active(share_units, sampled.utilization.sum);
            total.active += active;
            total.idle += GpuTime::new(share_units, sampled.utilization.covered) - active;
            total.unobserved += GpuTime::new(share_units, span.length() - sampled.utilization.covered);
            total.invalid_count += sampled.invalid_count;
        }
        own.iter().map(|sampled| sampled.invalid_count).sum()
    }
}

/// Reads the samples of all of `unread` into `totals`. Returns each part's count of invalid samples.
fn read_into(context: &Context, unread: &[Unread], totals: &mut [Activity]) -> Result<Vec<u64>> {
    let boards = Vec::from_iter(unread.iter().map(|part| (part.gpu, part.spans.as_slice())));
    let of_boards = context.telemetry.totals_of_each(&boards)?;

    let mut invalid_counts = Vec::with_capacity(unread.len());
    for (part, of_board) in unread.iter().zip(of_boards) {
        let invalid_count = match part.instance {
            Some(instance) => {
                let own = context.telemetry.totals(instance, &part.spans)?;
                part.add_sampled(&own, &of_board, totals)
            }
            None => part.add_sampled(&of_board, &of_board, totals),
        };
        invalid_counts.push(invalid_count);
    }
    Ok(invalid_counts)
}

/// Adds the activity in one device's sorted, disjoint `slices` to `totals`, and returns its count of
/// invalid samples. `device` is a GPU, and perhaps an instance in it.
pub(crate) fn observe_slices(
    context: &Context,
    device: (&GpuId, Option<&GpuId>),
    incidents: &[GpuIncident],
    slices: &[Slice],
    totals: &mut [Activity],
) -> Result<u64> {
    let (gpu, instance) = device;
    let unread = Unread::new(gpu, instance, incidents, slices, totals);
    Ok(read_into(context, unread.as_slice(), totals)?.into_iter().sum())
}

/// Adds the activity of the contract's allocated time in the sorted, disjoint `buckets` to `totals`.
/// `slot` picks the total, given a bucket's index and a model. Returns the GPUs that had invalid samples.
pub(crate) fn observe_contract<'g>(
    context: &Context,
    holdings: &'g Holdings,
    buckets: &[Span],
    slot: impl Fn(usize, &Model) -> usize,
    totals: &mut [Activity],
) -> Result<Vec<&'g GpuId>> {
    let mut with_invalid = Vec::new();
    let mut unread = Vec::new();
    let mut span_count = 0;

    let mut rest = holdings.by_gpu.iter().peekable();
    while let Some((gpu, gpu_holdings)) = rest.next() {
        let slot = |bucket: usize, index: usize| slot(bucket, &gpu_holdings[index].model);
        for part in unread_holdings(context, gpu, gpu_holdings, buckets, slot, totals)? {
            span_count += part.spans.len();
            unread.push(part);
        }

        if span_count >= SPANS_AT_ONCE || rest.peek().is_none() {
            let invalid_counts = read_into(context, &unread, totals)?;
            for (part, invalid_count) in unread.drain(..).zip(invalid_counts) {
                if invalid_count > 0 {
                    with_invalid.push(part.gpu);
                }
            }
            span_count = 0;
        }
    }
    with_invalid.dedup();
    Ok(with_invalid)
}

/// Like [`observe_contract`], for one GPU and its holdings. `slot` picks the total, given a bucket's
/// index and a holding's index. Returns the GPU's count of invalid samples.
pub(crate) fn observe_gpu(
    context: &Context,
    held: (&GpuId, &[Holding]),
    buckets: &[Span],
    slot: impl Fn(usize, usize) -> usize,
    totals: &mut [Activity],
) -> Result<u64> {
    let (gpu, gpu_holdings) = held;
    let unread = unread_holdings(context, gpu, gpu_holdings, buckets, slot, totals)?;
    Ok(read_into(context, &unread, totals)?.into_iter().sum())
}

/// Adds the time for which one GPU's holdings were down to `totals`, and returns the rest of their time.
fn unread_holdings<'g>(
    context: &Context,
    gpu: &'g GpuId,
    gpu_holdings: &'g [Holding],
    buckets: &[Span],
    slot: impl Fn(usize, usize) -> usize,
    totals: &mut [Activity],
) -> Result<Vec<Unread<'g>>> {
    // Kinds, instances and tags may hold the GPU at once, so each is read apart to keep its slices disjoint.
    let mut parts: BTreeMap<(AllocationKind, Option<&GpuId>, Tag), Vec<Slice>> = BTreeMap::new();
    for (index, holding) in gpu_holdings.iter().enumerate() {
        if holding.kind == AllocationKind::Spare {
            continue;
        }
        for (bucket, span) in spread(holding.span, buckets) {
            let slice = Slice { span, share_units: holding.share_units, slot: slot(bucket, index) };
            parts.entry((holding.kind, holding.instance.as_ref(), holding.tag)).or_default().push(slice);
        }
    }

    let mut unread = Vec::new();
    for ((_, instance, _), slices) in parts {
        let incidents = context.inventory.incidents(gpu)?;
        unread.extend(Unread::new(gpu, instance, &incidents, &slices, totals));
    }
    Ok(unread)
}

/// The stay's time in service within `window`, less its time under a `capacity` incident.
pub(crate) fn available_spans(stay: &Stay, incidents: &[GpuIncident], window: Span) -> Vec<Span> {
    let limited: SpanSet = incidents
        .iter()
        .filter(|incident| incident.cause == Cause::Capacity)
        .map(|incident| incident.span)
        .collect();
    limited.outside(stay.service.clip(window)).collect()
}
