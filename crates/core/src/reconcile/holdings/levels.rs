//! How much of each model a contract reserved and held at each instant.

use std::collections::BTreeMap;

use super::holding::Holding;
use super::rounding::Rounding;
use super::tranches::{Tranche, tranches};
use crate::facts::{AllocationKind, Contract};
use crate::reconcile::context::Context;
use crate::values::{GpuId, Instant, Model, Span, Steps};

/// One model's share units over time.
#[derive(Debug)]
pub(crate) struct Levels<'a> {
    pub(crate) tranches: Vec<Tranche<'a>>,
    /// What the tranches delivered.
    pub(crate) reserved: Steps,
    pub(crate) undelivered: Steps,
    /// By `use` rows.
    pub(crate) allocated: Steps,
    pub(crate) spot: Steps,
    pub(crate) spare: Steps,
    /// In order of moment.
    pub(crate) roundings: Vec<Rounding<'a>>,
}

pub(super) fn levels_by_model<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    gpu_holdings: &BTreeMap<GpuId, Vec<Holding>>,
    mut roundings: Vec<Rounding<'a>>,
) -> BTreeMap<Model, Levels<'a>> {
    let mut held: BTreeMap<&Model, Vec<&Holding>> =
        contract.reservations.iter().map(|reservation| (&reservation.model, Vec::new())).collect();
    for holding in gpu_holdings.values().flatten() {
        held.entry(&holding.model).or_default().push(holding);
    }
    roundings.sort_by_key(|rounding| rounding.moment);
    let billed_as = |rounding: &Rounding| {
        let of_gpu = gpu_holdings.get(&rounding.stay.gpu)?;
        Some(&of_gpu.get(of_gpu.partition_point(|it| it.span.end <= rounding.moment))?.model)
    };
    let of_model = |(model, held): (&Model, Vec<&Holding>)| {
        let steps = |kind: AllocationKind| -> Steps {
            held.iter().filter(|it| it.kind == kind).map(|it| (it.span, it.share_units)).collect()
        };
        let allocated = steps(AllocationKind::Use);
        let tranches = tranches(context.book, contract, model, &allocated);
        let sum = |part: for<'t> fn(&'t Tranche) -> &'t Steps| -> Steps {
            tranches.iter().flat_map(|tranche| part(tranche).pieces(Span::ALWAYS)).collect()
        };
        let (reserved, undelivered) = (sum(|it| &it.delivered), sum(|it| &it.undelivered));
        let is_unreserved = |moment: Instant| reserved.at(moment) + undelivered.at(moment) == 0;
        let roundings = (roundings.iter())
            .filter(|rounding| billed_as(rounding) == Some(model) && is_unreserved(rounding.moment))
            .cloned()
            .collect();
        let (spot, spare) = (steps(AllocationKind::Spot), steps(AllocationKind::Spare));
        (model.clone(), Levels { tranches, reserved, undelivered, allocated, spot, spare, roundings })
    };
    held.into_iter().map(of_model).collect()
}
