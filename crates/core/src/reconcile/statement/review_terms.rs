//! The findings about prices, sites and swaps.

use std::collections::BTreeSet;

use num_traits::Signed;

use crate::facts::{AllocationKind, FactName, Kind, Price, PriceKind};
use crate::reconcile::bill::{Bill, LineKind};
use crate::reconcile::context::Context;
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::Holdings;
use crate::values::Model;

/// Notes the hours and the items that have no price.
pub(super) fn review_prices(bill: &Bill, findings: &mut Findings) {
    for charges in &bill.charges {
        for place in &charges.places {
            for tariff in &place.tariffs {
                let on_demand = place.on_demand_in(tariff.span);
                if tariff.on_demand.is_none() && on_demand.is_positive() {
                    findings.note(FindingKind::UnpricedUse, charges.model).hours(on_demand);
                }

                if tariff.spot.is_none() {
                    let spot = place.spot_in(tariff.span);
                    if spot.is_positive() {
                        findings
                            .note(FindingKind::UnpricedUse, format!("{} spot", charges.model))
                            .hours(spot);
                    }
                }

                let spare = charges.hours(&place.spare, tariff.span);
                if tariff.list.is_none() && spare.is_positive() {
                    findings.note(FindingKind::NoListPrice, charges.model).hours(spare);
                }
            }
        }
    }

    let unpriced = bill.lines.iter().filter(|line| line.rate.is_none());
    for used in unpriced.filter_map(|line| line.item.as_ref()) {
        findings.note(FindingKind::UnpricedUse, &used.item);
    }
}

/// Notes the sites that the contract names and no GPU has, and the GPUs that need a site and have none. Either
/// would bill use on demand beside an empty reservation.
pub(super) fn review_sites(context: &Context, holdings: &Holdings, bill: &Bill, findings: &mut Findings) {
    let contract = bill.contract;
    let reserving = contract
        .reservations
        .iter()
        .filter(|reservation| contract.span_of(reservation).overlaps(bill.window));
    let pricing = contract.prices.iter().filter(|price| price.start < Some(bill.window.end));
    let sited = Vec::from_iter(
        reserving
            .filter_map(|reservation| Some((&reservation.model, reservation.site.as_ref()?)))
            .chain(pricing.filter_map(|price| Some((&price.model, price.site.as_ref()?)))),
    );
    let mut by_site = listed_by_site(context, bill);
    by_site.extend(sited.iter().map(|(model, _)| *model));
    if by_site.is_empty() {
        return;
    }

    for (_, site) in sited.iter().filter(|(_, site)| !context.book.knows_site(site)) {
        findings.note(FindingKind::UnknownSite, site).fact(&FactName::of_contract(&contract.id));
    }
    let in_use = holdings.by_gpu.values().flatten().filter(|holding| holding.kind != AllocationKind::Spare);
    for holding in
        in_use.filter(|holding| holding.stay.site.trim().is_empty() && holding.span.overlaps(bill.window))
    {
        if by_site.contains(&holding.model) {
            findings
                .note(FindingKind::MissingSite, &holding.stay.gpu)
                .hours(holding.time_in(bill.window).hours());
        }
    }
}

/// The models that the bill charges at a list price of which some site has its own.
fn listed_by_site<'b>(context: &Context, bill: &'b Bill) -> BTreeSet<&'b Model> {
    let mut models = BTreeSet::new();
    for line in bill.lines.iter().filter(|line| line.facts.iter().any(|name| name.is(Kind::Price))) {
        let Some(model) = &line.model else { continue };
        let kind = if line.kind == LineKind::Spot { PriceKind::Spot } else { PriceKind::OnDemand };
        let is_of_site = |price: &Price| {
            price.site.is_some()
                && (price.currency, price.kind) == (bill.contract.currency, kind)
                && price.start < Some(bill.window.end)
        };
        if context.book.list_prices(model).any(|(_, price)| is_of_site(price)) {
            models.insert(model);
        }
    }
    models
}

pub(super) fn review_swaps(bill: &Bill, findings: &mut Findings) {
    for swap in &bill.swap_doubts.likely {
        findings.note(FindingKind::LikelySwap, swap);
    }
    for name in &bill.swap_doubts.unmatched {
        findings.note(FindingKind::UnmatchedReplacement, name).fact(name);
    }
    if bill.lines.iter().any(|line| line.kind == LineKind::OnDemand) {
        for swap in &bill.swap_doubts.costly {
            findings.note(FindingKind::CostlySwap, swap);
        }
    }
}
