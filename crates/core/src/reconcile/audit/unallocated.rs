//! Use that telemetry shows or suggests, and that the allocations do not.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::busy::{BusyTime, busy_time};
use super::discrepancy::{Discrepancies, printed};
use super::fleet::at_list_price;
use super::kinds::DiscrepancyKind as Kind;
use super::loose_ends::claimed_span;
use super::pods::{audit_pod_edges, audit_pods};
use super::scope::{Scope, fleet_window};
use crate::derive::{Placement, Stay};
use crate::facts::{Allocation, FactName, Instance, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{counted_units, portions_of};
use crate::reconcile::pricing::tariffs;
use crate::reconcile::views::fleet_currency;
use crate::values::{
    Currency, DAY, GpuId, GpuTime, MINUTE, Millis, NodeId, Share, Span, SpanSet, Steps, cut, spread,
};

/// A pod that was last seen this long before the period may still have been there in it.
const POD_GAP_MAX: Millis = 31 * DAY;
/// How long samples may take to arrive, and how far they blur the edges of a job.
pub(super) const BLUR: Millis = 10 * MINUTE;

/// An allocation's name, its row, and one place where it applies.
pub(super) type Placed<'a> = (&'a FactName, &'a Allocation, Placement<'a>);

pub(super) fn audit_unallocated(context: &Context, scope: &Scope, found: &mut Discrepancies) -> Result<()> {
    let window = fleet_window(context, scope);
    let currency = fleet_currency(context, scope.period, scope.period);
    let gpus = Vec::from_iter(context.book.gpus());
    found.check_each(context, &gpus, |context, gpu, found| {
        audit_gpu(context, gpu, window, currency, scope, found)
    })?;
    if scope.only.is_some() {
        return Ok(());
    }

    let nodes = Vec::from_iter(context.book.nodes());
    found.check_each(context, &nodes, |context, node, found| {
        let mut rows = context.book.allocations_on(&Target::Node((*node).clone()), window.start);
        let has_counts = rows.any(|(_, row)| row.gpu_count.is_some());
        if has_counts { audit_beyond_counts(context, node, window, currency, scope, found) } else { Ok(()) }
    })
}

fn audit_gpu(
    context: &Context,
    gpu: &GpuId,
    window: Span,
    currency: Option<Currency>,
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let own = Target::Gpu(gpu.clone());
    let rows = context.book.placed_on(&own, window.start + -POD_GAP_MAX);
    audit_pods(context, gpu, &rows, scope, found)?;
    audit_pod_edges(context, gpu, &rows, scope, found)?;
    if scope.only.is_some() || context.telemetry.extent(gpu)?.is_none_or(|sampled| !sampled.overlaps(window))
    {
        return Ok(());
    }

    for stay in context.inventory.stays(&own)?.iter().filter(|stay| stay.service.overlaps(window)) {
        let node = stay.listed_node().cloned().map(Target::Node);
        let on_node = node.map(|node| context.book.placed_on(&node, window.start)).unwrap_or_default();
        let reaching: Vec<&Placed> = rows.iter().chain(&on_node).collect();
        audit_free_time(context, stay, &reaching, stay.service.clip(window), currency, scope, found)?;
    }
    Ok(())
}

/// Looks for activity on the whole GPU while nobody holds any of it, and on each MIG instance while only
/// others are held.
fn audit_free_time(
    context: &Context,
    stay: &Stay,
    rows: &[&Placed],
    span: Span,
    currency: Option<Currency>,
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let held = |id: Option<&GpuId>| -> SpanSet {
        let reaching = rows
            .iter()
            .filter(|(.., placed)| id.is_none() || placed.instance.is_none() || placed.instance == id);
        reaching.filter_map(|(_, row, placed)| placed.span.overlap(claimed_span(context, row))).collect()
    };
    let partly_held = held(None);
    let mut devices = vec![(&stay.gpu, Share::WHOLE, span, partly_held.outside(span).collect::<SpanSet>())];
    for life @ Instance { id, start, .. } in context.book.instances(&stay.gpu) {
        let next = context.book.lives_of(id).into_iter().map(|life| life.start).find(|later| later > start);
        let lifetime = Span::open_ended(*start, next).clip(span);
        let within: SpanSet = partly_held.inside(lifetime).collect();
        // No sample of an instance can straddle its start, so that is not a job's edge.
        let window = Span::new(lifetime.start, span.end);
        devices.push((id, life.partition.share, window, within.minus(&held(Some(id)))));
    }

    for (id, share, window, free) in devices {
        let busy = busy_beyond_edges(context, id, &free, window, scope)?;
        let hours_of = |length| GpuTime::new(share.units(), length).hours();
        let hours = hours_of(busy.length());
        if scope.thresholds.counts(&hours) {
            let model = context.book.resolve_model(&stay.model_name, None);
            let entry =
                found.note(Kind::ActiveUnallocated, None, &model).during(busy.span).gpu(id).hours(&hours);
            entry.say_of(
                id,
                &hours,
                format!("{id} was active in {} hours that nobody held it.", printed(&hours)),
            );
            // Pricing each hour alone is slow, and only matters if the price changed.
            let hull = busy.span.unwrap_or_default();
            let has_one_price = currency.is_some_and(|currency| {
                tariffs(context.book, None, currency, (&model, None), hull).len() == 1
            });
            let parts = if has_one_price { vec![(hull, busy.length())] } else { busy.parts };
            for (part, length) in parts {
                entry.worth(at_list_price(context, &model, currency, part, &hours_of(length)));
            }
        }
    }
    Ok(())
}

/// A sample that straddles the edge of a job makes the time beside it look busy. So a stretch of `free`
/// time counts only if it is busy further in. The edges of `window` are no job's.
fn busy_beyond_edges(
    context: &Context,
    id: &GpuId,
    free: &SpanSet,
    window: Span,
    scope: &Scope,
) -> Result<BusyTime> {
    let inner = |part: Span| {
        let blur = |edge, limit| if edge == limit { 0 } else { BLUR };
        let start = part.start + blur(part.start, window.start);
        let end = part.end + -blur(part.end, window.end);
        (start < end).then(|| Span::new(start, end))
    };
    let spans_of = |busy: &BusyTime| SpanSet::from_iter(busy.parts.iter().map(|(part, _)| *part));
    let mut busy = busy_time(context, id, free, scope)?;
    let seemingly_busy = spans_of(&busy);
    let inside = SpanSet::from_iter(free.iter().filter_map(inner));

    // A busy hour that lies wholly away from the edges settles its stretch.
    let surely_busy: SpanSet =
        busy.parts.iter().map(|(part, _)| *part).filter(|part| inside.encloses(*part)).collect();
    // The other stretches are judged again, without their edges.
    let in_doubt = inside.iter().filter(|stretch| {
        surely_busy.length_inside(*stretch) == 0 && seemingly_busy.length_inside(*stretch) > 0
    });
    let also_busy = spans_of(&busy_time(context, id, &in_doubt.collect(), scope)?);

    let kept: SpanSet = free
        .iter()
        .filter(|stretch| surely_busy.length_inside(*stretch) + also_busy.length_inside(*stretch) > 0)
        .collect();
    busy.parts.retain(|(part, _)| kept.encloses(*part));
    busy.span = spans_of(&busy).hull();
    Ok(busy)
}

/// A count could be any of its node's GPUs, so no one of them is free. But together they cannot be
/// more active than all the rows there hold.
fn audit_beyond_counts(
    context: &Context,
    node: &NodeId,
    window: Span,
    currency: Option<Currency>,
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let target = Target::Node(node.clone());
    let stays = context.inventory.stays(&target)?;
    let (held, pieces) = partly_held_by_counts(context, &target, &stays, window)?;
    if pieces.is_empty() {
        return Ok(());
    }
    let active = active_in_pieces(context, &stays, &pieces)?;

    for (piece, active) in pieces.into_iter().zip(active) {
        // A slice or a share may keep its whole GPU busy.
        let whole_gpus = (held.at(piece.start) + Share::WHOLE.units() - 1) / Share::WHOLE.units();
        let beyond = active - GpuTime::new(whole_gpus * Share::WHOLE.units(), piece.length());
        if beyond < GpuTime::new(Share::WHOLE.units() / 2, piece.length()) {
            continue;
        }
        let Some(stay) = stays.iter().find(|stay| stay.service.overlaps(piece)) else { continue };
        let model = context.book.resolve_model(&stay.model_name, None);
        let hours = beyond.hours();
        if scope.thresholds.counts(&hours) {
            let entry = found.note(Kind::ActiveUnallocated, None, &model).during(piece).hours(&hours);
            entry.worth(at_list_price(context, &model, currency, piece, &hours)).say(format!(
                "From {} to {}, {node} was active for {} hours more than its jobs held.",
                piece.start,
                piece.end,
                printed(&hours)
            ));
        }
    }
    Ok(())
}

/// Returns the share units that all rows hold on `node`, and the pieces of time worth checking: those in
/// which a count runs, the level is constant for long enough, and some of the node is left free.
fn partly_held_by_counts(
    context: &Context,
    node: &Target,
    stays: &[Rc<Stay>],
    window: Span,
) -> Result<(Steps, Vec<Span>)> {
    let gpus: BTreeSet<Target> = stays.iter().map(|stay| Target::Gpu(stay.gpu.clone())).collect();
    let rows = gpus.iter().chain([node]).flat_map(|target| context.book.placed_on(target, window.start));
    let mut parts = Vec::new();
    let mut counted = Vec::new();
    for (_, row, placed) in rows {
        let span = placed.span.clip(claimed_span(context, row)).clip(window);
        match counted_units(context, row)? {
            // An estimated split may have put more here than its row says.
            Some(_) if row.job().is_some() => parts.push((span, stays.len() as i64 * Share::WHOLE.units())),
            Some(units) => {
                parts.push((span, units));
                counted.push(span);
            }
            None => parts.extend(
                portions_of(context, row, &placed, span)?.into_iter().map(|(_, span, units)| (span, units)),
            ),
        }
    }

    let held = Steps::from_iter(parts);
    let node_units = gpus.len() as i64 * Share::WHOLE.units();
    let pieces = SpanSet::from_iter(counted)
        .iter()
        .flat_map(|span| cut(span, held.edges(span)))
        .filter(|piece| piece.length() >= BLUR && held.at(piece.start) < node_units)
        .collect();
    Ok((held, pieces))
}

/// For each of `pieces`, the active time of all the GPUs of `stays` together.
fn active_in_pieces(context: &Context, stays: &[Rc<Stay>], pieces: &[Span]) -> Result<Vec<GpuTime>> {
    let mut active = vec![GpuTime::ZERO; pieces.len()];
    for stay in stays {
        let (indexes, spans): (Vec<usize>, Vec<Span>) = spread(stay.service, pieces).unzip();
        let totals = context.telemetry.totals(&stay.gpu, &spans)?;
        for (index, totals) in indexes.into_iter().zip(totals) {
            active[index] += GpuTime::active(Share::WHOLE.units(), totals.utilization.sum);
        }
    }
    Ok(active)
}
