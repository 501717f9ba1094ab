//! Who holds one GPU at each instant, across all contracts.

use std::collections::BTreeMap;
use std::sync::PoisonError;

use super::counts::counted_shares;
use crate::facts::{Allocation, AllocationKind, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{ContractId, DAY, GpuId, Period, Rules, Share, Span, SpanSet, Steps, Zone, cut};

/// The part of a `use` or `spot` allocation that holds one GPU. Counts are not occupants.
pub(crate) struct Occupant<'a> {
    pub(crate) name: &'a FactName,
    pub(crate) span: Span,
    pub(crate) share: Share,
    pub(crate) instance: Option<&'a GpuId>,
    /// The share units of the whole of `instance`, or 0 without one.
    pub(super) instance_units: i64,
}

/// One GPU's occupants, by contract.
pub(crate) type Occupants<'a> = BTreeMap<&'a ContractId, Vec<Occupant<'a>>>;

/// Every contract's occupants of `gpu` within `window`.
pub(crate) fn occupants_of<'a>(context: &Context<'a>, gpu: &GpuId, window: Span) -> Result<Occupants<'a>> {
    let own = Target::Gpu(gpu.clone());
    let mut occupants: BTreeMap<&ContractId, Vec<Occupant>> = BTreeMap::new();
    for stay in context.inventory.stays(&own)?.iter() {
        let Some(present) = stay.service.overlap(window) else { continue };
        let targets = [Some(own.clone()), stay.listed_node().cloned().map(Target::Node)];
        let rows = targets.iter().flatten().flat_map(|target| context.book.placed_on(target, window.start));
        for (name, row, placed) in rows {
            if row.kind == AllocationKind::Spare || row.gpu_count.is_some() {
                continue;
            }
            let Some(held) = placed.span.overlap(present) else { continue };
            let Some(contract) = context.book.contract(&row.contract) else { continue };
            let Some(span) = held.overlap(contract.term) else { continue };

            occupants.entry(&row.contract).or_default().push(Occupant {
                name,
                span,
                share: placed.share,
                instance: placed.instance,
                instance_units: placed.instance_units,
            });
        }
    }
    Ok(occupants)
}

/// Whether contracts may have clashed on `gpu` in any of `spans`, which lie in some contract's `period`. A GPU's
/// occupants are gone through once, however many contracts ask.
pub(crate) fn may_be_contested(
    context: &Context,
    gpu: &GpuId,
    period: Period,
    mut spans: impl Iterator<Item = Span>,
) -> Result<bool> {
    let known = || context.shared.crowded.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (gpu.clone(), period);
    let crowded = known().get(&key).cloned();
    let crowded = match crowded {
        Some(crowded) => crowded,
        None => {
            // No contract's period begins a day before the month does in UTC.
            let window = Span::open_ended(period.span(&Zone::default()).start + -DAY, None);
            let crowded = crowded_time(&occupants_of(context, gpu, window)?);
            known().insert(key, crowded.clone());
            crowded
        }
    };
    Ok(spans.any(|span| crowded.length_inside(span) > 0))
}

/// At least the time that [`contested_time`] gives for any of the contracts.
fn crowded_time(all: &Occupants) -> SpanSet {
    if all.len() < 2 {
        return SpanSet::default();
    }
    let occupants = || all.values().flatten();
    let shares: Steps = occupants().map(|occupant| (occupant.span, occupant.share.units())).collect();
    let mut crowded = Vec::from_iter(shares.above(Share::WHOLE.units()).iter());

    let mut by_instance: BTreeMap<&GpuId, Vec<(Span, i64)>> = BTreeMap::new();
    for occupant in occupants() {
        if let Some(instance) = occupant.instance {
            by_instance.entry(instance).or_default().push((occupant.span, 1));
        }
    }
    for counts in by_instance.into_values() {
        crowded.extend(Steps::from_iter(counts).above(1).iter());
    }
    crowded.into_iter().collect()
}

/// The time in which one contract's occupants, together with the others, hold more than the whole GPU or
/// more than one instance.
///
/// `own` must be borrowed from `all` and not a copy, since the two are compared by address.
pub(crate) fn contested_time(context: &Context, own: &[Occupant], all: &Occupants, window: Span) -> SpanSet {
    let shares: Steps = all.values().flat_map(|occupants| occupied_shares(occupants, window)).collect();
    let over = shares.above(Share::WHOLE.units());
    let mut contested: Vec<Span> = own.iter().flat_map(|occupant| over.inside(occupant.span)).collect();

    let others = || all.values().filter(|occupants| !std::ptr::eq(occupants.as_slice(), own)).flatten();
    for occupant in own.iter().filter(|occupant| occupant.instance.is_some()) {
        let beside = others().filter(|other| other.instance == occupant.instance);
        let taken: Steps =
            beside.map(|other| (other.span.clip(occupant.span), other.share.units())).collect();
        // Version 1 of the rules let no two contracts share an instance.
        let room = if context.book.rules() >= Rules::V2 {
            occupant.instance_units - occupant.share.units()
        } else {
            0
        };
        contested.extend(taken.above(room.max(0)).iter());
    }
    contested.into_iter().collect()
}

/// The share units of a GPU that one contract's `occupants` hold together, capped at the whole GPU.
pub(super) fn occupied_shares(occupants: &[Occupant], window: Span) -> Vec<(Span, i64)> {
    let held: Steps = occupants.iter().map(|occupant| (occupant.span, occupant.share.units())).collect();
    let pieces = cut(window, held.edges(window));
    pieces.into_iter().map(|piece| (piece, held.at(piece.start).min(Share::WHOLE.units()))).collect()
}

/// The share units of `gpu` in use under all contracts together.
pub(crate) fn use_of(context: &Context, gpu: &GpuId, window: Span) -> Result<Steps> {
    let named = occupants_of(context, gpu, window)?;
    let counted = counted_shares(context, gpu, window)?;
    Ok(named.values().flat_map(|occupants| occupied_shares(occupants, window)).chain(counted).collect())
}

/// The parts of `span` in which `row` holds nothing, though the inventory knows what it names.
pub(crate) fn out_of_service(context: &Context, row: &Allocation, span: Span) -> Result<SpanSet> {
    let mut held = Vec::new();
    for placed in context.book.placements(row) {
        let stays = context.inventory.stays(&placed.target)?;
        if placed.span.encloses(span) && stays.iter().any(|stay| stay.service.encloses(span)) {
            return Ok(SpanSet::default());
        }
        held.extend(stays.iter().map(|stay| stay.service.clip(placed.span)));
        // A target with no stay at all is reported as unknown, and not as out of service.
        if stays.is_empty() {
            held.push(placed.span);
        }
    }
    Ok(SpanSet::from_iter(held).outside(span).collect())
}
