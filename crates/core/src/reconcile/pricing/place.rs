//! One model's use at one place in one period. A place is a site that has a reservation or a price of its own, or
//! else everywhere that has none. Most contracts have only that last place.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::netting::{Demand, Netter, Overage};
use super::prices::{Tariff, tariffs};
use super::tiers::{Band, bands};
use crate::facts::{AllocationKind, PriceKind};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holding, Holdings, Levels, Rounding, add_up, level_of_kind};
use crate::values::exact::Exact;
use crate::values::{GpuTime, Model, Site, Span, Steps};

/// Methods that end in `_in` take a span within the billed part of the period.
pub(crate) struct Place<'a> {
    /// `None` for everywhere else.
    pub(crate) site: Option<Site>,
    /// The prices in force there, in order of time.
    pub(crate) tariffs: Vec<Tariff>,
    /// The on-demand prices, cut at their tiers.
    pub(crate) bands: Vec<Band>,
    pub(crate) overage: Overage,
    /// The reservations that name the site. For everywhere else it is those that name none, which any place fills.
    pub(crate) reserved: Cow<'a, Steps>,
    pub(crate) allocated: Cow<'a, Steps>,
    pub(crate) spot: Cow<'a, Steps>,
    pub(crate) spare: Cow<'a, Steps>,
    roundings: Vec<&'a Rounding<'a>>,
}

impl<'a> Place<'a> {
    pub(crate) fn roundings_in(&self, span: Span) -> &[&'a Rounding<'a>] {
        let first = self.roundings.partition_point(|rounding| rounding.moment < span.start);
        let end = self.roundings.partition_point(|rounding| rounding.moment < span.end);
        &self.roundings[first..end]
    }

    pub(crate) fn rounding_in(&self, span: Span) -> Exact {
        self.roundings_in(span).iter().map(|rounding| rounding.time).sum::<GpuTime>().hours()
    }

    /// The hours that are billed at the on-demand rate: overage other than spot, and rounding time.
    pub(crate) fn on_demand_in(&self, span: Span) -> Exact {
        self.overage.hours_in(span) + self.rounding_in(span)
    }

    pub(crate) fn spot_in(&self, span: Span) -> Exact {
        self.spot.time_in(span).hours()
    }

    pub(super) fn on_demand_value_in(&self, span: Span) -> Exact {
        self.bands.iter().map(|band| band.value_in(span, |part| self.on_demand_in(part))).sum()
    }

    /// Adds up `value` over each tariff's part of `span`.
    pub(super) fn by_tariff(&self, span: Span, value: impl Fn(&Tariff, Span) -> Exact) -> Exact {
        self.tariffs.iter().filter_map(|tariff| Some(value(tariff, tariff.span.overlap(span)?))).sum()
    }

    /// The model's name, with the site if there is one.
    pub(crate) fn describe(&self, model: &Model) -> String {
        self.site.as_ref().map_or(model.to_string(), |site| format!("{model} at {site}"))
    }

    fn everywhere(levels: &'a Levels<'a>) -> Self {
        Self {
            site: None,
            tariffs: Vec::new(),
            bands: Vec::new(),
            overage: Overage::default(),
            reserved: Cow::Borrowed(&levels.reserved),
            allocated: Cow::Borrowed(&levels.allocated),
            spot: Cow::Borrowed(&levels.spot),
            spare: Cow::Borrowed(&levels.spare),
            roundings: levels.roundings.iter().collect(),
        }
    }

    /// The part of `levels` that is at `site`, which is one of `sites` or else everywhere but those.
    fn at(site: Option<&Site>, sites: &BTreeSet<&Site>, levels: &'a Levels<'a>, held: &[&Holding]) -> Self {
        let is_there = |name: &str| sites.iter().copied().find(|site| site.as_str() == name.trim()) == site;
        let there: Vec<&Holding> =
            held.iter().copied().filter(|holding| is_there(&holding.stay.site)).collect();
        let tranches = levels.tranches.iter().filter(|tranche| tranche.site() == site);
        Self {
            site: site.cloned(),
            reserved: Cow::Owned(add_up(tranches.map(|tranche| &tranche.delivered))),
            allocated: Cow::Owned(level_of_kind(&there, AllocationKind::Use)),
            spot: Cow::Owned(level_of_kind(&there, AllocationKind::Spot)),
            spare: Cow::Owned(level_of_kind(&there, AllocationKind::Spare)),
            roundings: levels.roundings.iter().filter(|rounding| is_there(&rounding.stay.site)).collect(),
            ..Self::everywhere(levels)
        }
    }
}

/// The places of `model` in the billed part of a period: the sites in order, and then everywhere else.
pub(super) fn places<'a>(
    context: &Context,
    holdings: &Holdings,
    (model, levels): (&Model, &'a Levels<'a>),
    netter: Netter,
) -> Vec<Place<'a>> {
    let book = context.book;
    let contract = holdings.contract;
    let window = netter.billed;
    let listed =
        book.list_prices(model).map(|(_, price)| price).filter(|price| price.currency == contract.currency);
    let agreed = contract.prices.iter().filter(|price| price.model == *model);
    let dated_sites = listed
        .map(|price| (price.start, &price.site, price.kind))
        .chain(agreed.map(|price| (price.start, &price.site, price.kind)));
    let priced_sites: BTreeSet<(&Site, PriceKind)> = dated_sites
        .filter(|(start, ..)| *start < Some(window.end))
        .filter_map(|(_, site, kind)| Some((site.as_ref()?, kind)))
        .collect();
    let reserving =
        levels.tranches.iter().filter(|tranche| contract.span_of(tranche.reservation).overlaps(window));
    let reserved_sites: BTreeSet<&Site> = reserving.filter_map(|tranche| tranche.site()).collect();

    let mut places = vec![Place::everywhere(levels)];
    if !priced_sites.is_empty() || !reserved_sites.is_empty() {
        let all_held = holdings.by_gpu.values().flatten();
        let held = Vec::from_iter(
            all_held.filter(|holding| holding.model == *model && holding.span.overlaps(window)),
        );
        // A site's price has no bearing on the bill unless the contract held something there that it could price.
        let bears = |(site, kind): &(&Site, PriceKind)| {
            let mut there = held.iter().filter(|holding| holding.stay.is_at(site));
            there.any(|holding| *kind == PriceKind::OnDemand || holding.kind == AllocationKind::Spot)
        };
        let mut sites: BTreeSet<&Site> =
            priced_sites.into_iter().filter(bears).map(|(site, _)| site).collect();
        sites.extend(reserved_sites);
        let each = sites.iter().copied().map(Some).chain([None]);
        places = each.map(|site| Place::at(site, &sites, levels, &held)).collect();
    }

    for (index, overage) in overages(&places, netter).into_iter().enumerate() {
        let place = &mut places[index];
        place.overage = overage;
        place.tariffs =
            tariffs(book, Some(contract), contract.currency, (model, place.site.as_ref()), window);
        // A forecast would otherwise tell its customer of a list price that is still to come.
        for tariff in place.tariffs.iter_mut().filter(|tariff| tariff.span.end > context.now) {
            let at_present = Span::moment_before(context.now);
            let listed = tariffs(book, None, contract.currency, (model, place.site.as_ref()), at_present);
            tariff.list = listed.into_iter().next().and_then(|present| present.list);
        }
    }
    // Tiers count the model's on-demand hours at all places.
    let on_demand_in = |span: Span| places.iter().map(|place| place.on_demand_in(span)).sum();
    let all_bands = Vec::from_iter(places.iter().map(|place| bands(&place.tariffs, window, &on_demand_in)));
    places.into_iter().zip(all_bands).map(|(place, bands)| Place { bands, ..place }).collect()
}

fn overages(places: &[Place], netter: Netter) -> Vec<Overage> {
    let Some((elsewhere, sites)) = places.split_last() else { return Vec::new() };
    if sites.is_empty() {
        return vec![
            netter.alone(&Demand { allocated: &elsewhere.allocated, reserved: &elsewhere.reserved }),
        ];
    }

    let shared = elsewhere.reserved.as_ref();
    let nothing = Steps::default();
    let own = sites.iter().map(|place| place.reserved.as_ref()).chain([&nothing]);
    let demands: Vec<Demand> = places
        .iter()
        .zip(own)
        .map(|(place, reserved)| Demand { allocated: &place.allocated, reserved })
        .collect();
    let has_time = |level: &Steps| level.time_in(netter.billed) > GpuTime::ZERO;
    if has_time(shared) && demands.iter().filter(|demand| has_time(demand.allocated)).count() > 1 {
        return netter.sharing(&demands, shared);
    }
    // With all use at one place, the shared reservations are as good as its own.
    let alone = |demand: &Demand| {
        let reserved = add_up([demand.reserved, shared].into_iter());
        netter.alone(&Demand { allocated: demand.allocated, reserved: &reserved })
    };
    demands.iter().map(alone).collect()
}
