//! Holds a collector to its own node.

use gpuledger_core::{Batch, Book, DAY, GpuId, Instant, Millis, NodeId, quote};

use crate::access::Caller;
use crate::failure::{Answer, Failure};

/// An inventory is seldom right to the minute about when a GPU moved.
const MOVE_SLACK: Millis = DAY;

pub(super) fn check_own(caller: &Caller, node: &str) -> Answer<()> {
    match caller.node() {
        Some(own) if own != node => Err(Failure::Denied(format!(
            "this token is for the node {own}, not {}; give --node {own}, or use that node's token",
            quote(node)
        ))),
        _ => Ok(()),
    }
}

/// Also records who sent the batch.
pub(crate) fn admit(batch: &mut Batch, census_times: &[Instant], book: &Book, caller: &Caller) -> Answer<()> {
    batch.actor = caller.name().map(Into::into);
    let Some(own) = caller.node() else { return Ok(()) };
    let own: NodeId = own.parse()?;
    batch.census.as_ref().map(|census| check_own(caller, census.node.as_str())).transpose()?;
    // A tenancy becomes a charge, so it too is only for the node's own GPUs.
    if let Some(census) = batch.census.as_ref().filter(|census| census.tenants.is_some())
        && let Some(gpu) = census
            .gpus
            .iter()
            .find(|gpu| is_elsewhere(book, gpu, &own, census_times.iter().copied().chain([census.time])))
    {
        return Err(foreign(gpu, &own));
    }
    for series in &mut batch.series {
        check_own(caller, series.node.get_or_insert_with(|| own.clone()).as_str())?;
        let parents = book.lives_of(&series.gpu).into_iter().map(|life| &life.partition.gpu);
        let stated_parent = series.device.partition.as_ref().map(|it| &it.gpu);
        let mut gpus = [&series.gpu].into_iter().chain(parents).chain(stated_parent);
        let reports = series.device.health.iter().map(|report| report.time).chain(series.device.found);
        let times = series.samples.iter().map(|sample| sample.span.start).chain(reports);
        if let Some(gpu) = gpus.find(|gpu| is_elsewhere(book, gpu, &own, times.clone())) {
            return Err(foreign(gpu, &own));
        }
    }
    Ok(())
}

fn foreign(gpu: &GpuId, own: &NodeId) -> Failure {
    Failure::Denied(format!(
        "this token is for the node {own}, and the ledger has {gpu} on another; if it has moved, say so in the inventory"
    ))
}

/// The inventory decides. Without it, a GPU is with the node that first reported it.
fn is_elsewhere(book: &Book, gpu: &GpuId, own: &NodeId, times: impl IntoIterator<Item = Instant>) -> bool {
    if book.inventory_rows(gpu).next().is_none() {
        let nodes: Vec<&NodeId> = book.registrations(gpu).filter_map(|it| it.node.as_ref()).collect();
        return !nodes.is_empty() && !nodes.contains(&own);
    }
    let (here, away): (Vec<_>, Vec<_>) = book.inventory_rows(gpu).partition(|row| row.node == *own);
    let is_foreign = |time| {
        away.iter().any(|row| row.service.contains(time))
            && !here
                .iter()
                .any(|row| row.service.start - time <= MOVE_SLACK && time - row.service.end <= MOVE_SLACK)
    };
    times.into_iter().any(is_foreign)
}
