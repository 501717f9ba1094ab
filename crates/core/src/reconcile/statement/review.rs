//! Looks for facts that do not fit together.

use std::collections::BTreeSet;

use num_traits::Signed;

use super::review_counts::review_counts;
use crate::book::{Recorded, only};
use crate::facts::{AllocationKind, ConcessionValue, Fact, FactName, SlaUnit, Target};
use crate::reconcile::bill::Bill;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::{Holding, Holdings, contested_time, occupants_of, out_of_service};
use crate::values::{ContractId, GpuId, GpuTime, Instant, Model, NodeId, Share, Span, Steps};

pub(super) fn review_bill(
    context: &Context,
    holdings: &Holdings,
    bill: &Bill,
    findings: &mut Findings,
) -> Result<()> {
    review_counts(context, holdings, bill.window, findings)?;
    for charges in &bill.charges {
        for tariff in &charges.tariffs {
            let (used, spare) = (charges.on_demand_in(tariff.span), charges.spare_in(tariff.span));
            if tariff.on_demand.is_none() && used.is_positive() {
                findings.note(FindingKind::UnpricedUse, charges.model).hours(used);
            }
            if tariff.spot.is_none() && charges.spot_in(tariff.span).is_positive() {
                findings
                    .note(FindingKind::UnpricedUse, format!("{} spot", charges.model))
                    .hours(charges.spot_in(tariff.span));
            }
            if tariff.list.is_none() && spare.is_positive() {
                findings.note(FindingKind::NoListPrice, charges.model).hours(spare);
            }
        }
    }
    review_targets(context, &holdings.contract.id, bill.window, findings)?;
    review_terms(context, holdings, findings);
    review_reports(context, holdings, bill, findings);
    let needs_racks = holdings.contract.terms(bill.period).sla.is_some_and(|sla| sla.unit == SlaUnit::Rack);
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let in_use: Vec<&Holding> = gpu_holdings
            .iter()
            .filter(|it| it.kind != AllocationKind::Spare && it.span.overlaps(bill.window))
            .filter(|it| !it.stay.is_unplaced)
            .collect();
        for holding in in_use.iter().filter(|holding| {
            needs_racks && holding.kind == AllocationKind::Use && holding.stay.rack.is_none()
        }) {
            findings.note(FindingKind::MissingRack, gpu).hours(holding.time_in(bill.window).hours());
        }
        if !in_use.is_empty() {
            review_shares(context, &holdings.contract.id, gpu, bill.window, findings)?;
        }
    }
    Ok(())
}

/// Claims and undelivered capacity that do less than they say.
fn review_reports(context: &Context, holdings: &Holdings, bill: &Bill, findings: &mut Findings) {
    let claim = FactName::of_claim(&holdings.contract.id, bill.period);
    if context.book.get(&claim).is_some() && bill.claim.is_none_or(|status| status.is_untimely) {
        findings.note(FindingKind::IdleClaim, &claim).fact(&claim);
    }
    let reports = || context.book.undelivered(&holdings.contract.id).filter(|(_, it)| it.cause.is_down());
    for (name, incident) in reports() {
        let span = incident.span.clip(bill.window);
        let alike = reports().filter(|(_, other)| other.model == incident.model);
        let said: Steps =
            alike.map(|(_, it)| (it.span, i64::from(it.gpu_count) * Share::WHOLE.units())).collect();
        let counted =
            holdings.levels.get(&incident.model).map_or(GpuTime::ZERO, |it| it.undelivered.time_in(span));
        if said.time_in(span) > counted {
            findings.note(FindingKind::UndeliveredTooMany, &incident.model).fact(name);
        }
    }
}

/// A slip in a model's name or in a period would otherwise cost money without a word.
fn review_terms(context: &Context, holdings: &Holdings, findings: &mut Findings) {
    let contract = holdings.contract;
    let own_name = FactName::of_contract(&contract.id);
    let reserved = contract.reservations.iter().map(|it| (&own_name, &it.model));
    let priced = contract.prices.iter().map(|it| (&own_name, &it.model));
    let credited = only!(Credit, context.book.grants(&contract.id))
        .flat_map(|(name, credit)| credit.models.iter().map(move |model| (name, model)));
    let conceded =
        only!(Concession, context.book.grants(&contract.id)).filter_map(|(name, it)| match &it.value {
            ConcessionValue::Hours(_, model) => Some((name, model.as_ref()?)),
            _ => None,
        });
    let held: BTreeSet<&Model> = holdings.by_gpu.values().flatten().map(|it| &it.model).collect();
    for (name, model) in
        reserved.chain(priced).chain(credited).chain(conceded).filter(|(_, model)| !held.contains(model))
    {
        let is_billed_as = || {
            context
                .book
                .allocations_of(&contract.id, Instant::EPOCH)
                .any(|(_, row)| row.billed_as.as_ref() == Some(model))
        };
        let is_known = |product: &Model| context.book.resolve_model(product, Some(contract)) == *model;
        if context.book.product_names().next().is_some()
            && !context.book.product_names().any(is_known)
            && !is_billed_as()
        {
            findings.note(FindingKind::UnknownModel, model).fact(name);
        }
    }
    for Recorded { name, fact, .. } in context.book.grants(&contract.id) {
        let is_stated = match fact {
            Fact::Concession(concession) => contract.bills(concession.period),
            Fact::Charge(charge) => contract.nearest_period(charge.period).is_some(),
            _ => true,
        };
        if !is_stated {
            findings.note(FindingKind::OutsideTerm, name).fact(name);
        }
    }
}

fn review_targets(
    context: &Context,
    contract: &ContractId,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    let mut nodes: BTreeSet<&NodeId> = BTreeSet::new();
    let rows =
        context.book.allocations_of(contract, window.start).filter(|(_, row)| row.span.overlaps(window));
    for (name, row) in rows {
        if let Target::Node(node) = &row.target {
            nodes.insert(node);
        }
        for placed in context.book.placements(row).iter().filter(|placed| placed.span.overlaps(window)) {
            if context.inventory.stays(&placed.target)?.is_empty() {
                findings.note(FindingKind::UnknownTarget, &row.target).fact(name);
            }
        }
        if !out_of_service(context, row, row.span.clip(window))?.is_empty() {
            findings.note(FindingKind::NotInService, &row.target).fact(name);
        }
    }
    for gpu in nodes.into_iter().flat_map(|node| context.book.gpus_of(node)) {
        let stays = context.inventory.stays(&Target::Gpu(gpu.clone()))?;
        if stays.iter().any(|stay| stay.is_unlisted && stay.service.overlaps(window)) {
            findings.note(FindingKind::UnlistedGpu, gpu);
        }
    }
    Ok(())
}

fn review_shares(
    context: &Context,
    contract: &ContractId,
    gpu: &GpuId,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    let occupants = occupants_of(context, gpu, window)?;
    let Some(own) = occupants.get(contract).filter(|_| occupants.len() > 1) else { return Ok(()) };
    let contested = contested_time(context, own, &occupants, window);
    if !contested.is_empty() {
        let evidence = findings.note(FindingKind::OversubscribedGpu, gpu);
        evidence.hours(GpuTime::new(Share::WHOLE.units(), contested.length()).hours());
        // The other contracts' rows are not for this one's statement. The close and the audit name them.
        for occupant in own.iter().filter(|occupant| contested.length_inside(occupant.span) > 0) {
            evidence.fact(occupant.name);
        }
    }
    Ok(())
}
