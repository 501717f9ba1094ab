//! The findings about allocations that count GPUs without naming them.

use std::collections::BTreeMap;

use crate::facts::{AllocationKind, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::{Holdings, counted_units, excess_on, has_unknown_type};
use crate::values::{GpuTime, NodeId, Rules, Span, SpanSet};

/// A contract's counts on each node, each with its span within the window.
type CountsByNode<'a> = BTreeMap<&'a NodeId, Vec<(&'a FactName, Span)>>;

pub(super) fn review_counts(
    context: &Context,
    holdings: &Holdings,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    let window = window.clip(holdings.elapsed).clip(context.past());
    let counts = review_each_count(context, holdings, window, findings)?;
    review_unplaced(holdings, window, findings);
    review_crowding(context, counts, window, findings)
}

/// Notes that each `use` or `spot` count on a node has estimated activity, and any type of GPU that is
/// unknown. Returns those counts.
fn review_each_count<'a>(
    context: &Context<'a>,
    holdings: &Holdings,
    window: Span,
    findings: &mut Findings,
) -> Result<CountsByNode<'a>> {
    let mut counts = CountsByNode::new();
    for (name, row) in context.book.allocations_of(&holdings.contract.id, window.start) {
        if row.kind == AllocationKind::Spare {
            continue;
        }
        let Some(span) = row.span.overlap(window) else { continue };
        let Some(units) = counted_units(context, row)? else { continue };
        let Target::Node(node) = &row.target else { continue };

        let hours = GpuTime::new(units, span.length()).hours();
        if let Some(gpu_type) = row.gpu_type()
            && has_unknown_type(context, row, span)?
        {
            findings.note(FindingKind::UnknownGpuType, gpu_type).fact(name).hours(hours.clone());
        }
        findings.note(FindingKind::EstimatedActivity, node).fact(name).hours(hours);
        counts.entry(node).or_default().push((name, span));
    }
    Ok(counts)
}

/// Notes the counted hours that are on no GPU that can be named.
fn review_unplaced(holdings: &Holdings, window: Span, findings: &mut Findings) {
    for holding in holdings.by_gpu.values().flatten().filter(|holding| holding.stay.is_unplaced) {
        if holding.kind != AllocationKind::Spare && holding.span.overlaps(window) {
            findings.note(FindingKind::UnplacedUse, &holding.model).hours(holding.time_in(window).hours());
        }
    }
}

/// Notes the nodes that hold more than their GPUs while one of `counts` is on them.
fn review_crowding(
    context: &Context,
    counts: CountsByNode,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    for (node, rows) in counts {
        let own: SpanSet = rows.iter().map(|(_, span)| *span).collect();
        let excess = excess_on(context, node, window)?;
        let time: GpuTime =
            excess.iter().map(|(span, units)| GpuTime::new(*units, own.length_inside(*span))).sum();
        if time == GpuTime::ZERO {
            continue;
        }

        let evidence = findings.note(FindingKind::OversubscribedGpu, Target::Node(node.clone()));
        evidence.hours(time.hours());
        // Version 1 of the rules names only the node.
        if context.book.rules() >= Rules::V2 {
            let crowded: SpanSet = excess.iter().map(|(span, _)| *span).collect();
            for (name, _) in rows.iter().filter(|(_, span)| crowded.length_inside(*span) > 0) {
                evidence.fact(name);
            }
        }
    }
    Ok(())
}
