//! Pods' time that a silence of the metrics leaves in doubt.

use std::collections::BTreeMap;

use super::discrepancy::Discrepancies;
use super::kinds::DiscrepancyKind as Kind;
use super::loose_ends::claimed_span;
use super::scope::{Scope, fleet_window, window_of};
use super::unallocated::{BLUR, Placed};
use crate::facts::Target;
use crate::reconcile::context::{Context, Result};
use crate::values::{GpuId, GpuTime, Span, SpanSet};

/// The start or the end of a pod's row.
struct Edge<'p, 'a> {
    pod: &'p Placed<'a>,
    /// The row's first or last moment.
    moment: Span,
    /// The time just outside the row, next to `moment`.
    beyond: Span,
}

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
    let window = fleet_window(context, scope);
    let sampled = context.telemetry.extent(gpu)?.unwrap_or_default();
    let held: SpanSet = pods().map(|(.., placed)| placed.span).collect();

    let mut edges = Vec::new();
    for pod @ (_, row, _) in pods() {
        if scope.only.is_some_and(|only| only.id != row.contract) {
            continue;
        }
        let Span { start, end } = row.span;
        if let Some(end) = end.bounded() {
            edges.push(Edge { pod, moment: Span::moment_before(end), beyond: Span::new(end, end + BLUR) });
        }
        if sampled.start < start {
            edges.push(Edge {
                pod,
                moment: Span::new(start, start + 1),
                beyond: Span::new(start + -BLUR, start),
            });
        }
    }
    edges.retain(|edge| window.encloses(edge.beyond) && held.length_inside(edge.beyond) == 0);

    let asked = edges.iter().flat_map(|edge| [edge.moment, edge.beyond]).collect();
    let seen = SpanSet::from_iter(context.telemetry.observed(gpu, &asked)?);
    for Edge { pod: (name, row, _), moment, beyond } in edges {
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
            let device = placed.instance.unwrap_or(gpu);
            let (kind, subject, silence, sentence) = match resumed.filter(|_| has_gap) {
                Some(resumed) => {
                    let gap = SpanSet::from_iter([Span::new(placed.span.end, resumed).clip(window)]);
                    let beside = rows.iter().filter(|(.., other)| other.instance == placed.instance);
                    let seen = context.telemetry.observed(device, &gap)?;
                    let unknown = gap.minus(&beside.map(|(.., other)| other.span).chain(seen).collect());
                    let sentence = "before and after a gap in the metrics, which is not billed. Backfill the gap, or add the allocation";
                    (Kind::LeftOut, "pod_gap", unknown, sentence)
                }
                None => {
                    let heard =
                        context.telemetry.extent(device)?.map_or(placed.span.start, |sampled| sampled.end);
                    let since = Span::open_ended(heard, None).clip(claimed_span(context, row)).clip(window);
                    let sentence = "when its samples stopped, and is billed as if it stayed. Bring the feed back, or end the allocation";
                    let unknown =
                        if since.length() > BLUR { SpanSet::from_iter([since]) } else { SpanSet::default() };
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
