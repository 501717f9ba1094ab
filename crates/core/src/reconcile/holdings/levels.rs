//! How much of each model a contract reserved and held at each instant.

use std::collections::BTreeMap;

use super::holding::Holding;
use super::rounding::Rounding;
use super::sites::{AtSite, Room, SiteLevels};
use super::tranches::{Tranche, tranches};
use crate::facts::{AllocationKind, Contract};
use crate::reconcile::context::Context;
use crate::values::{GpuId, Instant, Model, Site, Span, Steps, cut};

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
    pub(crate) sites: SiteLevels<'a>,
}

impl<'a> Levels<'a> {
    /// What is reserved, delivered and not filled at one instant.
    pub(crate) fn room_at(&self, at: Instant) -> Room<'a> {
        self.sites.room_at(at, &self.reserved, &self.allocated)
    }

    /// The instants inside `span` at which the room can change.
    pub(crate) fn room_edges(&self, span: Span) -> impl Iterator<Item = Instant> {
        self.reserved.edges(span).chain(self.allocated.edges(span)).chain(self.sites.edges(span))
    }

    /// The stretches of `span` in which some reservation is not filled.
    pub(crate) fn unfilled(&self, span: Span) -> impl Iterator<Item = Span> {
        cut(span, self.room_edges(span)).into_iter().filter(|piece| !self.room_at(piece.start).is_empty())
    }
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

    let of_model = |(model, holdings): (&Model, Vec<&Holding>)| {
        let own = roundings.iter().filter(|rounding| billed_model(gpu_holdings, rounding) == Some(model));
        (model.clone(), levels_of_model(context, contract, model, &holdings, own))
    };
    held.into_iter().map(of_model).collect()
}

fn levels_of_model<'a: 'r, 'r>(
    context: &Context<'a>,
    contract: &'a Contract,
    model: &Model,
    holdings: &[&Holding],
    roundings: impl Iterator<Item = &'r Rounding<'a>>,
) -> Levels<'a> {
    let allocated = level_of_kind(holdings, AllocationKind::Use);
    let mut allocated_by_site: BTreeMap<&Site, Steps> = BTreeMap::new();
    let reservations = contract.reservations.iter().filter(|reservation| reservation.model == *model);
    for site in reservations.filter_map(|reservation| reservation.site.as_ref()) {
        allocated_by_site.entry(site).or_insert_with(|| {
            let there: Vec<&Holding> =
                holdings.iter().copied().filter(|holding| holding.stay.is_at(site)).collect();
            level_of_kind(&there, AllocationKind::Use)
        });
    }

    let tranches = tranches(context.book, contract, model, &allocated, &allocated_by_site);
    let reserved = add_up(tranches.iter().map(|tranche| &tranche.delivered));
    let undelivered = add_up(tranches.iter().map(|tranche| &tranche.undelivered));
    let mut sites = SiteLevels::default();
    for (site, allocated) in allocated_by_site {
        let there = tranches.iter().filter(|tranche| tranche.site() == Some(site));
        sites.0.insert(site, AtSite { reserved: add_up(there.map(|tranche| &tranche.delivered)), allocated });
    }

    // No rounding time is billed while a reservation that the GPU could fill is in force, delivered or not.
    let is_unreserved = |rounding: &&Rounding| {
        let moment = rounding.moment;
        let is_in_force =
            |tranche: &Tranche| tranche.delivered.at(moment) + tranche.undelivered.at(moment) > 0;
        let could_be_filled =
            |tranche: &&Tranche| tranche.site().is_none_or(|site| rounding.stay.is_at(site));
        reserved.at(moment) + undelivered.at(moment) == 0
            || !tranches.iter().filter(could_be_filled).any(is_in_force)
    };
    let roundings = roundings.filter(is_unreserved).cloned().collect();

    let spot = level_of_kind(holdings, AllocationKind::Spot);
    let spare = level_of_kind(holdings, AllocationKind::Spare);
    Levels { tranches, reserved, undelivered, allocated, spot, spare, roundings, sites }
}

pub(crate) fn level_of_kind(holdings: &[&Holding], kind: AllocationKind) -> Steps {
    let of_kind = holdings.iter().filter(|holding| holding.kind == kind);
    of_kind.map(|holding| (holding.span, holding.share_units)).collect()
}

pub(crate) fn add_up<'s>(levels: impl Iterator<Item = &'s Steps>) -> Steps {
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
