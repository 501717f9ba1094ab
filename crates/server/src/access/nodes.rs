//! Holds a collector to its own node.

use std::collections::BTreeSet;

use gpuledger_core::accounts::id_part;
use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{
    Batch, Book, Census, DAY, GpuId, Instant, Millis, NodeId, Series, Span, SpanSet, quote,
};

use super::caller::Caller;
use crate::failure::{Answer, Failure};

/// An inventory is seldom right to the minute about when a GPU moved.
const MOVE_SLACK: Millis = DAY;
/// The most caveats about other nodes' GPUs that one batch adds.
const CAVEATS_MAX: usize = 100;

/// Refuses a collector that reports for a node other than its token's.
pub(crate) fn check_own(caller: &Caller, node: &str) -> Answer<()> {
    match caller.node() {
        Some(own) if own != node => Err(Failure::Denied(format!(
            "this token is for the node {own}, not {}; give --node {own}, or use that node's token",
            quote(node)
        ))),
        _ => Ok(()),
    }
}

/// The time that a report makes a claim about.
#[derive(Clone, Copy)]
enum Reach {
    /// The report is about this span alone.
    Span(Span),
    /// The report holds from then on, as a fault, a pod or a partition does.
    Since(Instant),
}

/// The GPUs that one node may report.
pub(crate) struct Territory<'a> {
    book: &'a Book,
    node: NodeId,
    now: Instant,
}

impl<'a> Territory<'a> {
    /// The territory of the caller's node, or `None` for a caller that may report any GPU.
    pub(crate) fn of(caller: &Caller, book: &'a Book, now: Instant) -> Answer<Option<Self>> {
        let Some(node) = caller.node() else { return Ok(None) };
        Ok(Some(Self { book, node: node.parse()?, now }))
    }

    /// Whether `gpu` is this node's to report at all the times of `reaches`.
    ///
    /// The inventory decides. Without it, a GPU is with the node that first reported it. The time
    /// before, between and after a GPU's stays is that of the nodes on either side.
    fn holds(&self, gpu: &GpuId, reaches: impl IntoIterator<Item = Reach>) -> bool {
        let mut stays: Vec<(Span, &NodeId)> =
            self.book.inventory_rows(gpu).map(|row| (row.service, &row.node)).collect();
        if stays.is_empty() {
            for registration in self.book.registrations(gpu) {
                if let Some(node) = &registration.node {
                    stays.push((Span::new(registration.start, registration.end), node));
                }
            }
        }
        if stays.iter().all(|(_, node)| **node == self.node) {
            return true;
        }

        stays.sort();
        let own_stay_with_gaps = |index: usize| {
            let (stay, node) = stays[index];
            if *node != self.node {
                return None;
            }
            let previous = stays[..index].last();
            let start = previous.map_or(Instant::EPOCH, |(previous, _)| previous.end.min(stay.start));
            let end = stays.get(index + 1).map(|(next, _)| next.start);
            Some(Span::open_ended(start, end))
        };
        let own: SpanSet = (0..stays.len()).filter_map(own_stay_with_gaps).collect();
        let with_slack: SpanSet =
            own.iter().map(|span| Span::new(span.start + -MOVE_SLACK, span.end + MOVE_SLACK)).collect();

        let is_own = |reach: Reach| match reach {
            Reach::Span(span) => with_slack.encloses(span),
            Reach::Since(time) => own.encloses(Span::new(time.min(self.now), self.now + 1)),
        };
        own.hull().is_some() && reaches.into_iter().all(is_own)
    }

    /// The first GPU that is on another node: `device` itself or, for an instance, a GPU that it has been in.
    fn foreign(&self, device: &GpuId, reaches: impl Iterator<Item = Reach> + Clone) -> Option<GpuId> {
        let parents = self.book.lives_of(device).into_iter().map(|life| &life.partition.gpu);
        [device].into_iter().chain(parents).find(|gpu| !self.holds(gpu, reaches.clone())).cloned()
    }

    /// A GPU of another node that `series` reports on, if there is one.
    pub(crate) fn foreign_in(&self, series: &Series) -> Option<GpuId> {
        let moment = |time: Instant| Reach::Span(Span::new(time, time + 1));
        let health = series.device.health.iter().map(|report| {
            if report.fault.is_some() { Reach::Since(report.time) } else { moment(report.time) }
        });
        let is_new_partition = series.device.partition.is_some() && self.book.news_of(series).is_some();
        let samples = series.samples.iter().map(|sample| Reach::Span(sample.span));
        let reaches = samples
            .chain(health)
            .chain(series.device.found.map(moment))
            .chain(is_new_partition.then_some(Reach::Since(self.now)));

        let stated_parent = series.device.partition.as_ref().map(|partition| &partition.gpu);
        let foreign_parent = stated_parent.filter(|gpu| !self.holds(gpu, reaches.clone())).cloned();
        self.foreign(&series.gpu, reaches).or(foreign_parent)
    }

    /// The GPU of another node, if any, that a pod or a fault on `device` during `span` would be on.
    pub(crate) fn foreign_during(&self, device: &GpuId, span: Span) -> Option<GpuId> {
        let reach = if span.end.bounded().is_some() { Reach::Span(span) } else { Reach::Since(span.start) };
        self.foreign(device, [reach].into_iter())
    }

    /// The caveat that records that this node's reports of `gpu` were set aside.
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

    /// Takes what `batch` says of other nodes' GPUs out of it, and adds a caveat for each.
    /// Returns those GPUs.
    pub(crate) fn set_aside(
        &self,
        batch: &mut Batch,
        census_times: &[Instant],
        caller: &Caller,
    ) -> Answer<BTreeSet<GpuId>> {
        let mut foreign = BTreeSet::new();
        for series in &mut batch.series {
            let node = series.node.get_or_insert_with(|| self.node.clone());
            check_own(caller, node.as_str())?;
        }
        batch.series.retain(|series| keep_unless_foreign(self.foreign_in(series), &mut foreign));

        if let Some(census) = &mut batch.census {
            // Only a whole census must name the token's node: a guest that was given none goes
            // by its own name.
            if census.is_whole {
                check_own(caller, census.node.as_str())?;
            }
            self.confine_census(census, census_times, &mut foreign);
        }

        // The node's name goes first, so that no node can take the id of another's caveat and keep it from
        // being recorded.
        for caveat in &mut batch.caveats {
            caveat.id = format!("{}.{}", id_part(self.node.as_str()), id_part(caveat.id.as_str())).parse()?;
        }
        batch.caveats.extend(foreign.iter().take(CAVEATS_MAX).map(|gpu| self.caveat(gpu)));
        Ok(foreign)
    }

    /// Makes `census` this node's, and takes other nodes' GPUs and their pods out of it. The GPUs whose pods
    /// were taken out are added to `foreign`.
    fn confine_census(&self, census: &mut Census, census_times: &[Instant], foreign: &mut BTreeSet<GpuId>) {
        census.node = self.node.clone();
        let first_time = census_times.iter().copied().fold(census.time, Instant::min);
        let since = Span::open_ended(first_time, None);
        if let Some(tenants) = &mut census.tenants {
            tenants.retain(|tenant| keep_unless_foreign(self.foreign_during(&tenant.gpu, since), foreign));
        }

        // A census ends the pods and the instances on its GPUs, and on those that it shows missing.
        let missing = if census.is_whole { self.book.missing_from(census) } else { Vec::new() };
        let is_foreign = |gpu: &GpuId| self.foreign_during(gpu, since).is_some();
        if census.gpus.iter().chain(&missing).any(is_foreign) {
            census.gpus.retain(|gpu| !is_foreign(gpu));
            census.is_whole = false;
        }
    }
}

/// Returns whether to keep a report. If another node's GPU was `found` in it, that GPU is added to `foreign`.
fn keep_unless_foreign(found: Option<GpuId>, foreign: &mut BTreeSet<GpuId>) -> bool {
    let Some(gpu) = found else { return true };
    foreign.insert(gpu);
    false
}
