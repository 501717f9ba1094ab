//! The heat map: what a contract's GPUs, or the fleet's, did in each hour of a period.

use std::collections::BTreeSet;

use gpuledger_api::fields::{optional, parsed, stamp, text_of};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::Target;
use gpuledger_core::reconcile::audit::printed;
use gpuledger_core::reconcile::{Granularity, Heat, HeatBand, Seat};
use gpuledger_core::{ContractId, GpuId, GpuTime, Invalid, NodeId, Span, Zone};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::access::{Caller, READERS, check_contract};
use crate::failure::{Answer, Failure};
use crate::lookup::{as_of, optional_contract, read_period, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

const HOURS_MAX: usize = 1000;
const HOLDERS_MAX: usize = 100;

impl Rpc for v1::GetHeatMapRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        if caller.contracts().is_some() && self.contract.is_empty() {
            return Err(Failure::Denied("a customer may not see the fleet; name a contract".to_owned()));
        }
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::GetHeatMapRequest {
    type Response = v1::GetHeatMapResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let snapshot = snapshot(ledger, self.as_of)?;
        let contract = optional_contract(&snapshot, &self.contract)?;
        let period = read_period("period", &self.period)?;
        let zone: Zone = optional("time_zone", &self.time_zone)?
            .or(contract.map(|contract| contract.zone.clone()))
            .unwrap_or_default();
        let only_node: Option<NodeId> = optional("node", &self.node)?;
        let mut only_gpus: BTreeSet<GpuId> =
            self.gpus.iter().map(|gpu| parsed("gpus", gpu)).collect::<Result<_, _>>()?;
        only_gpus.extend(optional::<GpuId>("gpu", &self.gpu)?);
        let offset = read_count("offset", self.offset)?;
        let gpu_count = read_count("gpu_count", self.gpu_count)?;

        let month = contract.map_or(period.span(&zone), |contract| contract.period_span(period));
        let so_far = Span::new(month.start, month.end.min(snapshot.time).max(month.start));
        let hours = Granularity::Hour.buckets(so_far, &zone, HOURS_MAX);
        let reconciler = snapshot.reconciler();
        let heat = reconciler.heat(contract, &hours)?;

        let is_wanted = |(node, gpu): &Seat| {
            (only_node.is_none() || *node == only_node) && (only_gpus.is_empty() || only_gpus.contains(gpu))
        };
        let seats = heat.seats()?.into_iter().filter(is_wanted).skip(offset);
        let seats: Vec<Seat> = seats.take(if gpu_count == 0 { usize::MAX } else { gpu_count }).collect();
        let rows = heat.bands(&seats)?.iter().map(|band| row_message(band, offset)).collect();

        // Reserved time with no allocation is on no GPU, so only the whole map shows it.
        let is_whole = only_node.is_none() && only_gpus.is_empty() && offset == 0 && gpu_count == 0;
        let reservations = if is_whole { reserved_hours(&heat)? } else { Vec::new() };
        let is_of_hardware = contract.is_none() && (only_node.is_some() || only_gpus.len() == 1);
        let holders = if is_of_hardware { holders_of(&snapshot, &seats, so_far)? } else { Vec::new() };
        Ok(v1::GetHeatMapResponse {
            hour_start_times: hours.iter().filter_map(|hour| stamp(hour.start)).collect(),
            time_zone: zone.to_string(),
            rows,
            unallocated: reservations
                .into_iter()
                .map(|(unused, reserved)| unused.percent_of(reserved))
                .collect(),
            as_of: as_of(&snapshot),
            holders,
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

fn holders_of(snapshot: &Snapshot, seats: &[Seat], span: Span) -> Answer<Vec<v1::Holder>> {
    let reconciler = snapshot.reconciler();
    let mut ids = BTreeSet::new();
    for (_, gpu) in seats {
        ids.extend(reconciler.holders_of(&Target::Gpu(gpu.clone()), span)?);
    }
    let holder = |id: ContractId| {
        let customer = snapshot.book.last_terms(&id).map(|contract| contract.customer.clone());
        v1::Holder { contract: id.to_string(), customer: customer.unwrap_or_default() }
    };
    Ok(ids.into_iter().take(HOLDERS_MAX).map(holder).collect())
}

fn read_count(field: &str, given: i64) -> Result<usize, Invalid> {
    usize::try_from(given).map_err(|_| Invalid::new("it is negative", "leave it out").at(field))
}

/// For each hour, the reserved time with no allocation and all the reserved time. Empty if none is reserved.
fn reserved_hours(heat: &Heat) -> Answer<Vec<(GpuTime, GpuTime)>> {
    let hours = heat.reservations()?;
    let is_any_reserved = hours.iter().any(|(_, reserved)| *reserved > GpuTime::ZERO);
    Ok(if is_any_reserved { hours } else { Vec::new() })
}

/// One row of the map. The request's offset skipped `skipped_count` GPUs before the first row.
fn row_message(band: &HeatBand, skipped_count: usize) -> v1::HeatRow {
    let names = |seat: Option<&Seat>| {
        seat.map(|(node, gpu)| (text_of(node.as_ref()), gpu.to_string())).unwrap_or_default()
    };
    let (first_node, first_gpu) = names(band.seats.first());
    let (last_node, last_gpu) = names(band.seats.last());
    v1::HeatRow {
        offset: (skipped_count + band.offset) as i64,
        gpu_count: band.seats.len() as i64,
        first_node,
        first_gpu,
        last_node,
        last_gpu,
        observed: band.percents(|cell| cell.active + cell.idle),
        unobserved: band.percents(|cell| cell.unobserved),
        idle: band.percents(|cell| cell.wholly_idle),
        down: band.percents(|cell| cell.down),
        utilization: band.utilizations(),
        active_hours: printed(&band.total(|cell| cell.active).hours()),
        idle_hours: printed(&band.total(|cell| cell.idle).hours()),
        down_hours: printed(&band.total(|cell| cell.down).hours()),
        unobserved_hours: printed(&band.total(|cell| cell.unobserved).hours()),
    }
}
