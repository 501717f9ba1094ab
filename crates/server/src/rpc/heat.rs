//! The heat map: any number of GPUs in a few rows.

use gpuledger_api::fields::{optional, parsed, stamp, text_of};
use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::printed;
use gpuledger_core::reconcile::{Granularity, HeatCell, Seat};
use gpuledger_core::{GpuId, GpuTime, Invalid, NodeId, Period, Share, Span, Zone};
use gpuledger_ledger::Ledger;

use crate::failure::Answer;
use crate::paging::{as_of, snapshot};
use crate::reports::optional_contract;

const ROWS_MAX: usize = 64;
/// So that a band is whole nodes, in the usual fleet.
const NODE_GPU_COUNT: usize = 8;
const HOURS_MAX: usize = 1000;

fn row(offset: usize, seats: &[Seat], hours: &[Span], cells: &[HeatCell]) -> v1::HeatRow {
    let of_band = |part: fn(&HeatCell) -> GpuTime| {
        let capacity = |hour: &Span| GpuTime::new(seats.len() as i64 * Share::WHOLE.units(), hour.length());
        cells.iter().zip(hours).map(|(cell, hour)| part(cell).percent_of(capacity(hour))).collect()
    };
    let total = |part: fn(&HeatCell) -> GpuTime| printed(&cells.iter().map(part).sum::<GpuTime>().hours());
    let names = |seat: Option<&Seat>| {
        seat.map(|(node, gpu)| (text_of(node.as_ref()), gpu.to_string())).unwrap_or_default()
    };
    let ((first_node, first_gpu), (last_node, last_gpu)) = (names(seats.first()), names(seats.last()));
    v1::HeatRow {
        offset: offset as i64,
        gpu_count: seats.len() as i64,
        first_node,
        first_gpu,
        last_node,
        last_gpu,
        observed: of_band(|it| it.active + it.idle),
        unobserved: of_band(|it| it.unobserved),
        idle: of_band(|it| it.wholly_idle),
        down: of_band(|it| it.down),
        utilization: cells.iter().map(|it| it.active.percent_of(it.active + it.idle)).collect(),
        active_hours: total(|it| it.active),
        idle_hours: total(|it| it.idle),
        down_hours: total(|it| it.down),
        unobserved_hours: total(|it| it.unobserved),
    }
}

pub(crate) fn heat_map(ledger: &Ledger, request: v1::GetHeatMapRequest) -> Answer<v1::GetHeatMapResponse> {
    let snapshot = snapshot(ledger, request.as_of)?;
    let (contract, period): (_, Period) =
        (optional_contract(&snapshot, &request.contract)?, parsed("period", &request.period)?);
    let zone: Zone =
        optional("time_zone", &request.time_zone)?.or(contract.map(|it| it.zone.clone())).unwrap_or_default();
    let (node, gpu): (Option<NodeId>, Option<GpuId>) =
        (optional("node", &request.node)?, optional("gpu", &request.gpu)?);
    let count = |field: &str, given: i64| {
        usize::try_from(given).map_err(|_| Invalid::new("it is negative", "leave it out").at(field))
    };
    let (offset, gpu_count) = (count("offset", request.offset)?, count("gpu_count", request.gpu_count)?);
    let month = contract.map_or(period.span(&zone), |it| it.period_span(period));
    let hours = Granularity::Hour.buckets(
        Span::new(month.start, month.end.min(snapshot.time).max(month.start)),
        &zone,
        HOURS_MAX,
    );
    let reconciler = snapshot.reconciler();
    let heat = reconciler.heat(contract, &hours)?;
    let is_wanted =
        |seat: &Seat| (node.is_none() || seat.0 == node) && gpu.as_ref().is_none_or(|gpu| seat.1 == *gpu);
    let seats = heat.seats()?.into_iter().filter(is_wanted).skip(offset);
    let seats: Vec<Seat> = seats.take(if gpu_count == 0 { usize::MAX } else { gpu_count }).collect();
    let band = if seats.len() <= ROWS_MAX {
        1
    } else {
        seats.len().div_ceil(ROWS_MAX).next_multiple_of(NODE_GPU_COUNT)
    };
    let mut rows = Vec::new();
    for (index, seats) in seats.chunks(band).enumerate() {
        rows.push(row(offset + index * band, seats, &hours, &heat.cells(seats)?));
    }
    let is_whole = node.is_none() && gpu.is_none() && (offset, gpu_count) == (0, 0);
    let reservations = is_whole.then(|| heat.reservations()).transpose()?;
    let reservations = reservations.filter(|all| all.iter().any(|(_, reserved)| *reserved > GpuTime::ZERO));
    Ok(v1::GetHeatMapResponse {
        hour_start_times: hours.iter().filter_map(|hour| stamp(hour.start)).collect(),
        time_zone: zone.to_string(),
        rows,
        unallocated: reservations
            .into_iter()
            .flatten()
            .map(|(unused, reserved)| unused.percent_of(reserved))
            .collect(),
        as_of: as_of(&snapshot),
    })
}
