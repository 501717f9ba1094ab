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
    /// One for each reservation of the model, in the contract's order.
    pub(crate) tranches: Vec<Tranche<'a>>,
    /// What was reserved and delivered, over all the tranches.
    pub(crate) reserved: Steps,
    /// What was reserved and not delivered, over all the tranches.
    pub(crate) undelivered: Steps,
    /// What `use` allocations held. Spot and spare allocations are not in it.
    pub(crate) allocated: Steps,
    pub(crate) spot: Steps,
    pub(crate) spare: Steps,
    /// The rounding time that is billed, in order of moment.
    pub(crate) roundings: Vec<Rounding<'a>>,
}

/// The levels of each model that the contract reserved or held.
pub(super) fn levels_by_model<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    gpu_holdings: &BTreeMap<GpuId, Vec<Holding>>,
    mut roundings: Vec<Rounding<'a>>,
) -> BTreeMap<Model, Levels<'a>> {
    // A model that is reserved has levels even if it was never held.
    let mut held: BTreeMap<&Model, Vec<&Holding>> =
        contract.reservations.iter().map(|reservation| (&reservation.model, Vec::new())).collect();
    for holding in gpu_holdings.values().flatten() {
        held.entry(&holding.model).or_default().push(holding);
    }
    roundings.sort_by_key(|rounding| rounding.moment);

    let levels_of_model = |(model, holdings): (&Model, Vec<&Holding>)| {
        let allocated = level_of_kind(&holdings, AllocationKind::Use);
        let tranches = tranches(context.book, contract, model, &allocated);
        let reserved = add_up(tranches.iter().map(|tranche| &tranche.delivered));
        let undelivered = add_up(tranches.iter().map(|tranche| &tranche.undelivered));

        // No rounding time is billed while the model has a reservation in force, delivered or not.
        let is_unreserved = |moment: Instant| reserved.at(moment) + undelivered.at(moment) == 0;
        let roundings = roundings
            .iter()
            .filter(|rounding| billed_model(gpu_holdings, rounding) == Some(model))
            .filter(|rounding| is_unreserved(rounding.moment))
            .cloned()
            .collect();

        let spot = level_of_kind(&holdings, AllocationKind::Spot);
        let spare = level_of_kind(&holdings, AllocationKind::Spare);
        (model.clone(), Levels { tranches, reserved, undelivered, allocated, spot, spare, roundings })
    };
    held.into_iter().map(levels_of_model).collect()
}

fn level_of_kind(holdings: &[&Holding], kind: AllocationKind) -> Steps {
    let of_kind = holdings.iter().filter(|holding| holding.kind == kind);
    of_kind.map(|holding| (holding.span, holding.share_units)).collect()
}

fn add_up<'s>(levels: impl Iterator<Item = &'s Steps>) -> Steps {
    levels.flat_map(|level| level.pieces(Span::ALWAYS)).collect()
}

/// The model that the rounding's GPU is billed as at the rounding's moment.
fn billed_model<'h>(
    gpu_holdings: &'h BTreeMap<GpuId, Vec<Holding>>,
    rounding: &Rounding,
) -> Option<&'h Model> {
    let holdings = gpu_holdings.get(&rounding.stay.gpu)?;
    let index = holdings.partition_point(|holding| holding.span.end <= rounding.moment);
    Some(&holdings.get(index)?.model)
}
