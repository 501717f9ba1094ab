//! Looks for facts that do not fit together, and notes them as a statement's findings.

use std::collections::{BTreeMap, BTreeSet};

use super::review_counts::review_counts;
use super::review_items::review_items;
use super::review_terms::{review_prices, review_sites, review_swaps};
use crate::book::{Recorded, only};
use crate::facts::{AllocationKind, ConcessionValue, Contract, Fact, FactName, SlaUnit, Target};
use crate::reconcile::bill::Bill;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::{
    Holding, Holdings, contested_time, may_be_contested, occupants_of, out_of_service,
};
use crate::values::{ContractId, GpuId, GpuTime, Instant, Model, NodeId, Share, Span, Steps};

/// Notes all the findings about the bill's period, other than invalid samples.
pub(super) fn review_bill(
    context: &Context,
    holdings: &Holdings,
    bill: &Bill,
    findings: &mut Findings,
) -> Result<()> {
    review_counts(context, holdings, bill.window, findings)?;
    review_prices(bill, findings);
    review_sites(context, holdings, bill, findings);
    review_items(context, holdings, bill, findings);
    review_swaps(bill, findings);
    review_targets(context, &holdings.contract.id, bill.window.clip(context.past()), findings)?;
    review_model_names(context, holdings, findings);
    review_grant_periods(context, holdings.contract, findings);
    review_claim(context, bill, findings);
    review_undelivered(context, holdings, bill.window, findings);
    review_gpus(context, holdings, bill, findings)
}

/// Notes the GPUs in use that lack a rack that the SLA needs, or that are oversubscribed.
fn review_gpus(context: &Context, holdings: &Holdings, bill: &Bill, findings: &mut Findings) -> Result<()> {
    let needs_racks = holdings.contract.terms(bill.period).sla.is_some_and(|sla| sla.unit == SlaUnit::Rack);
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let in_use: Vec<&Holding> = gpu_holdings
            .iter()
            .filter(|holding| holding.kind != AllocationKind::Spare && holding.span.overlaps(bill.window))
            .filter(|holding| !holding.stay.is_unplaced)
            .collect();
        for holding in &in_use {
            if needs_racks && holding.kind == AllocationKind::Use && holding.stay.rack.is_none() {
                findings.note(FindingKind::MissingRack, gpu).hours(holding.time_in(bill.window).hours());
            }
        }
        let spans = in_use.iter().map(|holding| holding.span.clip(bill.window));
        if !in_use.is_empty() && may_be_contested(context, gpu, bill.period, spans)? {
            review_shares(context, &holdings.contract.id, gpu, bill.window, findings)?;
        }
    }
    Ok(())
}

/// Notes a claim for the period that has no effect.
fn review_claim(context: &Context, bill: &Bill, findings: &mut Findings) {
    let claim = FactName::of_claim(&bill.contract.id, bill.period);
    if context.book.get(&claim).is_some() && bill.claim.is_none_or(|status| status.is_untimely) {
        findings.note(FindingKind::IdleClaim, &claim).fact(&claim);
    }
}

/// Notes the incidents that report more GPUs as undelivered than could be counted.
fn review_undelivered(context: &Context, holdings: &Holdings, window: Span, findings: &mut Findings) {
    let incidents =
        || context.book.undelivered(&holdings.contract.id).filter(|(_, incident)| incident.cause.is_down());
    let mut reported_by_model: BTreeMap<&Model, Steps> = BTreeMap::new();
    for (name, incident) in incidents() {
        let span = incident.span.clip(window);
        let reported = reported_by_model.entry(&incident.model).or_insert_with(|| {
            let alike = incidents().filter(|(_, other)| other.model == incident.model);
            alike.map(|(_, other)| (other.span, i64::from(other.gpu_count) * Share::WHOLE.units())).collect()
        });
        let levels = holdings.levels.get(&incident.model);
        let counted = levels.map_or(GpuTime::ZERO, |levels| levels.undelivered.time_in(span));
        if reported.time_in(span) > counted {
            findings.note(FindingKind::UndeliveredTooMany, &incident.model).fact(name);
        }
    }
}

/// Notes the models that the contract names and no GPU has. A misspelt model would otherwise cost money
/// without a word.
fn review_model_names(context: &Context, holdings: &Holdings, findings: &mut Findings) {
    let book = context.book;
    let contract = holdings.contract;
    let contract_name = FactName::of_contract(&contract.id);

    let reserved = contract.reservations.iter().map(|reservation| (&contract_name, &reservation.model));
    let priced = contract.prices.iter().map(|price| (&contract_name, &price.model));
    let credited = only!(Credit, book.grants(&contract.id))
        .flat_map(|(name, credit)| credit.models.iter().map(move |model| (name, model)));
    let conceded = only!(Concession, book.grants(&contract.id)).filter_map(|(name, concession)| {
        match &concession.value {
            ConcessionValue::Hours(_, model) => Some((name, model.as_ref()?)),
            _ => None,
        }
    });

    let held: BTreeSet<&Model> = holdings.by_gpu.values().flatten().map(|holding| &holding.model).collect();
    for (name, model) in reserved.chain(priced).chain(credited).chain(conceded) {
        if held.contains(model) {
            continue;
        }
        let knows_any_gpu = book.product_names().next().is_some();
        let is_of_a_gpu =
            || book.product_names().any(|product| book.resolve_model(product, Some(contract)) == *model);
        let is_billed_as = || {
            let mut rows = book.allocations_of(&contract.id, Instant::EPOCH);
            rows.any(|(_, row)| row.billed_as.as_ref() == Some(model))
        };
        if knows_any_gpu && !is_of_a_gpu() && !is_billed_as() {
            findings.note(FindingKind::UnknownModel, model).fact(name);
        }
    }
}

/// Notes the concessions and one-off charges whose period puts them on no statement, and the prepayments that can
/// pay none.
fn review_grant_periods(context: &Context, contract: &Contract, findings: &mut Findings) {
    for Recorded { name, fact, .. } in context.book.grants(&contract.id) {
        let is_stated = match fact {
            Fact::Concession(concession) => contract.bills(concession.period),
            Fact::Charge(charge) => contract.nearest_period(charge.period).is_some(),
            Fact::Prepayment(prepayment) => {
                let last_end = contract.last_period().map(|last| contract.period_span(last).end);
                let is_too_early = prepayment.end.is_some_and(|end| end <= contract.term.start);
                let is_too_late = contract.has_wallet && last_end.is_some() && prepayment.start >= last_end;
                !is_too_early && !is_too_late
            }
            _ => true,
        };
        if !is_stated {
            findings.note(FindingKind::OutsideTerm, name).fact(name);
        }
    }
}

/// Notes the allocations whose GPU or node is unknown or out of service, and the unlisted GPUs in
/// allocated nodes.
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

/// Notes `gpu` if the contract and others together hold more than all of it, or than one of its
/// instances.
fn review_shares(
    context: &Context,
    contract: &ContractId,
    gpu: &GpuId,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    let occupants = occupants_of(context, gpu, window)?;
    let Some(own) = occupants.get(contract) else { return Ok(()) };
    let is_sole_contract = occupants.len() == 1;
    if is_sole_contract {
        return Ok(());
    }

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
