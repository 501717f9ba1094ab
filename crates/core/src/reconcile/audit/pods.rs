//! Pods' time that a silence of the metrics leaves in doubt.

use std::collections::BTreeMap;

use super::Scope;
use super::discrepancy::Discrepancies;
use super::fleet::fleet_window;
use super::kinds::DiscrepancyKind as Kind;
use super::loose_ends::{claimed_span, window_of};
use super::unallocated::{BLUR, Placed};
use crate::facts::Target;
use crate::reconcile::context::{Context, Result};
use crate::values::{GpuId, GpuTime, Span, SpanSet};

/// A pod whose row ends or begins just where the GPU's samples do may have been there for longer.
pub(super) fn audit_pod_edges(
    context: &Context,
    gpu: &GpuId,
    rows: &[Placed],
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let pods = || rows.iter().filter(|(_, row, _)| row.is_of_pod());
    if pods().next().is_none() {
        return Ok(());
    }
    let (window, sampled) =
        (fleet_window(context, scope), context.telemetry.extent(gpu)?.unwrap_or_default());
    let held: SpanSet = pods().map(|(.., placed)| placed.span).collect();
    // Each is a row, its last or first moment, and the time beyond that.
    let mut edges = Vec::new();
    for placed @ (_, row, _) in
        pods().filter(|(_, row, _)| scope.only.is_none_or(|only| only.id == row.contract))
    {
        let Span { start, end } = row.span;
        edges.extend(end.bounded().map(|end| (placed, Span::moment_before(end), Span::new(end, end + BLUR))));
        edges.extend(
            (sampled.start < start)
                .then(|| (placed, Span::new(start, start + 1), Span::new(start + -BLUR, start))),
        );
    }
    edges.retain(|(_, _, beyond)| window.encloses(*beyond) && held.length_inside(*beyond) == 0);
    let asked = edges.iter().flat_map(|(_, moment, beyond)| [*moment, *beyond]).collect();
    let seen = SpanSet::from_iter(context.telemetry.observed(gpu, &asked)?);
    for ((name, row, _), moment, beyond) in edges {
        if seen.encloses(moment) && seen.length_inside(beyond) == 0 {
            let entry = found.note(Kind::LeftOut, Some(&row.contract), "pod_gap").during(beyond).gpu(gpu);
            entry.facts([*name]).say(format!(
                "The pod {}/{} was on {gpu} at the edge of a gap in the metrics, which is not billed. Backfill the \
                 gap, or amend the allocation.",
                row.account, row.workload
            ));
        }
    }
    Ok(())
}

/// While telemetry is silent, a pod's row may be missing or may run on too long.
pub(super) fn audit_pods(
    context: &Context,
    gpu: &GpuId,
    rows: &[Placed],
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let mut pods: BTreeMap<(&Target, &str, &str), Vec<&Placed>> = BTreeMap::new();
    for placed @ (_, row, _) in rows.iter().filter(|(_, row, _)| row.is_of_pod()) {
        pods.entry((&row.target, &row.account, &row.workload)).or_default().push(placed);
    }
    for ((_, namespace, pod), mut own) in pods {
        own.sort_by_key(|(.., placed)| placed.span.start);
        for (index, (name, row, placed)) in own.iter().enumerate() {
            let resumed = own.get(index + 1).map(|(.., next)| next.span.start);
            let is_open = placed.span.end.bounded().is_none();
            let has_gap = resumed.is_some_and(|resumed| resumed > placed.span.end);
            if !(is_open || has_gap) || scope.only.is_some_and(|only| only.id != row.contract) {
                continue;
            }
            let window = window_of(context, context.book.contract(&row.contract), scope);
            let (kind, subject, silence, sentence) = match resumed.filter(|_| has_gap) {
                Some(resumed) => {
                    let gap = SpanSet::from_iter([Span::new(placed.span.end, resumed).clip(window)]);
                    let beside = rows.iter().filter(|(.., other)| other.instance == placed.instance);
                    let seen = context.telemetry.observed(placed.instance.unwrap_or(gpu), &gap)?;
                    let unknown = gap.minus(&beside.map(|(.., other)| other.span).chain(seen).collect());
                    let sentence = "before and after a gap in the metrics, which is not billed. Backfill the gap, or add the allocation";
                    (Kind::LeftOut, "pod_gap", unknown, sentence)
                }
                None => {
                    let heard = context
                        .telemetry
                        .extent(placed.instance.unwrap_or(gpu))?
                        .map_or(placed.span.start, |sampled| sampled.end);
                    let since = Span::open_ended(heard, None).clip(claimed_span(context, row)).clip(window);
                    let sentence = "when its samples stopped, and is billed as if it stayed. Bring the feed back, or end the allocation";
                    let unknown = Some(since).filter(|since| since.length() > BLUR).into_iter().collect();
                    (Kind::Guessed, "open_pod", unknown, sentence)
                }
            };
            if !silence.is_empty() {
                let entry = found.note(kind, Some(&row.contract), subject).during(silence.hull()).gpu(gpu);
                entry.hours(&GpuTime::new(placed.share.units(), silence.length()).hours()).facts([*name]);
                entry.say(format!("The pod {namespace}/{pod} was on {gpu} {sentence}."));
            }
        }
    }
    Ok(())
}
