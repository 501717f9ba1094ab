//! Holds a collector to its own node.

use std::collections::BTreeSet;

use gpuledger_core::accounts::id_part;
use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{Batch, Book, DAY, GpuId, Instant, Millis, NodeId, Series, Span, SpanSet, quote};

use super::caller::Caller;
use crate::failure::{Answer, Failure};

/// An inventory is seldom right to the minute about when a GPU moved.
const MOVE_SLACK: Millis = DAY;
/// Of one batch.
const CAVEATS_MAX: usize = 100;

pub(crate) fn check_own(caller: &Caller, node: &str) -> Answer<()> {
    match caller.node() {
        Some(own) if own != node => Err(Failure::Denied(format!(
            "this token is for the node {own}, not {}; give --node {own}, or use that node's token",
            quote(node)
        ))),
        _ => Ok(()),
    }
}

/// What a report says of time.
#[derive(Clone, Copy)]
enum Reach {
    /// It is about this span alone.
    Span(Span),
    /// It holds from then on, as a fault, a pod or a partition does.
    Since(Instant),
}

/// The GPUs that one node may report.
pub(crate) struct Territory<'a> {
    book: &'a Book,
    node: NodeId,
    now: Instant,
}

impl<'a> Territory<'a> {
    /// `None` for a caller that may report any.
    pub(crate) fn of(caller: &Caller, book: &'a Book, now: Instant) -> Answer<Option<Self>> {
        Ok(caller.node().map(str::parse).transpose()?.map(|node| Self { book, node, now }))
    }

    /// The inventory decides. Without it, a GPU is with the node that first reported it. The time
    /// before, between and after a GPU's stays is that of the nodes on either side.
    fn holds(&self, gpu: &GpuId, reaches: impl IntoIterator<Item = Reach>) -> bool {
        let mut stays: Vec<(Span, &NodeId)> =
            self.book.inventory_rows(gpu).map(|row| (row.service, &row.node)).collect();
        if stays.is_empty() {
            stays.extend(
                self.book
                    .registrations(gpu)
                    .filter_map(|it| Some((Span::new(it.start, it.end), it.node.as_ref()?))),
            );
        }
        if stays.iter().all(|(_, node)| **node == self.node) {
            return true;
        }
        stays.sort();
        let with_gaps = |index: usize| {
            let start = index
                .checked_sub(1)
                .map_or(Instant::EPOCH, |before| stays[before].0.end.min(stays[index].0.start));
            Span::open_ended(start, stays.get(index + 1).map(|(next, _)| next.start))
        };
        let own: SpanSet =
            (0..stays.len()).filter(|index| *stays[*index].1 == self.node).map(with_gaps).collect();
        let with_slack: SpanSet =
            own.iter().map(|it| Span::new(it.start + -MOVE_SLACK, it.end + MOVE_SLACK)).collect();
        let is_own = |reach: Reach| match reach {
            Reach::Span(span) => with_slack.encloses(span),
            Reach::Since(time) => own.encloses(Span::new(time.min(self.now), self.now + 1)),
        };
        own.hull().is_some() && reaches.into_iter().all(is_own)
    }

    /// Of a GPU or an instance, the first that is on another node: itself, or a GPU that it has been in.
    fn foreign(&self, device: &GpuId, reaches: impl Iterator<Item = Reach> + Clone) -> Option<GpuId> {
        let parents = self.book.lives_of(device).into_iter().map(|life| &life.partition.gpu);
        [device].into_iter().chain(parents).find(|gpu| !self.holds(gpu, reaches.clone())).cloned()
    }

    pub(crate) fn foreign_in(&self, series: &Series) -> Option<GpuId> {
        let moment = |time: Instant| Reach::Span(Span::new(time, time + 1));
        let health = series.device.health.iter();
        let health =
            health.map(|it| if it.fault.is_some() { Reach::Since(it.time) } else { moment(it.time) });
        let is_new_partition = series.device.partition.is_some() && self.book.news_of(series).is_some();
        let reaches = (series.samples.iter().map(|sample| Reach::Span(sample.span)))
            .chain(health)
            .chain(series.device.found.map(moment))
            .chain(is_new_partition.then_some(Reach::Since(self.now)));
        let stated_parent = series.device.partition.as_ref().map(|partition| &partition.gpu);
        let foreign_parent = stated_parent.filter(|gpu| !self.holds(gpu, reaches.clone())).cloned();
        self.foreign(&series.gpu, reaches).or(foreign_parent)
    }

    /// For a pod or a fault on `device`.
    pub(crate) fn foreign_during(&self, device: &GpuId, span: Span) -> Option<GpuId> {
        let reach = if span.end.bounded().is_some() { Reach::Span(span) } else { Reach::Since(span.start) };
        self.foreign(device, [reach].into_iter())
    }

    pub(crate) fn caveat(&self, gpu: &GpuId) -> Caveat {
        let node = &self.node;
        let message = format!(
            "{node} reports {gpu}, which the ledger has on another node, so its samples, faults and pods from there \
             are set aside. If it has moved, say so in the inventory."
        );
        Caveat::daily(CaveatKind::LeftOut, "foreign_gpu", &format!("{node}.{gpu}"), self.now, message)
    }

    pub(crate) fn refusal(&self, gpu: GpuId) -> Failure {
        Failure::ForeignGpu { gpu, node: self.node.clone() }
    }

    /// Takes what `batch` says of other nodes' GPUs out of it, and adds a caveat for each. Returns those GPUs.
    pub(crate) fn set_aside(
        &self,
        batch: &mut Batch,
        census_times: &[Instant],
        caller: &Caller,
    ) -> Answer<BTreeSet<GpuId>> {
        let mut foreign = BTreeSet::new();
        let mut keeps = |found: Option<GpuId>| found.map(|gpu| foreign.insert(gpu)).is_none();
        for series in &mut batch.series {
            check_own(caller, series.node.get_or_insert_with(|| self.node.clone()).as_str())?;
        }
        batch.series.retain(|series| keeps(self.foreign_in(series)));
        if let Some(census) = &mut batch.census {
            // A guest that was given no node goes by its own name.
            if census.is_whole {
                check_own(caller, census.node.as_str())?;
            }
            census.node = self.node.clone();
            let since = Span::open_ended(census_times.iter().copied().fold(census.time, Instant::min), None);
            if let Some(tenants) = &mut census.tenants {
                tenants.retain(|tenant| keeps(self.foreign_during(&tenant.gpu, since)));
            }
            // A census ends the pods and the instances on its GPUs, and on those that it shows missing.
            let expected = if census.is_whole { self.book.missing_from(census) } else { Vec::new() };
            let is_foreign = |gpu: &GpuId| self.foreign_during(gpu, since).is_some();
            if census.gpus.iter().chain(&expected).any(is_foreign) {
                census.gpus.retain(|gpu| !is_foreign(gpu));
                census.is_whole = false;
            }
        }
        // So that no node can take the name of another's, which would then not be recorded.
        for caveat in &mut batch.caveats {
            caveat.id = format!("{}.{}", id_part(self.node.as_str()), id_part(caveat.id.as_str())).parse()?;
        }
        batch.caveats.extend(foreign.iter().take(CAVEATS_MAX).map(|gpu| self.caveat(gpu)));
        Ok(foreign)
    }
}
