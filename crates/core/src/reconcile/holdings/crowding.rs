//! Finds counts that add up to more GPUs than their nodes have.

use std::collections::BTreeSet;

use super::counts::{counted_units, counts_on, stays_of_type};
use super::occupancy::{occupants_of, occupied_shares};
use crate::facts::{Allocation, AllocationKind, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{Fit, NodeId, Share, Span, SpanSet, Steps, cut};

/// What all the contracts' rows hold of `node`, less its GPUs. Only the counts that are `wanted` are taken.
fn node_load(
    context: &Context,
    node: &Target,
    window: Span,
    wanted: fn(&Allocation) -> bool,
) -> Result<Vec<(Span, i64)>> {
    let mut parts = Vec::new();
    for (row, span) in counts_on(context, node, window).into_iter().filter(|(row, _)| wanted(row)) {
        parts.extend(counted_units(context, row)?.map(|units| (span, units)));
    }
    for stay in context.inventory.stays(node)?.iter() {
        let Some(service) = stay.service.overlap(window) else { continue };
        parts.push((service, -Share::WHOLE.units()));
        parts.extend(
            occupants_of(context, &stay.gpu, service)?
                .values()
                .flat_map(|occupants| occupied_shares(occupants, service)),
        );
    }
    Ok(parts)
}

/// By how much all the contracts' rows on `node` exceed its GPUs, while any of them is a count.
pub(crate) fn excess_on(context: &Context, node: &NodeId, window: Span) -> Result<Vec<(Span, i64)>> {
    let target = Target::Node(node.clone());
    let counted: SpanSet = counts_on(context, &target, window).into_iter().map(|(_, span)| span).collect();
    if counted.is_empty() {
        return Ok(Vec::new());
    }
    let level: Steps = node_load(context, &target, window, |_| true)?.into_iter().collect();
    let in_service: SpanSet = context.inventory.stays(&target)?.iter().map(|stay| stay.service).collect();
    let over: Vec<(Span, i64)> =
        counted.iter().flat_map(|span| in_service.inside(span)).flat_map(|span| level.pieces(span)).collect();
    if over.is_empty() {
        return Ok(over);
    }
    let certain: Steps =
        node_load(context, &target, window, |row| row.job().is_none())?.into_iter().collect();
    let mut excess = Vec::new();
    for (span, units) in over {
        let shared = load_with_neighbours(context, &target, span)?;
        for piece in cut(span, shared.edges(span).chain(certain.edges(span))) {
            let left = shared.at(piece.start).max(certain.at(piece.start)).min(units);
            excess.extend((left > 0).then_some((piece, left)));
        }
    }
    Ok(excess)
}

/// The load of `node` together with that of the nodes that share a job with it, or with those in
/// turn: what a job's estimated split puts on one may have been on another. It stops once there is room.
fn load_with_neighbours(context: &Context, node: &Target, span: Span) -> Result<Steps> {
    let mut parts = node_load(context, node, span, |_| true)?;
    let (mut reached, mut jobs, mut waiting) = (BTreeSet::from([node]), BTreeSet::new(), vec![node]);
    while let Some(next) = waiting.pop() {
        for (row, held) in counts_on(context, next, span) {
            if !row.job().is_some_and(|job| jobs.insert(job)) {
                continue;
            }
            // A job's rows end together, and a contract's are filed by their end.
            let later = context.book.allocations_of(&row.contract, row.span.end).map(|(_, other)| other);
            let siblings = later.take_while(|other| other.span.end == row.span.end);
            for sibling in siblings.filter(|other| other.job() == row.job()) {
                if reached.insert(&sibling.target) {
                    parts.extend(node_load(context, &sibling.target, held, |_| true)?);
                    waiting.push(&sibling.target);
                }
            }
        }
        if Steps::from_iter(parts.iter().copied()).pieces(span).next().is_none() {
            break;
        }
    }
    Ok(parts.into_iter().collect())
}

/// Whether `row` names a type that is not simply one of its node's GPUs, and so may be a part of one.
pub(crate) fn has_unknown_type(context: &Context, row: &Allocation, span: Span) -> Result<bool> {
    Ok(row.gpu_type().is_some()
        && stays_of_type(context, row.gpu_type(), &context.inventory.stays(&row.target)?, span).1
            != Fit::Same)
}

/// Every contract's rows on `node` and its GPUs, while counts put more there than it has.
pub(crate) fn rows_in_excess<'a>(
    context: &Context<'a>,
    node: &NodeId,
    window: Span,
) -> Result<Vec<&'a FactName>> {
    let crowded: SpanSet = excess_on(context, node, window)?.into_iter().map(|(span, _)| span).collect();
    let Some(hull) = crowded.hull() else { return Ok(Vec::new()) };
    let targets = context.book.gpus_of(node).cloned().map(Target::Gpu).chain([Target::Node(node.clone())]);
    let rows = targets.flat_map(|target| context.book.placed_on(&target, hull.start));
    let in_use = rows.filter(|(_, row, _)| row.kind != AllocationKind::Spare);
    Ok(in_use
        .filter(|(_, _, placed)| crowded.length_inside(placed.span) > 0)
        .map(|(name, ..)| name)
        .collect())
}
