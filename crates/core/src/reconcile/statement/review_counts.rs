//! The findings about allocations that count GPUs without naming them.

use std::collections::BTreeMap;

use crate::facts::{AllocationKind, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::{Holdings, counted_units, excess_on, has_unknown_type};
use crate::values::{GpuTime, NodeId, Rules, Span, SpanSet};

pub(super) fn review_counts(
    context: &Context,
    holdings: &Holdings,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    let window = window.clip(holdings.elapsed);
    let mut held: BTreeMap<&NodeId, Vec<(&FactName, Span)>> = BTreeMap::new();
    for (name, row) in context.book.allocations_of(&holdings.contract.id, window.start) {
        let Some(span) = row.span.overlap(window).filter(|_| row.kind != AllocationKind::Spare) else {
            continue;
        };
        let (Target::Node(node), Some(units)) = (&row.target, counted_units(context, row)?) else { continue };
        let hours = GpuTime::new(units, span.length()).hours();
        if let Some(gpu_type) = row.gpu_type()
            && has_unknown_type(context, row, span)?
        {
            findings.note(FindingKind::UnknownGpuType, gpu_type).fact(name).hours(hours.clone());
        }
        findings.note(FindingKind::EstimatedActivity, node).fact(name).hours(hours);
        held.entry(node).or_default().push((name, span));
    }
    for holding in holdings.by_gpu.values().flatten().filter(|it| it.stay.is_unplaced) {
        if holding.kind != AllocationKind::Spare && holding.span.overlaps(window) {
            findings.note(FindingKind::UnplacedUse, &holding.model).hours(holding.time_in(window).hours());
        }
    }
    for (node, rows) in held {
        let own: SpanSet = rows.iter().map(|(_, span)| *span).collect();
        let excess = excess_on(context, node, window)?;
        let time: GpuTime =
            excess.iter().map(|(span, units)| GpuTime::new(*units, own.length_inside(*span))).sum();
        if time == GpuTime::ZERO {
            continue;
        }
        let evidence = findings.note(FindingKind::OversubscribedGpu, Target::Node(node.clone()));
        evidence.hours(time.hours());
        if context.book.rules() >= Rules::V2 {
            let crowded: SpanSet = excess.iter().map(|(span, _)| *span).collect();
            for (name, _) in rows.iter().filter(|(_, span)| crowded.length_inside(*span) > 0) {
                evidence.fact(name);
            }
        }
    }
    Ok(())
}
