//! Finds counts that add up to more GPUs than their nodes have.

use std::collections::BTreeSet;

use super::counts::{counted_units, counts_on, stays_of_type};
use super::occupancy::{occupants_of, occupied_shares};
use crate::facts::{Allocation, AllocationKind, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{Fit, NodeId, Share, Span, SpanSet, Steps, cut};

/// The share units that all contracts' allocations hold of `node`, less those of its GPUs. The parts add
/// up to more than zero where the node is over-full. Only the counts that `is_wanted` accepts are
/// included.
fn node_load(
    context: &Context,
    node: &Target,
    window: Span,
    is_wanted: fn(&Allocation) -> bool,
) -> Result<Vec<(Span, i64)>> {
    let mut parts = Vec::new();
    for (row, span) in counts_on(context, node, window) {
        if is_wanted(row)
            && let Some(units) = counted_units(context, row)?
        {
            parts.push((span, units));
        }
    }
    for stay in context.inventory.stays(node)?.iter() {
        let Some(service) = stay.service.overlap(window) else { continue };
        parts.push((service, -Share::WHOLE.units()));
        for occupants in occupants_of(context, &stay.gpu, service)?.values() {
            parts.extend(occupied_shares(occupants, service));
        }
    }
    Ok(parts)
}

/// The share units by which all contracts' allocations on `node` exceed its GPUs, while any of them is a
/// count.
pub(crate) fn excess_on(context: &Context, node: &NodeId, window: Span) -> Result<Vec<(Span, i64)>> {
    let target = Target::Node(node.clone());
    let counted: SpanSet = counts_on(context, &target, window).into_iter().map(|(_, span)| span).collect();
    if counted.is_empty() {
        return Ok(Vec::new());
    }

    let load: Steps = node_load(context, &target, window, |_| true)?.into_iter().collect();
    let in_service: SpanSet = context.inventory.stays(&target)?.iter().map(|stay| stay.service).collect();
    let over: Vec<(Span, i64)> =
        counted.iter().flat_map(|span| in_service.inside(span)).flat_map(|span| load.pieces(span)).collect();
    if over.is_empty() {
        return Ok(over);
    }

    // A job's split among its nodes is an estimate. So an excess stands only if it remains without the
    // jobs, or if the jobs' other nodes have no room for it.
    let without_jobs: Steps =
        node_load(context, &target, window, |row| row.job().is_none())?.into_iter().collect();
    let mut excess = Vec::new();
    for (span, units) in over {
        let with_neighbours = load_with_neighbours(context, &target, span)?;
        for piece in cut(span, with_neighbours.edges(span).chain(without_jobs.edges(span))) {
            let certain = with_neighbours.at(piece.start).max(without_jobs.at(piece.start)).min(units);
            if certain > 0 {
                excess.push((piece, certain));
            }
        }
    }
    Ok(excess)
}

/// The load of `node` together with that of the nodes that share a job with it, or with those in turn.
/// What a job's estimated split puts on one node may have been on another. The search stops once there is
/// room.
fn load_with_neighbours(context: &Context, node: &Target, span: Span) -> Result<Steps> {
    let mut parts = node_load(context, node, span, |_| true)?;
    let mut reached = BTreeSet::from([node]);
    let mut seen_jobs = BTreeSet::new();
    let mut waiting = vec![node];

    while let Some(next) = waiting.pop() {
        for (row, held) in counts_on(context, next, span) {
            let is_new_job = row.job().is_some_and(|job| seen_jobs.insert(job));
            if !is_new_job {
                continue;
            }
            // A job's allocations end together, and the book lists a contract's allocations by their end.
            let later = context.book.allocations_of(&row.contract, row.span.end).map(|(_, other)| other);
            let siblings = later.take_while(|other| other.span.end == row.span.end);
            for sibling in siblings.filter(|other| other.job() == row.job()) {
                if reached.insert(&sibling.target) {
                    parts.extend(node_load(context, &sibling.target, held, |_| true)?);
                    waiting.push(&sibling.target);
                }
            }
        }

        let has_room = Steps::from_iter(parts.iter().copied()).pieces(span).next().is_none();
        if has_room {
            break;
        }
    }
    Ok(parts.into_iter().collect())
}

/// Whether `row` names a type that is not simply one of its node's GPUs, and so may be a part of one.
pub(crate) fn has_unknown_type(context: &Context, row: &Allocation, span: Span) -> Result<bool> {
    let Some(gpu_type) = row.gpu_type() else { return Ok(false) };
    let stays = context.inventory.stays(&row.target)?;
    let (_, fit) = stays_of_type(context, Some(gpu_type), &stays, span);
    Ok(fit != Fit::Same)
}

/// Every contract's `use` and `spot` allocations on `node` and its GPUs, while counts put more there than
/// the node has.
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
    let in_excess = in_use.filter(|(_, _, placed)| crowded.length_inside(placed.span) > 0);
    Ok(in_excess.map(|(name, ..)| name).collect())
}
