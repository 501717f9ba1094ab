//! Finds counts that add up to more GPUs than their nodes have.

use std::collections::{BTreeMap, BTreeSet};

use super::account::Account;
use super::findings::Findings;
use super::{FindingKind, Reconciler, Result};
use crate::facts::{Allocation, AllocationKind, FactName, Target};
use crate::models::Fit;
use crate::spans::{Steps, cut};
use crate::{GpuTime, NodeId, Rules, Share, Span, SpanSet};

impl Reconciler<'_> {
    /// What all the contracts' rows hold of `node`, less its GPUs. Only the counts that are `wanted` are taken.
    fn load(&self, node: &Target, window: Span, wanted: fn(&Allocation) -> bool) -> Result<Vec<(Span, i64)>> {
        let mut parts = Vec::new();
        for (row, span) in self.counts_on(node, window).into_iter().filter(|(row, _)| wanted(row)) {
            parts.extend(self.counted_units(row)?.map(|units| (span, units)));
        }
        for stay in self.inventory.stays(node)?.iter() {
            let Some(service) = stay.service.overlap(window) else { continue };
            parts.push((service, -Share::WHOLE.units()));
            parts.extend(
                self.claims_on(&stay.gpu, service)?.values().flat_map(|claims| Self::shares(claims, service)),
            );
        }
        Ok(parts)
    }

    /// By how much all the contracts' rows on `node` exceed its GPUs, while any of them is a count.
    pub(super) fn excess_on(&self, node: &NodeId, window: Span) -> Result<Vec<(Span, i64)>> {
        let target = Target::Node(node.clone());
        let counted: SpanSet = self.counts_on(&target, window).into_iter().map(|(_, span)| span).collect();
        if counted.is_empty() {
            return Ok(Vec::new());
        }
        let level: Steps = self.load(&target, window, |_| true)?.into_iter().collect();
        let in_service: SpanSet = self.inventory.stays(&target)?.iter().map(|stay| stay.service).collect();
        let over: Vec<(Span, i64)> = counted
            .iter()
            .flat_map(|span| in_service.inside(span))
            .flat_map(|span| level.pieces(span))
            .collect();
        if over.is_empty() {
            return Ok(over);
        }
        let certain: Steps = self.load(&target, window, |row| row.job().is_none())?.into_iter().collect();
        let mut excess = Vec::new();
        for (span, units) in over {
            let shared = self.load_with_neighbours(&target, span)?;
            for piece in cut(span, shared.edges(span).chain(certain.edges(span))) {
                let left = shared.at(piece.start).max(certain.at(piece.start)).min(units);
                excess.extend((left > 0).then_some((piece, left)));
            }
        }
        Ok(excess)
    }

    /// The load of `node` together with that of the nodes that share a job with it, or with those in
    /// turn: what a job's estimated split puts on one may have been on another. It stops once there is room.
    fn load_with_neighbours(&self, node: &Target, span: Span) -> Result<Steps> {
        let mut parts = self.load(node, span, |_| true)?;
        let (mut reached, mut jobs, mut waiting) = (BTreeSet::from([node]), BTreeSet::new(), vec![node]);
        while let Some(next) = waiting.pop() {
            for (row, held) in self.counts_on(next, span) {
                if !row.job().is_some_and(|job| jobs.insert(job)) {
                    continue;
                }
                // A job's rows end together, and a contract's are filed by their end.
                let later = self.book.allocations_of(&row.contract, row.span.end).map(|(_, other)| other);
                let siblings = later.take_while(|other| other.span.end == row.span.end);
                for sibling in siblings.filter(|other| other.job() == row.job()) {
                    if reached.insert(&sibling.target) {
                        parts.extend(self.load(&sibling.target, held, |_| true)?);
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
    pub(super) fn has_unknown_type(&self, row: &Allocation, span: Span) -> Result<bool> {
        Ok(row.gpu_type().is_some()
            && self.of_type(row.gpu_type(), &self.inventory.stays(&row.target)?, span).1 != Fit::Same)
    }

    pub(super) fn review_counts(
        &self,
        account: &Account,
        window: Span,
        findings: &mut Findings,
    ) -> Result<()> {
        let window = window.clip(account.elapsed);
        let mut held: BTreeMap<&NodeId, Vec<(&FactName, Span)>> = BTreeMap::new();
        for (name, row) in self.book.allocations_of(&account.contract.id, window.start) {
            let Some(span) = row.span.overlap(window).filter(|_| row.kind != AllocationKind::Spare) else {
                continue;
            };
            let (Target::Node(node), Some(units)) = (&row.target, self.counted_units(row)?) else { continue };
            let hours = GpuTime::new(units, span.length()).hours();
            if let Some(gpu_type) = row.gpu_type()
                && self.has_unknown_type(row, span)?
            {
                findings.note(FindingKind::UnknownGpuType, gpu_type).fact(name).hours(hours.clone());
            }
            findings.note(FindingKind::EstimatedActivity, node).fact(name).hours(hours);
            held.entry(node).or_default().push((name, span));
        }
        for holding in account.holdings.values().flatten().filter(|it| it.stay.is_unplaced) {
            if holding.kind != AllocationKind::Spare && holding.span.overlaps(window) {
                findings
                    .note(FindingKind::UnplacedUse, &holding.model)
                    .hours(holding.time_in(window).hours());
            }
        }
        for (node, rows) in held {
            let own: SpanSet = rows.iter().map(|(_, span)| *span).collect();
            let excess = self.excess_on(node, window)?;
            let time: GpuTime =
                excess.iter().map(|(span, units)| GpuTime::new(*units, own.length_inside(*span))).sum();
            if time == GpuTime::ZERO {
                continue;
            }
            let evidence = findings.note(FindingKind::OversubscribedGpu, Target::Node(node.clone()));
            evidence.hours(time.hours());
            if self.book.rules() >= Rules::V2 {
                let crowded: SpanSet = excess.iter().map(|(span, _)| *span).collect();
                for (name, _) in rows.iter().filter(|(_, span)| crowded.length_inside(*span) > 0) {
                    evidence.fact(name);
                }
            }
        }
        Ok(())
    }
}
