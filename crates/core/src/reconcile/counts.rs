//! Allocations that say how many of a node's GPUs they hold, and not which.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::account::{Account, Holding};
use super::findings::Findings;
use super::{FindingKind, Reconciler, Result};
use crate::facts::{Allocation, AllocationKind, Contract, Target};
use crate::inventory::Stay;
use crate::spans::{Steps, cut};
use crate::{GpuId, GpuTime, Model, NodeId, Share, Span, SpanSet};

/// A contract's counted rows, as share units over time.
#[derive(Default)]
pub(super) struct Counts<'a>(BTreeMap<Pool<'a>, Vec<(Span, i64)>>);

/// A node, and the kind and `billed_as` of rows on it.
type Pool<'a> = (&'a NodeId, AllocationKind, Option<&'a Model>);

fn units(row: &Allocation) -> Option<i64> {
    row.gpu_count.map(|count| i64::from(count) * row.share.units())
}

/// In proportion to `room` and no more than it, with no unit lost to rounding.
fn fill(wanted: i64, room: &[i64]) -> Vec<i64> {
    let (total, mut so_far, mut given) = (i128::from(room.iter().sum::<i64>()), 0, 0);
    let part = |room: &i64| {
        so_far += i128::from(*room);
        let due = (i128::from(wanted).min(total) * so_far).checked_div(total).unwrap_or(0) as i64;
        due - std::mem::replace(&mut given, due)
    };
    room.iter().map(part).collect()
}

fn service_edges(stays: &[Rc<Stay>]) -> impl Iterator<Item = crate::Instant> {
    stays.iter().flat_map(|stay| [stay.service.start, stay.service.end])
}

/// What `row` holds of each of its target's `stays` in `span`, at `share` unless it is a count.
pub(super) fn portions<'s>(
    row: &Allocation,
    share: Share,
    stays: &'s [Rc<Stay>],
    span: Span,
) -> Vec<(&'s Rc<Stay>, Span, i64)> {
    let Some(wanted) = units(row) else {
        return stays
            .iter()
            .filter_map(|stay| Some((stay, span.overlap(stay.service)?, share.units())))
            .collect();
    };
    let of_piece = |piece: Span| {
        let present: Vec<&Rc<Stay>> = stays.iter().filter(|stay| stay.service.overlaps(piece)).collect();
        let parts = fill(wanted, &vec![Share::WHOLE.units(); present.len()]);
        present.into_iter().zip(parts).map(move |(stay, units)| (stay, piece, units))
    };
    cut(span, service_edges(stays)).into_iter().flat_map(of_piece).filter(|it| it.2 > 0).collect()
}

impl<'a> Counts<'a> {
    /// Returns whether `row` is a count.
    pub(super) fn take(&mut self, row: &'a Allocation, span: Span) -> bool {
        let (Target::Node(node), Some(units)) = (&row.target, units(row)) else { return false };
        self.0.entry((node, row.kind, row.billed_as.as_ref())).or_default().push((span, units));
        true
    }
}

impl Reconciler<'_> {
    /// Spreads `counts` over what the contract's other `claims` leave free, so that all are billed in full.
    pub(super) fn spread_counts(
        &self,
        contract: &Contract,
        counts: Counts,
        claims: &mut foldhash::HashMap<GpuId, Vec<Holding>>,
    ) -> Result<()> {
        for ((node, kind, billed_as), parts) in counts.0 {
            let (stays, wanted) =
                (self.inventory.stays(&Target::Node(node.clone()))?, Steps::from_iter(parts));
            let taken = |stay: &Rc<Stay>| {
                claims.get(&stay.gpu).into_iter().flatten().map(|it| (it.span, it.share_units)).collect()
            };
            let taken: Vec<Steps> = stays.iter().map(taken).collect();
            let models: Vec<Model> = stays
                .iter()
                .map(|stay| {
                    billed_as
                        .cloned()
                        .unwrap_or_else(|| self.book.resolve_model(&stay.model_name, Some(contract)))
                })
                .collect();
            let edges = taken.iter().chain([&wanted]).flat_map(|steps| steps.edges(Span::ALWAYS));
            for span in cut(Span::ALWAYS, edges.chain(service_edges(&stays))) {
                let room = |(stay, taken): (&Rc<Stay>, &Steps)| {
                    if stay.service.overlaps(span) {
                        (Share::WHOLE.units() - taken.at(span.start)).max(0)
                    } else {
                        0
                    }
                };
                let shares =
                    fill(wanted.at(span.start), &stays.iter().zip(&taken).map(room).collect::<Vec<_>>());
                for ((stay, model), share_units) in
                    stays.iter().zip(&models).zip(shares).filter(|it| it.1 > 0)
                {
                    let holding = Holding {
                        span,
                        stay: stay.clone(),
                        model: model.clone(),
                        kind,
                        share_units,
                        instance: None,
                    };
                    claims.entry(stay.gpu.clone()).or_default().push(holding);
                }
            }
        }
        Ok(())
    }

    /// Every contract's counted `use` and `spot` rows on `node`, cut to its term and to `window`.
    fn counts_on(&self, node: &Target, window: Span) -> Vec<(&Allocation, Span)> {
        let rows = self.book.allocations_on(node, window.start).map(|(_, row)| row);
        rows.filter(|row| row.gpu_count.is_some() && row.kind != AllocationKind::Spare)
            .filter_map(|row| {
                Some((row, row.span.overlap(self.book.contract(&row.contract)?.term)?.overlap(window)?))
            })
            .collect()
    }

    /// By how much all the contracts' rows on `node` exceed its GPUs, while any of them is a count.
    pub(super) fn excess_on(&self, node: &NodeId, window: Span) -> Result<Vec<(Span, i64)>> {
        let target = Target::Node(node.clone());
        let counted =
            self.counts_on(&target, window).into_iter().filter_map(|(row, span)| Some((span, units(row)?)));
        let mut parts: Vec<(Span, i64)> = counted.collect();
        let (when, stays): (SpanSet, _) =
            (parts.iter().map(|it| it.0).collect(), self.inventory.stays(&target)?);
        if when.is_empty() {
            return Ok(Vec::new());
        }
        for stay in stays.iter() {
            let Some(service) = stay.service.overlap(window) else { continue };
            parts.push((service, -Share::WHOLE.units()));
            parts.extend(
                self.claims_on(&stay.gpu, service)?.values().flat_map(|claims| Self::shares(claims, service)),
            );
        }
        let (level, in_service): (Steps, SpanSet) =
            (parts.into_iter().collect(), stays.iter().map(|stay| stay.service).collect());
        Ok(when
            .iter()
            .flat_map(|span| in_service.inside(span))
            .flat_map(|span| level.pieces(span))
            .filter(|it| it.1 > 0)
            .collect())
    }

    pub(super) fn review_counts(
        &self,
        account: &Account,
        window: Span,
        findings: &mut Findings,
    ) -> Result<()> {
        let (window, mut held) = (window.clip(account.elapsed), BTreeMap::<&NodeId, Vec<Span>>::new());
        for (name, row) in self.book.allocations_of(&account.contract.id, window.start) {
            let (Target::Node(node), Some(units), Some(span)) =
                (&row.target, units(row), row.span.overlap(window))
            else {
                continue;
            };
            if row.kind != AllocationKind::Spare {
                let evidence = findings.note(FindingKind::EstimatedActivity, node);
                evidence.hours(GpuTime::new(units, span.length()).hours());
                evidence.fact(name);
                held.entry(node).or_default().push(span);
            }
        }
        for (node, spans) in held {
            let own: SpanSet = spans.into_iter().collect();
            let excess: GpuTime = self
                .excess_on(node, window)?
                .into_iter()
                .map(|(span, units)| GpuTime::new(units, own.length_inside(span)))
                .sum();
            if excess > GpuTime::ZERO {
                findings
                    .note(FindingKind::OversubscribedGpu, Target::Node(node.clone()))
                    .hours(excess.hours());
            }
        }
        Ok(())
    }

    /// The counts on `gpu`'s node, spread evenly.
    pub(super) fn counted_shares(&self, gpu: &GpuId, window: Span) -> Result<Vec<(Span, i64)>> {
        let mut shares = Vec::new();
        for stay in self.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
            let Some((target, present)) =
                stay.listed_node().cloned().map(Target::Node).zip(stay.service.overlap(window))
            else {
                continue;
            };
            for (row, span) in self.counts_on(&target, present) {
                let stays = self.inventory.stays(&target)?;
                shares.extend(
                    portions(row, row.share, &stays, span)
                        .into_iter()
                        .filter(|it| it.0.gpu == *gpu)
                        .map(|it| (it.1, it.2)),
                );
            }
        }
        Ok(shares)
    }
}
